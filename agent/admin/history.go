package admin

import (
	"slices"
	"time"
)

type historyRequest struct {
	Seconds float64 `json:"seconds"`
}

// A moment is one point of the history.
type moment struct {
	AgeSeconds float64           `json:"age_seconds"`
	Waiting    map[string]uint64 `json:"waiting"`
}

// history gives the finest samples that cover the time asked for, oldest first.
func (a *api) history(request historyRequest) ([]moment, error) {
	m, now := a.Monitor, time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	moments, reached := []moment{}, now
	for _, kept := range m.samples {
		for _, s := range slices.Backward(kept) {
			if age := now.Sub(s.at).Round(time.Millisecond).Seconds(); s.at.Before(reached) && age <= request.Seconds {
				point := moment{AgeSeconds: age, Waiting: map[string]uint64{}}
				for _, sink := range s.sinks {
					point.Waiting[sink.name] = sink.waiting
				}
				moments, reached = append(moments, point), s.at
			}
		}
	}
	slices.Reverse(moments)
	return moments, nil
}
