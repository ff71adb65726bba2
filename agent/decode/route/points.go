package route

import (
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/process"
	"github.com/edgespool/edgespool/agent/process/compute"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record"
)

func (o *Options) hasPoints() bool {
	return o.List != nil || len(o.Compute)+len(o.Units)+len(o.Rename) > 0
}

func (o *Options) compilePoints(c *compiled, faults *option.Faults) {
	if !o.hasPoints() {
		return
	}
	keys := points.Keys{Rules: c.rules.Rules, Compute: o.Compute, Units: o.Units}
	if o.Preset == "" {
		keys.Stores = c.rules.Stores // The routes of a preset keep different fields, and all get its formulas.
	}
	var err error
	c.points, err = points.NewUse(o.List, keys)
	if *faults = append(*faults, err); o.List != nil {
		c.rules.List = c.points
	}
}

// Points returns how the turn's route applies its point list, or nil.
func (t Turn) Points() *points.Use {
	if t.in == nil {
		return nil
	}
	return t.in.route.points
}

// Stages returns those of the turn's route, which its records have yet to pass. The stages of all routes together are
// for one goroutine at a time.
func (t Turn) Stages() []process.Stage {
	if t.in == nil {
		return nil
	}
	return t.in.route.stages
}

// Uses returns how each route applies its point list.
func (r *Router) Uses() (uses []*points.Use) {
	for _, route := range r.routes {
		if route.points != nil {
			uses = append(uses, route.points)
		}
	}
	return uses
}

type sentKey struct {
	rows  *points.Device
	shape *record.Shape
}

// pointsOf returns the names under which the format gave the fields of a record.
func (r *route) pointsOf(rec *record.Record) []string {
	key := sentKey{shape: rec.Shape}
	if r.points != nil {
		key.rows = r.points.Rows(rec.Series)
	}
	r.sentLock.Lock()
	defer r.sentLock.Unlock()
	names, known := r.sentAs.Get(key)
	if known {
		return names
	}
	names = make([]string, len(rec.Shape.Fields))
	for i, field := range rec.Shape.Fields {
		if names[i] = field.Name; r.points != nil {
			names[i], _ = r.points.Point(key.rows, field.Name)
		}
	}
	if r.sentAs.Budget = 1 << 20; !rec.Shape.Rare {
		r.sentAs.Put(key, names, rec.Shape.Size()+16*len(names))
	}
	return names
}

// openStages gives the routes their stages.
func (r *Router) openStages() {
	memory := r.env.Memory
	if memory == nil {
		memory = compute.LoadMemory(r.env.Earlier, func() int64 { return time.Now().UnixNano() })
		memory.Keep(math.MaxInt32, points.AnyRemembers(r.Uses()))
	}
	for _, route := range r.routes {
		route.stages = route.points.Stages(memory)
	}
}

// runStages passes the records of a turn through its stages, and leaves them in the batch from the mark on.
func (r *Router) runStages(turn Turn, batch *record.Batch, mark record.Mark, result *Result) {
	if len(turn.Stages()) == 0 || result.Records == 0 {
		return
	}
	r.staging.Lock()
	defer r.staging.Unlock()
	b := &r.staged
	*b = process.Batch{Records: batch, First: batch.Len() - result.Records}
	process.Run(turn.Stages(), b)
	if result.Notes[format.NoResult] += b.NoValue; b.Records != batch {
		batch.Rewind(mark)
		for i := b.First; i < b.Records.Len(); i++ {
			batch.Copy(b.Records, i)
		}
	}
}

// PointCatalog describes the stored points of valid routes.
func PointCatalog(routes []Options) points.Catalog {
	if !slices.ContainsFunc(routes, func(o Options) bool { return o.hasPoints() }) {
		return nil
	}
	// Only a decoder knows its format's traits. It reaches no server before its first message.
	r, err := New(routes, Env{})
	if err != nil {
		return nil // The agent reports this when it opens the routes.
	}
	// The catalog asks each route in turn about one series.
	var (
		mu      sync.Mutex
		asked   record.Series
		origins []*route
		catalog points.Catalog
	)
	for _, route := range r.routes {
		catalog = append(catalog, points.Source{Use: route.points, Owns: func(series record.Series) bool {
			mu.Lock()
			defer mu.Unlock()
			if series != asked {
				asked, origins = record.Series(strings.Clone(string(series))), r.originsOf(series)
			}
			return slices.Contains(origins, route)
		}})
	}
	return catalog
}
