package admin

import (
	"context"
	"errors"
	"math"
	"net/http"
	"time"

	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/fleet/centre"
	"github.com/edgespool/edgespool/agent/status"
	"github.com/edgespool/edgespool/agent/store/deadletter/triage"
)

// The operations that change nothing.
var (
	GetStatus = define(get("/api/status", viewer), func(a *api, _ struct{}) (status.Status, error) { return a.Status(), nil })
	// GetAlarms lists every alarm and alert that is raised.
	GetAlarms = define(get("/api/alarms", viewer), func(a *api, _ struct{}) (status.Alarms, error) { return a.Alarms(math.MaxInt), nil })
	// ListDevices gives a page of the devices, of status.DevicePage unless the query has a limit.
	ListDevices = define(post("/api/devices", reads, viewer), (*api).devices)
	ListLetters = define(post("/api/dlq/list", reads, viewer), onLetters(triage.List))
	ShowLetters = define(post("/api/dlq/show", reads, viewer), onLetters(triage.Show))
	// FollowReplay tells what has become of the records that ReplayLetters stored.
	FollowReplay  = define(post("/api/dlq/fates", reads, operator), (*api).followReplay)
	VerifySpool   = define(post("/api/spool/verify", reads, owner), (*api).verify)
	ExportRecords = define(post("/api/spool/export", reads, owner), exportRecords(false))

	_            = define(post("/api/history", reads, viewer), (*api).history)
	_            = define(post("/api/overview", reads, viewer), (*api).overview)
	_            = define(post("/api/devices/brief", reads, viewer), (*api).briefDevices)
	_            = define(post("/api/devices/values", reads, viewer), (*api).deviceValues)
	_            = defineSearch(post("/api/devices/recall", reads, viewer), recall)
	_            = defineSearch(post("/api/alarms/past", reads, viewer), pastAlarms)
	_            = defineSearch(post("/api/trend", reads, viewer), readTrend)
	_            = defineSearch(post("/api/trend/csv", reads, viewer), readTrendCSV)
	_            = define(post("/api/try", reads, viewer), (*api).try)
	Query        = defineLong(post("/api/query", reads, viewer), query)
	_            = defineLong(post("/api/query.csv", reads, viewer), queryCSV)
	TryThinning  = defineSearch(post("/api/spool/thin", reads, viewer), tryThinning)
	ListGateways = define(post("/api/gateways", reads, viewer), atCentre(centre.Gateways, 10*time.Second))
)

// The operations that change something.
var (
	// NewLink issues an address of the status page that unlocks it, once.
	NewLink = define(post("/api/link", acts, owner), (*api).link)
	// Reload has the running agent read its configuration again.
	Reload = define(post("/api/reload", acts, owner), (*api).reload)

	_      = define(post("/api/unlock", acts, anonymous), (*api).unlock)
	Assign = define(post("/api/assign", acts, owner), atCentre(centre.Assign, time.Minute))
	// Send may be called twice only with an order that has an id.
	Send   = define(post("/api/send", acts, owner), (*api).send)
	Retire = define(post("/api/retire", writesSpool, owner), atCentre(centre.Retire, time.Minute))

	PurgeLetters  = define(post("/api/dlq/purge", writesSpool, owner), onLetters(triage.Purge))
	ReplayLetters = define(post("/api/dlq/replay", writesSpool, operator), (*api).replay)
	// HandOutRecords is ExportRecords for records that will count as delivered, so it fixes their times for good.
	HandOutRecords = define(post("/api/spool/hand-out", writesSpool, owner), exportRecords(true))
	MarkDelivered  = define(post("/api/spool/mark", writesSpool, owner), (*api).mark)
	ForgetSink     = define(post("/api/spool/forget", writesSpool, owner), (*api).forget)
	ImportRecords  = define(post("/api/spool/import", createsSpool, owner), (*api).importRecords)
)

var operations = map[endpoint]func(*api, http.ResponseWriter, *http.Request, role){}

// define registers an operation with the API, so one that only the page calls needs no name.
func define[Q, A any](e endpoint, run func(*api, Q) (A, error)) Operation[Q, A] {
	return register(e, func(_ context.Context, a *api, request Q) (A, error) { return run(a, request) })
}

// defineLong is define for an operation that may take up to searchLimit.
func defineLong[Q, A any](e endpoint, run func(context.Context, *api, Q) (A, error)) Operation[Q, A] {
	e.long = true
	return register(e, func(ctx context.Context, a *api, request Q) (A, error) {
		ctx, cancel := context.WithTimeout(ctx, searchLimit)
		defer cancel()
		return run(ctx, a, request)
	})
}

func register[Q, A any](e endpoint, run func(context.Context, *api, Q) (A, error)) Operation[Q, A] {
	o := Operation[Q, A]{e, run}
	operations[e] = o.serve
	return o
}

func get(path string, minRole role) endpoint {
	return endpoint{method: http.MethodGet, path: path, minRole: minRole}
}

func post(path string, does effect, minRole role) endpoint {
	return endpoint{method: http.MethodPost, path: path, effect: does, minRole: minRole}
}

// ReloadAnswer tells of the routes whose readings go on in other series.
type ReloadAnswer struct {
	Warnings []string `json:"warnings,omitempty"`
}

func (a *api) reload(struct{}) (answer ReloadAnswer, err error) {
	if a.server == nil {
		return answer, errors.New("the agent is not running; it reads the configuration when it starts")
	}
	if err := a.server.reload(); err != nil {
		return answer, err
	}
	for _, w := range a.Intake.RouteWarnings() {
		if w.Key == route.MovedSeries {
			answer.Warnings = append(answer.Warnings, "route "+w.Part+": "+w.Text)
		}
	}
	return answer, nil
}

func (a *api) send(order centre.Order) (centre.Receipt, error) {
	if a.server == nil {
		return centre.Receipt{}, errors.New("the agent is not running, so no gateway is connected to it")
	}
	return atCentre(centre.Send, time.Minute)(a, order)
}

func atCentre[Q, A any](run func(context.Context, centre.Centre, Q) (A, error), limit time.Duration) func(*api, Q) (A, error) {
	return func(a *api, request Q) (A, error) {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		return run(ctx, a.Centre(), request)
	}
}
