package admin

import (
	"net/http"

	"github.com/edgespool/edgespool/agent/alarm"
	"github.com/edgespool/edgespool/agent/record"
)

// GetAlarms lists every alarm and alert that is raised.
var GetAlarms = define(endpoint{method: http.MethodGet, path: "/api/alarms"}, func(a *api, _ struct{}) (Alarms, error) {
	active := alarm.Active(a.Spool)
	return Alarms{len(active), active}, nil
})

// Alarms are those that are raised: the severe first, then the recent.
type Alarms struct {
	Count  int            `json:"count"`
	Active []record.Alarm `json:"active"`
}

// alarmsInStatus keeps a status short while thousands of alarms stand.
const alarmsInStatus = 20

func (a *api) mostUrgentAlarms() Alarms {
	active := alarm.Active(a.Spool)
	return Alarms{len(active), active[:min(len(active), alarmsInStatus)]}
}
