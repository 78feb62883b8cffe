package fabric

import (
	"time"

	"madfs/madstack/query"
	"madfs/verbs/mad"
)

// Each LID is asked for ClassPortInfo once, and if that fails for nothing more. A
// switch answers for all its ports; a host only for the one that is addressed.

var (
	askCapabilities = &question{attr: mad.ClassPortInfo}
	askBasic        = &question{attr: mad.PortCounters, perPort: true}
	askExtended     = &question{attr: mad.PortCountersExtended, perPort: true}
	askBasicSum     = &question{attr: mad.PortCounters}
	askExtendedSum  = &question{attr: mad.PortCountersExtended}
)

func init() {
	askCapabilities.answered, askCapabilities.unanswered = (*sweep).gotCapabilities, (*sweep).missCounters
	for _, q := range [...]*question{askBasic, askExtended} {
		q.answered, q.unanswered = (*sweep).gotCounters, (*sweep).missCounters
	}
	for _, q := range [...]*question{askBasicSum, askExtendedSum} {
		q.answered, q.unanswered = (*sweep).gotSum, (*sweep).gotSum
	}
}

// agent is the performance agent behind one LID.
type agent struct {
	endpoint     *Port
	capabilities mad.Capabilities
	// extended: it counts traffic in 64 bits. allExtended: and errors too.
	extended, allExtended bool
	// readings is indexed by port, and nil until there is reason to ask for them.
	readings []*Reading
}

func (a *agent) request(t task) query.Request {
	r := query.Request{Class: mad.ClassPerf, Target: query.ToLID(a.endpoint.LID)}
	if t.question == askBasicSum || t.question == askExtendedSum {
		r.Select = mad.Selection{Port: mad.AllPorts, Given: mad.SelectPort}
	}
	return r
}

// countMap starts on the counters of a map that is already known.
func (s *sweep) countMap() {
	s.meetAgent(s.Origin)
	for _, node := range s.Nodes {
		for i := range node.Ports {
			if port := &node.Ports[i]; port.isEndpoint() && port.Read {
				s.meetAgent(port)
			}
		}
	}
}

// meetAgent starts on an endpoint whose PortInfo is known.
func (s *sweep) meetAgent(port *Port) {
	if !s.facts.any(Errors|Counters) || s.agents[port] != nil {
		return
	}
	a := &agent{endpoint: port}
	s.agents[port] = a
	switch {
	case port != s.Origin && s.Origin.unaddressable() != "": // the local port's problem says it all
	case port.unaddressable() != "":
		s.report(port, Problem{Cause: Failed, Reason: port.unaddressable(), ofCounters: true})
	default:
		s.gmps.later.PushBack(task{question: askCapabilities, port: port, agent: a})
	}
}

// unaddressable says why an endpoint cannot exchange GMPs, if it cannot.
func (p *Port) unaddressable() string {
	switch {
	case !p.LID.IsUnicast():
		return "counters need a LID, and it has none; is a subnet manager running?"
	case !p.Node.IsSwitch() && p.State < mad.PortArmed:
		return "counters need an active port, and its state is " + p.State.String()
	}
	return ""
}

func (s *sweep) gotCapabilities(t *task, result *query.Result) {
	a := t.agent
	a.capabilities = mad.CapabilitiesOf(result.Payload())
	a.extended = a.capabilities.Mask&(mad.PerfExtendedWidth|mad.PerfExtendedWidthNoIETF) != 0
	a.allExtended = a.extended && a.capabilities.Mask2&mad.Perf2AdditionalCounters != 0
	switch {
	case s.facts.has(Counters) || !t.port.Node.IsSwitch() || a.capabilities.Mask&mad.PerfAllPortSelect == 0:
		s.countPorts(a)
	case a.allExtended:
		s.gmps.next.PushBack(task{question: askExtendedSum, port: t.port, agent: a})
	default:
		s.gmps.next.PushBack(task{question: askBasicSum, port: t.port, agent: a})
	}
}

// gotSum passes over a switch whose errors add up to 0. Sums saturate and do not wrap.
func (s *sweep) gotSum(t *task, result *query.Result) {
	var sum Reading
	if result.Status == query.StatusOK {
		if sum.take(t.attr, result.Payload(), t.agent); !sum.HasErrors() {
			return
		}
	}
	s.countPorts(t.agent)
}

func (s *sweep) countPorts(a *agent) {
	node := a.endpoint.Node
	a.readings = make([]*Reading, len(node.Ports))
	for i := range node.Ports {
		if port := &node.Ports[i]; port.Endpoint() == a.endpoint {
			s.count(port)
		}
	}
}

// count asks for a port's counters, once, when they are wanted and its agent is ready.
// A port that is down keeps its errors, which may tell why.
func (s *sweep) count(port *Port) {
	if !s.facts.any(Errors | Counters) {
		return
	}
	a := s.agents[port.Endpoint()]
	if a == nil || a.readings == nil || a.readings[port.Number] != nil {
		return
	}
	if wanted := port.Up() || s.facts.has(Errors) && (port.Number != 0 || port.Node.EnhancedPort0); !wanted {
		return
	}
	reading := &Reading{Port: port}
	a.readings[port.Number] = reading
	ask := func(q *question) {
		reading.due++
		s.gmps.later.PushBack(task{question: q, port: port, agent: a})
	}
	if !a.allExtended {
		ask(askBasic)
	}
	if a.allExtended || a.extended && s.facts.has(Counters) {
		ask(askExtended)
	}
}

func (s *sweep) gotCounters(t *task, result *query.Result) {
	reading := t.agent.readings[t.port.Number]
	reading.take(t.attr, result.Payload(), t.agent)
	reading.Time = time.Unix(0, result.Time)
	if reading.due--; reading.HasErrors() {
		s.wantName(t.port)
		s.wantPeerName(t.port)
	}
}

// wantPeerName names the far end of a port with errors, once both are known.
func (s *sweep) wantPeerName(port *Port) {
	if a := s.agents[port.Endpoint()]; a != nil && a.readings != nil && port.Peer != nil {
		if reading := a.readings[port.Number]; reading != nil && reading.HasErrors() {
			s.wantName(port.Peer)
		}
	}
}

func (s *sweep) missCounters(t *task, result *query.Result) {
	problem := problemOf(result)
	problem.ofCounters = true
	s.report(t.port, problem)
}

// appendReadings appends those of the node's readings that are whole, and surely its own.
func (s *sweep) appendReadings(readings []*Reading, node *Node) []*Reading {
	for i := 0; i < len(node.Ports) && len(s.agents) > 0; i++ {
		if a := s.agents[node.Ports[i].Endpoint()]; a != nil && a.readings != nil && !a.endpoint.sharesLID {
			if r := a.readings[i]; r != nil && r.due == 0 {
				readings = append(readings, r)
			}
		}
	}
	return readings
}
