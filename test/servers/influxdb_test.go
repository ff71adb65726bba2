package servers

import (
	"testing"
)

// The line holds what a careless reader spoils: a whole float, an integer beyond 2^53, and nanoseconds.
const exactLine = `m,site=a whole=1,small=1i,big=9007199254740993i,tiny=1e-300,on=true,text="7" 1700000000123456789`

func exactRow() Row {
	return Row{Time: 1700000000123456789, Values: map[string]any{
		"site": "a", "whole": 1.0, "small": int64(1), "big": int64(9007199254740993), "tiny": 1e-300, "on": true, "text": "7",
	}}
}

func TestInfluxDBReturnsExactRowsAfterACrash(t *testing.T) {
	t.Run("1.x", func(t *testing.T) {
		db := StartInfluxDB(t, InfluxDBOptions{Databases: []string{"d"}, Username: "ann", Password: "it's", TLS: NewCerts(t)})
		db.Write(t, "d", exactLine+"\nm whole=2.5 1700000001000000000")
		db.Kill()
		db.Start(t)
		first := exactRow()
		first.Measurement = "m"
		second := Row{Measurement: "m", Time: 1700000001000000000, Values: map[string]any{"whole": 2.5}}
		wantRows(t, db.Query(t, "d", "SELECT * FROM m"), first, second)
		first.Tags, first.Values = map[string]string{"site": "a"}, map[string]any{"whole": 1.0}
		wantRows(t, db.Query(t, "d", "SELECT whole FROM m GROUP BY *"), second, first)

		if _, err := db.TryQuery("absent", "SELECT * FROM m"); err == nil {
			t.Error("a query of an absent database gave no error")
		}
		stranger := db.InfluxDBClient
		stranger.Password = "wrong"
		if _, err := stranger.TryQuery("d", "SELECT * FROM m"); err == nil {
			t.Error("a wrong password was taken")
		}
	})
	if !HaveInfluxDB3() {
		return
	}
	for name, auth := range map[string]bool{"3": false, "3 with a token": true} {
		t.Run(name, func(t *testing.T) {
			db := StartInfluxDB3(t, InfluxDB3Options{Auth: auth})
			db.Write(t, "d", exactLine)
			db.Kill()
			db.Start(t)
			wantRows(t, db.Query(t, "d", "SELECT * FROM m"), exactRow())
			stranger := InfluxDB3Client{URL: db.URL, Token: "wrong"}
			if _, err := stranger.TryQuery("d", "SELECT * FROM m"); (err != nil) != auth {
				t.Errorf("query with a wrong token: error = %v", err)
			}
			db.Stop(t)
		})
	}
}
