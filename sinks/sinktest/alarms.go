package sinktest

import (
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
)

// Alarm returns a range rule's alarm for a device.
func Alarm(state, device string) record.Alarm {
	at := time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)
	return record.Alarm{
		State: state, Origin: record.FromRule, Name: "hot", Severity: record.Warning,
		Subject: record.NewSeries("bms", []record.Tag{{Key: "device", Value: device}}), Field: "temp",
		Value: 47.5, Unit: "°C", When: "outside", Min: new(0.0), Max: new(45.0), Time: at, Since: at,
	}
}

// Alarms makes a batch.
func Alarms(alarms ...record.Alarm) *record.Batch {
	var (
		batch  record.Batch
		shapes record.Shapes
	)
	for _, a := range alarms {
		batch.AppendAlarm(&shapes, &a)
	}
	return &batch
}

// Connect returns a connected sink that lives until the test ends.
func Connect(t testing.TB, options sink.Options) sink.Sink {
	t.Helper()
	if err := options.Validate(); err != nil {
		t.Fatalf("Validate: %v", err)
	}
	s, err := options.Open(sink.Env{Name: "test", Log: slog.New(slog.DiscardHandler), Dial: new(net.Dialer).DialContext})
	if err != nil {
		t.Fatalf("Open: %v", err)
	}
	t.Cleanup(func() { _ = s.Close() })
	if err := s.Connect(t.Context()); err != nil {
		t.Fatalf("Connect: %v", err)
	}
	return s
}
