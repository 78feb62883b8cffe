package fabric

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gammazero/deque"

	"madfs/madstack"
	"madfs/madstack/query"
	"madfs/verbs/mad"
)

// How many requests a sweep leaves with the core, which paces them. The rest wait
// here, where a task can still be dropped if another answer makes it needless.
const (
	maxSMPs = madstack.MaxWindow
	// Only a few GMPs go to one node at a time, so these must span many switches.
	maxGMPs = 1024
)

// question is a kind of request, and what to do with its answer.
type question struct {
	attr *mad.Attribute
	// perPort: the request selects the task's port.
	perPort bool
	// beyond: the request goes to whatever is plugged into the task's port.
	beyond bool
	// needless, if not nil, is consulted just before sending.
	needless func(*sweep, *Port) bool
	answered func(*sweep, *task, *query.Result)
	// unanswered, if not nil, replaces trying another route and reporting the node.
	unanswered func(*sweep, *task, *query.Result)
}

// task is one request to be made.
type task struct {
	*question
	port *Port

	block    uint16  // of a forwarding table
	lid      mad.LID // of a NodeRecord
	detoured bool    // it has been tried by a second route
	agent    *agent  // for PerfMgt
	dispute  *dispute
}

// call is a task whose request is out. Calls are recycled, with their callbacks.
type call struct {
	task
	route  mad.Route
	serial uint32
	lane   *lane
	done   func(*query.Result)
}

// lane is the tasks that share a window.
type lane struct {
	// next finishes what has been started before later starts more.
	next, later deque.Deque[task]
	out         int
}

func (l *lane) pop() (t task, ok bool) {
	switch {
	case l.next.Len() > 0:
		return l.next.PopFront(), true
	case l.later.Len() > 0:
		return l.later.PopFront(), true
	}
	return t, false
}

// sweep is one pass over the fabric.
type sweep struct {
	fabric  *Fabric
	facts   Facts
	number  int
	started time.Time
	reused  bool          // Map is an earlier sweep's, and must not be changed
	ended   chan struct{} // closed when over is set

	mu       sync.Mutex
	over     bool
	err      error
	duration time.Duration
	session  *query.Session
	request  query.Request
	spare    []*call
	serial   uint32 // of the last request
	smps     lane
	gmps     lane

	*Map
	byGUID    map[mad.GUID]*Node
	checked   bool // the finished map has been searched for shared addresses
	problems  []Problem
	setAside  []setback
	silent    map[*Port]*silence
	agents    map[*Port]*agent
	tables    map[*Node]*Table
	failures  int // of the finished survey
	saIsQuiet bool
}

func newSweep(f *Fabric, number int, facts Facts, base *Map) *sweep {
	now := time.Now()
	return &sweep{
		fabric: f, facts: facts, number: number, started: now, reused: base != nil, ended: make(chan struct{}),
		Map: cmp.Or(base, &Map{Made: now}), byGUID: map[mad.GUID]*Node{},
		silent: map[*Port]*silence{}, agents: map[*Port]*agent{}, tables: map[*Node]*Table{},
	}
}

func (s *sweep) run(ctx context.Context) (*Survey, error) {
	session, err := s.fabric.port.Open(&query.Config{Guest: s.fabric.config.Guest})
	if err != nil {
		s.stop(err)
		return nil, err
	}
	s.mu.Lock()
	s.session = session
	if s.reused {
		s.countMap()
	} else {
		s.smps.next.PushBack(task{question: askLocalNode})
	}
	s.advance()
	s.mu.Unlock()

	select {
	case <-s.ended:
	case <-ctx.Done():
		s.stop(context.Cause(ctx))
	}
	session.Close()
	if s.err != nil {
		return nil, s.err
	}
	return s.conclude(), nil
}

func (s *sweep) stop(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end(err)
}

func (s *sweep) end(err error) {
	if !s.over {
		s.over, s.err, s.duration = true, err, time.Since(s.started)
		close(s.ended)
	}
}

// advance sends what there is room for, and ends the sweep if nothing is left.
func (s *sweep) advance() {
	for !s.over {
		s.fill(&s.smps, maxSMPs, s.sendSMP)
		s.fill(&s.gmps, maxGMPs, s.sendGMP)
		switch {
		case s.smps.out > 0:
			return
		case len(s.setAside) > 0:
			s.takeDetours()
		case !s.checked && !s.reused && !s.over:
			s.checked = true
			slices.SortFunc(s.Nodes, func(a, b *Node) int { return cmp.Compare(a.GUID, b.GUID) })
			s.reportSharedAddresses()
		case s.gmps.out > 0:
			return
		default:
			s.end(nil)
		}
	}
}

func (s *sweep) fill(l *lane, limit int, send func(task)) {
	for l.out < limit && !s.over {
		t, ok := l.pop()
		if !ok {
			return
		}
		if t.needless == nil || !t.needless(s, t.port) {
			send(t)
		}
	}
}

func (s *sweep) sendSMP(t task) {
	route, reachable := t.route()
	if !reachable {
		s.setAside = append(s.setAside, setback{task: t, problem: unreachable(t.attr, route)})
		return
	}
	s.request = query.Request{Target: query.ToRoute(route)}
	if t.question == askTableBlock {
		s.request.Select = mad.Selection{Block: uint32(t.block), Given: mad.SelectBlock}
	}
	s.submit(&s.smps, t, route)
}

func (s *sweep) sendGMP(t task) {
	if t.agent != nil {
		s.request = t.agent.request(t)
	} else {
		s.request = s.lookupRequest(t)
	}
	s.submit(&s.gmps, t, "")
}

// submit completes s.request and sends it.
func (s *sweep) submit(l *lane, t task, route mad.Route) {
	var c *call
	if last := len(s.spare) - 1; last >= 0 {
		c, s.spare = s.spare[last], s.spare[:last]
	} else {
		c = &call{}
		c.done = func(result *query.Result) { s.receive(c, result) }
	}
	s.serial++
	c.task, c.route, c.serial, c.lane = t, route, s.serial, l

	r, config := &s.request, &s.fabric.config
	r.Attr, r.Timeout, r.Retries, r.Bare, r.Done = t.attr, config.Timeout, config.Retries, true, c.done
	if t.perPort {
		r.Select = mad.Selection{Port: t.port.Number, Given: mad.SelectPort}
	}
	if t.attr.Class == mad.ClassSA {
		r.Retries = 0 // a name is not worth waiting longer for
	}
	if err := s.session.Submit(r); err != nil {
		s.end(err)
	}
	l.out++
}

func (s *sweep) receive(c *call, result *query.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over {
		return
	}
	c.lane.out--
	if c.lane == &s.smps && result.Answered {
		s.prove(c)
	}
	if result.Status == query.StatusOK {
		c.answered(s, &c.task, result)
	} else {
		s.miss(c, result)
	}
	s.spare = append(s.spare, c)
	s.advance()
}

// miss deals with a request that got no good answer.
func (s *sweep) miss(c *call, result *query.Result) {
	switch err := s.fabric.localTrouble(); {
	case result.Status == query.StatusCancelled:
		s.end(madstack.ErrClosed)
	case err != nil:
		s.end(err)
	case c.question == askStillThere:
		s.lose(c)
	case c.unanswered != nil:
		c.unanswered(s, &c.task, result)
	default:
		s.retryLater(c, result)
	}
}

// localTrouble returns an error if no request can succeed.
func (f *Fabric) localTrouble() error {
	switch info := f.port.Core().Info(); {
	case info.Unusable != nil:
		return info.Unusable
	case info.State == mad.PortDown && info.NodeType != mad.NodeSwitch:
		return errLocalDown(info.PhysState)
	}
	return nil
}

func errLocalDown(state mad.PhysState) error {
	return fmt.Errorf("%w: the local port has no link, and its physical state is %s", madstack.ErrPortDown, state)
}

// conclude makes the survey, once no more results can come.
func (s *sweep) conclude() *Survey {
	if !s.reused {
		s.reroute()
		s.rateCables()
		s.Map.problems = summarise(append(s.mapProblems(), s.stillSilent()...))
		s.fabric.lastSeen.update(s.Map)
	}
	survey := &Survey{Map: s.Map, Problems: summarise(append(s.problems, s.Map.problems...))}
	for _, node := range s.Nodes {
		survey.Readings = s.appendReadings(survey.Readings, node)
		if table := s.tables[node]; table != nil {
			survey.Tables = append(survey.Tables, table)
		}
	}
	s.mu.Lock()
	s.failures = len(survey.Problems)
	s.mu.Unlock()
	survey.Progress = s.progress()
	return survey
}

// mapProblems returns the problems that a later sweep on the same map would inherit.
func (s *sweep) mapProblems() []Problem {
	return slices.DeleteFunc(slices.Clone(s.problems), func(p Problem) bool { return p.ofCounters })
}

func (s *sweep) progress() Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := Progress{
		Number: s.number, Facts: s.facts, Started: s.started, Duration: s.duration, Running: !s.over, Err: s.err,
		Found: len(s.Nodes), Failures: s.failures,
	}
	if p.Running {
		p.Duration, p.Failures = time.Since(s.started), len(s.problems)+len(s.silent)
	}
	if s.session != nil {
		counts := s.session.Counts()
		p.MADs, p.Retries = counts.Sent, counts.Retries
	}
	return p
}
