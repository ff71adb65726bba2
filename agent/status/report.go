package status

import (
	"time"

	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/drain/thin"
	"github.com/edgespool/edgespool/agent/drain/usage"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/process/presence"
	"github.com/edgespool/edgespool/agent/status/warning"
	"github.com/edgespool/edgespool/spool"
)

// Status is the answer to GET /api/status, and the output of `status --json`; docs/dev/api.md explains it.
// Counts run from the day the spool was made.
type Status struct {
	Running bool   `json:"running"`
	Version string `json:"version"`
	Host    string `json:"host"`
	// Health is Healthy, Stopped, or the severity of the first of the Problems. Summary says it in words.
	Health   string    `json:"health"`
	Summary  string    `json:"summary"`
	Problems []Problem `json:"problems"`
	// Backlog says in a sentence what waits for the sinks. It is empty if nothing does.
	Backlog string `json:"backlog"`
	// Page is the address of the status page, if there is one.
	Page string `json:"page,omitempty"`
	// Started is zero while the agent is stopped.
	Started     time.Time              `json:"started,omitzero"`
	Messages    Messages               `json:"messages"`
	Rates       Rates                  `json:"rates"`
	Inputs      map[string]InputStatus `json:"inputs"`
	Sinks       map[string]SinkStatus  `json:"sinks"`
	Spool       SpoolStatus            `json:"spool"`
	DeadLetters DeadLetterStatus       `json:"dead_letters"`
	Held        HeldStatus             `json:"held"`
	// Devices has the first page, those that are offline before the others.
	Devices presence.Page `json:"devices"`
	Alarms  Alarms        `json:"alarms"`
	Hints   []string      `json:"hints"`
	// repeatRate is the part of Rates.Messages that had been stored before, as retained messages have after a restart.
	repeatRate float64
	// PointLists is set while the agent runs.
	PointLists []points.Usage `json:"point_lists,omitempty"`
	// Gateways is set by a running central agent.
	Gateways *GatewayStatus `json:"gateways,omitempty"`
	// Remote is set if part of the configuration comes from a centre.
	Remote *RemoteStatus `json:"remote,omitempty"`

	warnings []warning.Warning
}

// DevicePage is the usual number of devices in an answer, and the most if it has their values.
const DevicePage = 100

// Healthy is the Health of an agent without problems.
const Healthy = "ok"

// A Problem has the severity record.Warning or record.Critical.
type Problem struct {
	Severity string `json:"severity"`
	Text     string `json:"text"`
	// summary is that of a status whose first problem this is.
	summary string
}

// Rates are per second, over the last ten.
type Rates struct {
	Messages float64 `json:"messages"`
	Records  float64 `json:"records"`
	Points   float64 `json:"points"`
}

// Messages balance: Received = Decoded + Ignored + Repeats + DeadLetters + Held.
type Messages struct {
	Received    uint64 `json:"received"`
	Decoded     uint64 `json:"decoded"`
	Ignored     uint64 `json:"ignored"`
	Repeats     uint64 `json:"repeats"`
	DeadLetters uint64 `json:"dead_letters"`
	// Held wait, wholly or in part, for what is needed to decode them.
	Held uint64 `json:"held"`
	// Records and Points are what the decoded messages gave.
	Records uint64 `json:"records"`
	Points  uint64 `json:"points"`
}

// The states of an input or a sink, beside those of drain.State.
const (
	// Stopped is the state of everything while the agent is not running.
	Stopped = "stopped"
	// Absent is the state of what the spool knows but the configuration no longer has.
	Absent = "absent"

	up = string(drain.Up)
)

// InputStatus is one entry of Status.Inputs.
type InputStatus struct {
	Type  string `json:"type"`
	State string `json:"state"`
	Messages
	// Rate counts messages a second.
	Rate    float64           `json:"rate"`
	Problem string            `json:"problem"`
	Events  map[string]uint64 `json:"events"`
	// Failing says that it has lately lost messages, or that most of its latest give no records.
	Failing bool `json:"failing"`

	undecoded, unrouted bool
	// recentLosses has the recent part of those Events that are losses.
	recentLosses map[string]uint64
}

// Healthy reports whether the input is up and most of its messages give records.
func (in *InputStatus) Healthy() bool { return in.State == up && !in.Failing }

// SinkStatus balances: Taken = Delivered + Thinned + Waiting + DeadLetters + Dropped.
type SinkStatus struct {
	Type  string    `json:"type"`
	State string    `json:"state"`
	Since time.Time `json:"since,omitzero"`

	Taken       uint64 `json:"taken"`
	Delivered   uint64 `json:"delivered"`
	Thinned     uint64 `json:"thinned"`
	Waiting     uint64 `json:"waiting"`
	DeadLetters uint64 `json:"dead_letters"`
	Dropped     uint64 `json:"dropped"`

	BacklogBytes      int64   `json:"backlog_bytes"`
	BacklogAgeSeconds float64 `json:"backlog_age_seconds"`
	// Late is the sink's health: its oldest unsent record is older than admin.late_after.
	Late bool `json:"late"`
	// Failing says that it has refused most of its latest records, whole or in part.
	Failing bool `json:"failing"`
	// Stalled says that records have waited for longer than they should, and that it has lately confirmed none.
	Stalled bool `json:"stalled"`
	// Rate counts records delivered a second.
	Rate float64 `json:"rate"`
	// DroppedLately is the part of Dropped since the last ten minutes without any.
	DroppedLately uint64 `json:"dropped_lately"`
	// DrainSeconds is set while a backlog shrinks.
	DrainSeconds *float64 `json:"drain_seconds,omitempty"`
	// LastError stays after the sink has recovered.
	LastError     string    `json:"last_error"`
	LastErrorTime time.Time `json:"last_error_time,omitzero"`

	RefusedFields uint64 `json:"refused_fields"`
	Altered       uint64 `json:"altered"`
	Resent        uint64 `json:"resent"`
	// Thinning counts the points that a deadband or an aggregate was given, and those that it made of them.
	Thinning thin.Points `json:"thinning,omitzero"`
	// Resend is the latest one that a user has asked for.
	Resend *drain.ResendStatus `json:"resend,omitempty"`
	// WireBytes are those of this run, both ways.
	WireBytes uint64 `json:"wire_bytes"`
	// Traffic has the same bytes by day and month, across runs.
	Traffic usage.Totals `json:"traffic,omitzero"`

	// delay is how long it keeps records waiting on purpose.
	delay time.Duration
	// thinRate counts records thinned a second.
	thinRate float64
}

func (s *SinkStatus) backlogAge() time.Duration { return Seconds(s.BacklogAgeSeconds) }

// behind reports whether more waits than the traffic in flight.
func (s *SinkStatus) behind() bool { return s.Waiting > 0 && s.backlogAge() >= inFlightAge+s.delay }

// Healthy reports whether the sink keeps up and takes most records.
func (s *SinkStatus) Healthy() bool { return !s.Late && !s.Failing }

// SpoolStatus describes the disk.
type SpoolStatus struct {
	Dir   string `json:"dir"`
	Bytes int64  `json:"bytes"`
	// Spare is the part of Bytes that gives way without a loss, and Usable is Cap less the reserve.
	Spare  int64 `json:"spare"`
	Cap    int64 `json:"cap"`
	Usable int64 `json:"usable"`
	Full   bool  `json:"full"`
	// FullSeconds is set while a backlog grows.
	FullSeconds *float64 `json:"full_seconds,omitempty"`
	// RecordBytes is what a record of a backlog takes once it is repacked. While that is unknown, and 0,
	// FullSeconds is the least time that is left.
	RecordBytes float64 `json:"record_bytes"`
	// Commits and the time that they took are those of this run.
	Commits       uint64  `json:"commits"`
	CommitSeconds float64 `json:"commit_seconds"`
	// Error says why nothing can be stored.
	Error   string         `json:"error"`
	Damage  []spool.Damage `json:"damage"`
	History HistoryStatus  `json:"history"`
}

// HistoryStatus describes the readings that can be queried and sent again.
type HistoryStatus struct {
	// Bytes is the part of Spare that holds delivered readings and alarms.
	Bytes int64 `json:"bytes"`
	// Since is when the oldest reading arrived after which the spool has every other. It is zero if there is none.
	Since time.Time `json:"since,omitzero"`
	// MaxAgeSeconds and MaxBytes are the configured bounds. An age of 0 says that history is off.
	MaxAgeSeconds float64 `json:"max_age_seconds"`
	MaxBytes      int64   `json:"max_bytes"`
}

// Used is what cannot give way.
func (s *SpoolStatus) Used() int64 { return s.Bytes - s.Spare }

// Storing reports whether the last commit succeeded.
func (s *SpoolStatus) Storing() bool { return !s.Full && s.Error == "" }

// DeadLetterStatus counts letters: messages, and records for each sink that refused them.
type DeadLetterStatus struct {
	Waiting  uint64 `json:"waiting"`
	Replayed uint64 `json:"replayed"`
	Purged   uint64 `json:"purged"`
	Dropped  uint64 `json:"dropped"`
	// DroppedLately is as for a sink.
	DroppedLately uint64 `json:"dropped_lately"`
}

// HeldStatus describes the queue of the messages that Messages.Held counts.
type HeldStatus struct {
	AgeSeconds float64 `json:"age_seconds"`
	// Late, Dropped and DroppedLately are as for a sink.
	Late          bool   `json:"late"`
	Dropped       uint64 `json:"dropped"`
	DroppedLately uint64 `json:"dropped_lately"`
}
