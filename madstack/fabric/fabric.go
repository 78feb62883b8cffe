package fabric

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"madfs/madstack"
	"madfs/madstack/query"
	"madfs/verbs/mad"
)

// Config tunes the sweeps of one port.
type Config struct {
	// Timeout is for each attempt; 0 means [query.DefaultTimeout].
	Timeout time.Duration
	Retries uint16
	// MapAge is how long a map may be reused. Counters and tables never are.
	MapAge time.Duration
	// NameMap gives nodes names in place of their descriptions.
	NameMap map[mad.GUID]string
	// Guest makes the sweeps' sessions guests, which use no keys.
	Guest bool
}

// Fabric is the subnet as one port sees it. It is safe for concurrent use.
type Fabric struct {
	port     *query.Port
	config   Config
	lastSeen lastSeen
	runners  sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	started int
	running []*run
	last    *Progress
	kept    *Map // for MapAge; it has all the mapFacts
}

// run is a sweep and the callers who wait for it.
type run struct {
	sweep   *sweep
	stop    context.CancelCauseFunc
	callers int // guarded by the Fabric's mu

	ended  chan struct{} // closed once survey and err are set
	survey *Survey
	err    error
}

// Progress describes a sweep, running or ended.
type Progress struct {
	Number   int // from 1; 0 if a kept map served, and nothing was sent
	Facts    Facts
	Started  time.Time
	Duration time.Duration
	Running  bool
	Err      error // why it ended with no survey

	Found, Failures int // nodes and problems
	MADs, Retries   uint64
}

// ErrAbandoned is why a sweep ends when all its callers have gone.
var ErrAbandoned = errors.New("every reader has gone")

// New prepares to sweep from port. It takes no goroutine or agent until a sweep runs.
func New(port *query.Port, config Config) *Fabric {
	config.Timeout = cmp.Or(config.Timeout, query.DefaultTimeout)
	return &Fabric{port: port, config: config}
}

// Sweep returns a survey with at least the given facts. It joins a running sweep
// that collects them, if there is one, and a sweep stops when the contexts of all
// its callers have ended. Trouble in the fabric is in the survey's Problems; an
// error means that the local port is dead or closed, or that ctx has ended.
func (f *Fabric) Sweep(ctx context.Context, facts Facts) (*Survey, error) {
	return f.survey(ctx, facts, false)
}

func (f *Fabric) survey(ctx context.Context, facts Facts, fresh bool) (*Survey, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r := f.join(facts.withImplied(), fresh)
	select {
	case <-r.ended:
		return r.survey, r.err
	case <-ctx.Done():
		f.mu.Lock()
		defer f.mu.Unlock()
		if r.callers--; r.callers == 0 {
			r.stop(ErrAbandoned)
		}
		return nil, ctx.Err()
	}
}

// join returns a run that gives the facts. It may have ended already.
func (f *Fabric) join(facts Facts, fresh bool) *run {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return endedRun(nil, madstack.ErrClosed)
	}
	// Tables are read by directed route, and an old route may lead to another switch.
	var base *Map
	if f.kept != nil && time.Since(f.kept.Made) < f.config.MapAge && !fresh && !facts.has(Tables) && f.localTrouble() == nil {
		base = f.kept
	}
	if base != nil && mapFacts.has(facts) {
		return endedRun(&Survey{Map: base, Problems: base.problems}, nil)
	}
	for _, r := range f.running {
		if !fresh && r.callers > 0 && r.sweep.facts.has(facts) {
			r.callers++
			return r
		}
	}
	if f.config.MapAge > 0 && !facts.has(Tables) {
		facts |= mapFacts
	}

	f.started++
	ctx, stop := context.WithCancelCause(context.Background())
	r := &run{sweep: newSweep(f, f.started, facts, base), stop: stop, callers: 1, ended: make(chan struct{})}
	f.running = append(f.running, r)
	f.runners.Go(func() {
		defer stop(nil)
		r.survey, r.err = r.sweep.run(ctx)
		f.retire(r)
		close(r.ended)
	})
	return r
}

func endedRun(survey *Survey, err error) *run {
	r := &run{survey: survey, err: err, ended: make(chan struct{}), stop: func(error) {}}
	close(r.ended)
	return r
}

func (f *Fabric) retire(r *run) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running = slices.DeleteFunc(f.running, func(other *run) bool { return other == r })
	f.last = new(r.sweep.progress())
	switch {
	case r.err != nil && !errors.Is(r.err, ErrAbandoned):
		f.kept = nil
	case r.err == nil && f.config.MapAge > 0 && r.sweep.facts.has(mapFacts) && (f.kept == nil || r.survey.Made.After(f.kept.Made)):
		f.kept = r.survey.Map
	}
}

// Status describes the sweeps that are running, and then the last that ended.
func (f *Fabric) Status() []Progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	var all []Progress
	for _, r := range f.running {
		all = append(all, r.sweep.progress())
	}
	if f.last != nil {
		all = append(all, *f.last)
	}
	return all
}

// NameMap returns the names that nodes were given in the [Config].
func (f *Fabric) NameMap() map[mad.GUID]string { return f.config.NameMap }

// Close stops the running sweeps. Their callers, and any later ones, get
// [madstack.ErrClosed].
func (f *Fabric) Close() {
	f.mu.Lock()
	f.closed = true
	for _, r := range f.running {
		r.stop(madstack.ErrClosed)
	}
	f.mu.Unlock()
	f.runners.Wait()
}
