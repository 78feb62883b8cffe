package fabric

import (
	"sync"

	"madfs/madstack/query"
	"madfs/verbs/mad"
)

// A port that is up, with nothing answering across it, has a silent node on it. That
// node cannot give its name, but an earlier sweep or the SA may know it.

var (
	linkFromLID  = mad.LinkRecord.MustField("FromLID")
	linkFromPort = mad.LinkRecord.MustField("FromPort")
	linkToLID    = mad.LinkRecord.MustField("ToLID")

	recordLID    = mad.NodeRecord.MustField("LID")
	recordGUID   = mad.NodeRecord.MustField("NodeGUID")
	recordString = mad.NodeRecord.MustField("NodeString")
)

var (
	askStillUp    = &question{attr: mad.PortInfo, perPort: true}
	askLinkRecord = &question{attr: mad.LinkRecord}
	askNodeRecord = &question{attr: mad.NodeRecord}
)

func init() {
	askStillUp.answered, askStillUp.needless = (*sweep).gotStillUp, (*sweep).knowsCable
	askLinkRecord.answered, askNodeRecord.answered = (*sweep).gotLinkRecord, (*sweep).gotNodeRecord
	for _, q := range [...]*question{askLinkRecord, askNodeRecord} {
		q.needless = func(s *sweep, p *Port) bool { return s.saIsQuiet || p.Peer != nil }
		q.unanswered = func(s *sweep, _ *task, result *query.Result) { s.saIsQuiet = s.saIsQuiet || !result.Answered }
	}
}

// silence is what is known of a silent node.
type silence struct {
	Problem
	target query.Target // the route by which it was asked
}

// missNeighbour checks that the port is still up, and its switch still within reach.
func (s *sweep) missNeighbour(t *task, result *query.Result) {
	if t.port.Peer == nil {
		s.silent[t.port] = &silence{Problem: problemOf(result), target: result.Target}
		s.ask(askStillUp, t.port)
	}
}

func (s *sweep) gotStillUp(t *task, result *query.Result) {
	port, silent := t.port, s.silent[t.port]
	if port.Peer != nil {
		return
	}
	port.setStates(result.Payload())
	if !port.trained() {
		port.Rate = mad.Rate{}
		delete(s.silent, port)
		return
	}
	if route, _ := port.routeAcross(); query.ToRoute(route) != silent.target {
		// The fault may have been on the way, which has changed since.
		s.ask(askNeighbour, port)
		return
	}
	s.wantName(port)
	silent.Identity = s.fabric.lastSeen.at(port)
	if !silent.Named && port.Endpoint().LID.IsUnicast() {
		s.gmps.next.PushBack(task{question: askLinkRecord, port: port})
	}
}

func (s *sweep) lookupRequest(t task) query.Request {
	r := query.Request{Data: make([]byte, t.attr.Size)}
	match := func(field *mad.Field, value uint64) {
		field.Set(r.Data, value)
		r.Named = append(r.Named, field)
	}
	if t.question == askLinkRecord {
		match(linkFromLID, uint64(t.port.Endpoint().LID))
		match(linkFromPort, uint64(t.port.Number))
	} else {
		match(recordLID, uint64(t.lid))
	}
	return r
}

func (s *sweep) gotLinkRecord(t *task, result *query.Result) {
	s.gmps.next.PushBack(task{question: askNodeRecord, port: t.port, lid: mad.LID(linkToLID.Get(result.Payload()))})
}

func (s *sweep) gotNodeRecord(t *task, result *query.Result) {
	if silent := s.silent[t.port]; silent != nil {
		if silent.Identity = s.identity(mad.GUID(recordGUID.Get(result.Payload()))); !silent.Named {
			silent.Name, silent.Named = string(recordString.Text(result.Payload())), true
		}
	}
}

// stillSilent returns a problem for each port whose cable was never seen from its other end.
func (s *sweep) stillSilent() (problems []Problem) {
	for port, silent := range s.silent {
		if port.Peer == nil {
			silent.At = port
			problems = append(problems, silent.Problem)
		}
	}
	return problems
}

// lastSeen remembers from sweep to sweep what is plugged in where.
type lastSeen struct {
	mu    sync.Mutex
	nodes map[socket]Identity
}

type socket struct {
	node mad.GUID
	port mad.PortNum
}

func (l *lastSeen) at(port *Port) Identity {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.nodes[socket{port.Node.GUID, port.Number}]
}

// update forgets a port that is down, since anything may be plugged into it next.
func (l *lastSeen) update(m *Map) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.nodes == nil {
		l.nodes = map[socket]Identity{}
	}
	for _, node := range m.Nodes {
		for i := range node.Ports {
			port := &node.Ports[i]
			switch key := (socket{node.GUID, port.Number}); {
			case !node.IsSwitch() && port != m.Origin:
			case port.Peer == nil && port.Read && !port.Up():
				delete(l.nodes, key)
			case port.Peer != nil && (port.Peer.Node.Named || l.nodes[key].GUID != port.Peer.Node.GUID):
				l.nodes[key] = port.Peer.Node.Identity
			}
		}
	}
}
