package dc3

import (
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/record"
)

const sample = `{"messageId":"m","schemaVersion":1,"driverNode":"node-a","sequence":42,"fencingToken":7,"tenantId":1,"driverId":10,"deviceId":20,"pointId":30,` +
	`"rawValue":"235","calValue":"23.5","numValue":23.5,"createTime":"2026-08-20T16:00:00.000"}`

func TestEveryKeyButTheNumberIsRequired(t *testing.T) {
	for key := range strings.FieldsSeq("messageId schemaVersion driverNode sequence fencingToken tenantId driverId deviceId pointId rawValue calValue numValue createTime") {
		var batch record.Batch
		err := Decode([]byte(strings.Replace(sample, key, "unknown", 1)), &batch, new(record.Shapes))
		if (err == nil) != (key == "numValue") || err != nil && !strings.Contains(err.Error(), key) {
			t.Errorf("without %s: %v", key, err)
		}
	}
}

func TestTimesWithoutAZoneAreShanghais(t *testing.T) {
	for _, spelling := range []string{"2026-08-20T16:00:00.000", "2026-08-20T16:00", "2026-08-20 16:00:00", "2026-08-20T08:00:00Z"} {
		var batch record.Batch
		err := Decode([]byte(strings.Replace(sample, "2026-08-20T16:00:00.000", spelling, 1)), &batch, new(record.Shapes))
		if err != nil || batch.Records[0].Time != time.Date(2026, 8, 20, 8, 0, 0, 0, time.UTC).UnixNano() {
			t.Errorf("%s gave %+v, %v", spelling, batch.Records, err)
		}
	}
}

func FuzzWhatIsDecodedCanBeReadBack(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, body []byte) {
		var batch record.Batch
		if Decode(body, &batch, new(record.Shapes)) != nil {
			if batch.Len() > 0 {
				t.Error("an invalid message left a record")
			}
			return
		}
		_, isPoint := PointOf(batch.Records[0].Series)
		if _, isReading := ReadingOf(&batch, 0); !isPoint || !isReading {
			t.Errorf("%v is no point value", batch.Records[0].Series)
		}
	})
}
