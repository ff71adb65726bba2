package iotdb

import (
	"testing"
	"time"

	"github.com/edgespool/edgespool/sinks/sinktest"
)

func TestConformance(t *testing.T) {
	for _, model := range []string{"tree", "table"} {
		t.Run(model, sinktest.Suite{
			Overwrites: true, TypedFields: true, Networked: true, Precision: time.Millisecond,
			New: func(t *testing.T, mark string) sinktest.Destination {
				db := server(t)
				denied := optionsFor(db, model)
				// Failed logins lock an account, so they use one that does not exist.
				denied.Username, denied.Password = mark, sinktest.WrongSecret
				return sinktest.Destination{
					Options: optionsFor(db, model), Denied: denied,
					Read: func(t *testing.T) []row { return read(t, db, model, mark) },
				}
			},
		}.Run)
	}
}
