package edgebox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/process/convert"
)

const (
	// maxSites bounds what a sender that invents sites can pile up.
	maxSites = 1000
	// maxSiteName keeps a site's key within what the spool's state takes.
	maxSiteName = 128
	// maxPoints bounds each list of a site.
	maxPoints = 100_000
	// readTimeout bounds the reading of one site.
	readTimeout = 10 * time.Second
	// After a failure the wait doubles from firstRetry to lastRetry.
	firstRetry, lastRetry = 250 * time.Millisecond, 15 * time.Second
)

// A source is a Redis server.
type source struct {
	name    string
	connect func() connection
}

type connection interface {
	read(ctx context.Context, site string) (lists, error)
	Close() error
}

// lists are what Redis says of a site. As JSON they are the stored state.
type lists struct {
	Types  map[string]string `json:"types,omitempty"`
	Alarms []string          `json:"alarms,omitempty"`
}

// An answer is lists made ready for use. It never changes.
type answer struct {
	lists
	declared *format.Declared
	alarms   map[string]bool // With the configured ones.
}

type site struct {
	answer *answer // Nil until Redis has answered once.
	stored *answer
	heard  time.Time
	asked  time.Time // When the answer was asked for. Zero until Redis has answered in this run.
	needed time.Time // When a message last needed a newer answer.
	due    time.Time // When to ask again.
	retry  time.Duration
	fault  error
}

// sites keeps the last answer for each site. A message that finds its site's answer missing or old has
// it read in the background, by a goroutine that ends when nothing is wanted; so nothing needs closing.
type sites struct {
	source     source
	refresh    time.Duration
	configured alarmPoints
	env        format.Env
	prefix     string

	mu     sync.Mutex
	known  map[string]*site
	wanted []string // The first is being read.
}

func openSites(from source, refresh time.Duration, configured alarmPoints, env format.Env) *sites {
	s := &sites{source: from, refresh: refresh, configured: configured, env: env, prefix: "edgebox/" + from.name + "/", known: map[string]*site{}}
	for _, key := range env.State.Keys(s.prefix) {
		var stored lists
		if json.Unmarshal(env.State.Load(key), &stored) == nil {
			name := strings.TrimPrefix(key, s.prefix)
			a := s.newAnswer(name, stored)
			s.known[name] = &site{answer: a, stored: a}
		}
	}
	return s
}

func (s *sites) newAnswer(name string, l lists) *answer {
	types := make(map[string]convert.Type, len(l.Types))
	for code, typeName := range l.Types {
		types[code], _ = convert.ParseType(strings.ToUpper(typeName)) // These are IoTDB's names, however they are written.
	}
	return &answer{lists: l, declared: format.NewDeclared(types), alarms: union(s.configured.of(name), l.Alarms...)}
}

// last returns a site's last answer, or nil. Any goroutine may call it.
func (s *sites) last(name string) *answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.known[name]; known != nil {
		return known.answer
	}
	return nil
}

// askedWithin reports whether a site's answer is younger than age.
func (s *sites) askedWithin(name string, age time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.known[name]
	return known != nil && !known.asked.IsZero() && time.Since(known.asked) <= age && age > 0
}

// askAgain has a site read in the background, as soon as the wait after a failure allows.
func (s *sites) askAgain(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.find(name)
	known.needed = time.Now()
	s.scheduleRead(name, known)
}

// answering reports whether Redis has answered for a site in this run, and has not failed since.
func (s *sites) answering(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.known[name]
	return known != nil && !known.asked.IsZero() && known.fault == nil
}

// scheduleRead has a site read in the background if that is due.
func (s *sites) scheduleRead(name string, known *site) {
	due := !time.Now().Before(known.due) || known.fault == nil && !known.asked.After(known.needed)
	if due && !slices.Contains(s.wanted, name) {
		if s.wanted = append(s.wanted, strings.Clone(name)); len(s.wanted) == 1 {
			go s.readWanted()
		}
	}
}

// use returns the answer to decode by, and has it stored with the records. It never waits for Redis.
func (s *sites) use(name string) (*answer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.find(name)
	known.heard = time.Now()
	s.scheduleRead(name, known)
	switch {
	case known.answer == nil && known.fault != nil:
		return nil, fmt.Errorf("%w: Redis has not yet given the point types of %q: %w", format.ErrHeld, format.Excerpt(name), known.fault)
	case known.answer == nil:
		return nil, fmt.Errorf("%w: Redis has not yet given the point types of %q", format.ErrHeld, format.Excerpt(name))
	case known.answer != known.stored:
		state, _ := json.Marshal(known.answer.lists) // Strings always encode.
		s.env.State.Store(s.prefix+name, state)
		known.stored = known.answer
	}
	return known.answer, nil
}

// await is use for a caller that can wait, and that stores nothing.
func (s *sites) await(name string) (*answer, error) {
	s.mu.Lock()
	known := s.find(name)
	ask := !time.Now().Before(known.due)
	s.mu.Unlock()
	if ask {
		conn := s.source.connect()
		defer conn.Close()
		s.read(conn, name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if known.answer == nil {
		return nil, fmt.Errorf("the point types cannot be read from Redis: %w", known.fault)
	}
	return known.answer, nil
}

func (s *sites) find(name string) *site {
	known := s.known[name]
	if known == nil {
		if len(s.known) >= maxSites {
			s.forgetOne()
		}
		known = &site{}
		s.known[strings.Clone(name)] = known
	}
	return known
}

// forgetOne drops the site that was heard longest ago, but one that Redis knows nothing of before any other.
func (s *sites) forgetOne() {
	worth := func(name string) int {
		if a := s.known[name].answer; a != nil && !a.empty() {
			return 1
		}
		return 0
	}
	name := slices.MinFunc(slices.Collect(maps.Keys(s.known)), func(a, b string) int {
		return cmp.Or(worth(a)-worth(b), s.known[a].heard.Compare(s.known[b].heard))
	})
	if s.known[name].stored != nil {
		s.env.State.Store(s.prefix+name, nil)
	}
	if at := slices.Index(s.wanted, name); at > 0 {
		s.wanted = slices.Delete(s.wanted, at, at+1)
	}
	delete(s.known, name)
}

func (l *lists) empty() bool { return len(l.Types)+len(l.Alarms) == 0 }

func (s *sites) readWanted() {
	conn := s.source.connect()
	defer conn.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; len(s.wanted) > 0; s.wanted = s.wanted[1:] {
		name := s.wanted[0]
		s.mu.Unlock()
		s.read(conn, name)
		s.mu.Lock()
	}
}

func (s *sites) read(conn connection, name string) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	asked := time.Now()
	found, err := conn.read(ctx, name)
	next := s.last(name)
	if err == nil {
		next = s.merge(name, next, found)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.known[name]
	if known == nil {
		return
	}
	if err = cmp.Or(option.Unreachable("Redis at "+s.source.name, err), err); err != nil && known.fault == nil {
		s.env.Log.Warn("cannot read point types from Redis; trying again", "redis", s.source.name, "error", err)
	} else if err == nil && known.fault != nil {
		s.env.Log.Info("Redis answers again", "redis", s.source.name)
	}
	known.answer, known.fault = next, err
	if err == nil {
		known.retry, known.asked, known.due = 0, asked, time.Now().Add(s.refresh)
	} else {
		known.retry = min(max(2*known.retry, firstRetry), lastRetry)
		known.due = time.Now().Add(known.retry)
	}
}

// merge returns old itself if nothing has changed. A type stays until Redis gives another, since a
// server that was restarted may be empty or half filled, while the databases keep the type for good.
func (s *sites) merge(name string, old *answer, found lists) *answer {
	for code, typeName := range found.Types {
		if _, err := convert.ParseType(typeName); err != nil {
			s.env.Log.Warn("a point type in Redis is ignored", "site", name, "point", code, "error", err)
			delete(found.Types, code)
		}
	}
	slices.Sort(found.Alarms)
	if old == nil {
		return s.newAnswer(name, found)
	}
	if found.empty() {
		return old
	}
	for code, typeName := range old.Types {
		if _, ok := found.Types[code]; !ok && len(found.Types) < maxPoints {
			found.Types[code] = typeName
		}
	}
	if maps.Equal(found.Types, old.Types) && slices.Equal(found.Alarms, old.Alarms) {
		return old
	}
	return s.newAnswer(name, found)
}
