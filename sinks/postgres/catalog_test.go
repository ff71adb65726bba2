package postgres

import (
	"encoding/hex"
	"testing"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/record"
)

// Databases hold these digests. If they changed, every point would get a second row and lose its history.
func TestAPointKeepsItsKeyInEveryVersion(t *testing.T) {
	series := record.NewSeries("bms", []record.Tag{{Key: "device", Value: "rack1"}, {Key: fleet.TenantTag, Value: "acme"}, {Key: fleet.GatewayTag, Value: "north"}})
	key, subject := point{source: newSource(series), field: "volts"}.digests(string(fleet.Unmark(series)))
	if got := hex.EncodeToString(key[:]) + " " + hex.EncodeToString(subject[:]); got != "d8827909a50c121eaef9d8d323f86d99 e1abc475ac602130e7219df56a94907c" {
		t.Errorf("the key and the subject are %s", got)
	}
}
