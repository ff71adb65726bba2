package admin

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/dlq"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/export"
	"github.com/edgespool/edgespool/agent/queue"
	"github.com/edgespool/edgespool/spool"
)

// The operations of the API.
var (
	GetStatus = define(endpoint{method: http.MethodGet, path: pathStatus, open: viewer}, (*api).status)
	// GetLink gives an address of the status page that unlocks it, once.
	GetLink = define(reads("/api/link"), (*api).link)

	_ = define(reads("/api/unlock").openTo(stranger), (*api).unlock)
	_ = define(reads("/api/history").openTo(viewer), (*api).history)
	_ = define(reads("/api/overview").openTo(viewer), (*api).overview)
	_ = define(reads("/api/devices/brief").openTo(viewer), (*api).briefDevices)
	_ = define(reads("/api/try").openTo(viewer), (*api).try)

	ListLetters   = define(reads("/api/dlq/list").openTo(viewer), onLetters(dlq.List))
	ShowLetters   = define(reads("/api/dlq/show").openTo(viewer), onLetters(dlq.Show))
	PurgeLetters  = define(writes("/api/dlq/purge"), onLetters(dlq.Purge))
	ReplayLetters = define(writes("/api/dlq/replay").openTo(operator), (*api).replay)

	VerifySpool   = define(reads("/api/spool/verify"), (*api).verify)
	ExportRecords = define(reads("/api/spool/export"), exportRecords(false))
	// HandOutRecords is ExportRecords for records that will count as delivered, so it fixes their times for good.
	HandOutRecords = define(writes("/api/spool/hand-out"), exportRecords(true))
	MarkDelivered  = define(writes("/api/spool/mark"), (*api).mark)
	ImportRecords  = define(endpoint{method: http.MethodPost, path: "/api/spool/import", writes: true, creates: true}, (*api).importRecords)
	ForgetSink     = define(writes("/api/spool/forget"), (*api).forget)
)

var operations []servable

func define[Q, A any](e endpoint, run func(*api, Q) (A, error)) Operation[Q, A] {
	o := Operation[Q, A]{e, run}
	operations = append(operations, o)
	return o
}

func reads(path string) endpoint  { return endpoint{method: http.MethodPost, path: path} }
func writes(path string) endpoint { return endpoint{method: http.MethodPost, path: path, writes: true} }

func onLetters[A any](run func(*spool.Spool, dlq.Request) (A, error)) func(*api, dlq.Request) (A, error) {
	return func(a *api, request dlq.Request) (answer A, err error) {
		if err := request.Filter.Validate(); err != nil {
			return answer, misusef("topic: %v", err)
		}
		return run(a.Spool, request)
	}
}

func (a *api) replay(request dlq.Request) (dlq.Replayed, error) {
	today := dlq.Today{Routes: a.Config.Routes, Log: a.Log, Returning: func(sink string) {
		if d := a.Drains[sink]; d != nil {
			d.Reconsider()
		}
	}}
	for _, s := range a.Config.Sinks {
		today.Sinks = append(today.Sinks, s.Name)
	}
	return onLetters(func(store *spool.Spool, request dlq.Request) (dlq.Replayed, error) {
		return dlq.Replay(store, today, request)
	})(a, request)
}

// VerifyRequest asks for the next file to be checked.
type VerifyRequest struct {
	After uint64 `json:"after,string"`
}

func (a *api) verify(request VerifyRequest) (spool.Verified, error) {
	return export.Verify(a.Spool, request.After)
}

func (a *api) configured(sink string) *config.Sink {
	if i := slices.IndexFunc(a.Config.Sinks, func(s config.Sink) bool { return s.Name == sink }); i >= 0 {
		return &a.Config.Sinks[i]
	}
	return nil
}

func (a *api) checkKnown(sink string) error {
	known := drain.BooksOf(new(a.Spool.Stats()))
	if _, ok := known[sink]; !ok {
		return misusef("the spool knows no sink %q; it knows: %s", sink, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
	}
	return nil
}

func (a *api) exporter(source export.Source, offers bool) (*export.Exporter, error) {
	e := &export.Exporter{Spool: a.Spool, Clock: a.Clock, Offers: offers}
	if source.Lane == export.Alarms {
		e.Clock = a.Clock.Alarms()
	}
	if source.Sink == "" {
		return e, nil
	}
	if s := a.configured(source.Sink); s != nil {
		e.Takes = s.Drain.Only.Filter()
	}
	return e, a.checkKnown(source.Sink)
}

func exportRecords(offers bool) func(*api, export.Request) (export.Page, error) {
	return func(a *api, request export.Request) (export.Page, error) {
		e, err := a.exporter(request.Source, offers)
		if err != nil {
			return export.Page{}, err
		}
		return e.Read(request)
	}
}

func (a *api) mark(request export.MarkRequest) (export.Marked, error) {
	e, err := a.exporter(request.Source, true)
	if err != nil {
		return export.Marked{}, err
	}
	return e.Mark(request)
}

func (a *api) importRecords(request export.ImportRequest) (export.Imported, error) {
	return export.Import(a.Spool, request)
}

// ForgetRequest names a sink whose backlog is to go.
type ForgetRequest struct {
	Sink string `json:"sink"`
	// Count asks only how many records that would be.
	Count bool `json:"count"`
}

// Forgotten counts the records that waited for it.
type Forgotten struct {
	Records uint64 `json:"records"`
}

func (a *api) forget(request ForgetRequest) (Forgotten, error) {
	if err := a.checkKnown(request.Sink); err != nil {
		return Forgotten{}, err
	}
	var (
		answer Forgotten
		left   bool
	)
	// A sink that is still there may have stopped taking a kind of record.
	for name, reader := range a.Spool.Stats().Readers {
		if queue.SinkOf(name) == request.Sink && reader.Absent {
			answer.Records, left = answer.Records+reader.Waiting, true
		}
	}
	if !left {
		return answer, misusef("%s is in the agent's configuration; remove it there first", request.Sink)
	}
	var err error
	if !request.Count {
		answer.Records, err = drain.Forget(a.Spool, request.Sink)
	}
	return answer, err
}
