package fabric

import (
	"cmp"
	"container/heap"
	"fmt"
	"iter"

	"madfs/madstack/query"
	"madfs/verbs/mad"
)

// An SMP that times out is set aside, and tried once more by another route when
// discovery has run out of other work. Meanwhile each switch on its route that has
// not passed an SMP since is asked whether it is still there. The cable into the
// first that is not counts as broken, and all routes avoid it at once: otherwise one
// cut would cost a timeout for every request behind it.

const (
	// suspicion is how many hops a route may grow by to avoid one loss.
	suspicion = mad.MaxHops
	// maxBreaks is how many cables a switch is tried by before it counts as dead.
	maxBreaks = 3
)

var askStillThere = &question{attr: mad.NodeInfo}

func init() {
	askStillThere.answered = func(_ *sweep, t *task, _ *query.Result) { t.port.Node.checking = false }
}

// way is how a switch is reached.
type way struct {
	route  mad.Route
	via    *Port // the last port on the route; nil for the local node
	origin *Port // the local port, on the local node only
	cutOff bool  // no route is left

	proven   uint32 // the serial of the latest SMP that reached or crossed it
	checking bool
	breaks   uint8
	cost     int // of route, while routes are being chosen
}

// wear is what has gone wrong on a port.
type wear struct {
	losses uint16 // SMPs that left by it and timed out
	broken bool
}

// setback is a task that timed out, or that could not be sent.
type setback struct {
	task
	problem Problem
	tried   mad.Route
	sent    bool
}

func (n *Node) reachBy(via *Port) {
	route, reachable := via.routeAcross()
	n.via, n.route, n.cutOff = via, route, !reachable
}

// Route returns a directed route to the port's node, which for a host arrives at
// that port. It reports false if none works.
func (p *Port) Route() (mad.Route, bool) {
	switch {
	case p.Node.IsSwitch():
		return p.Node.route, !p.Node.cutOff
	case p == p.Node.origin:
		return "", true
	}
	return p.Peer.routeAcross()
}

// routeAcross returns a route to whatever is plugged into the port.
func (p *Port) routeAcross() (mad.Route, bool) {
	return p.Node.route.Then(p.Number), !p.Node.cutOff && len(p.Node.route) < mad.MaxHops
}

func (t *task) route() (mad.Route, bool) {
	switch {
	case t.port == nil:
		return "", true
	case t.beyond:
		return t.port.routeAcross()
	}
	return t.port.Route()
}

func unreachable(attr *mad.Attribute, route mad.Route) Problem {
	if len(route) > mad.MaxHops {
		return Problem{Cause: Failed, Reason: fmt.Sprintf("beyond the %d hops of a directed route", mad.MaxHops)}
	}
	return Problem{Cause: Timeout, Reason: attr.Name + ": no route to it works any more"}
}

// hops yields the ports by which a route leaves each node, as far as the map has cables.
func (s *sweep) hops(route mad.Route) iter.Seq[*Port] {
	return func(yield func(*Port) bool) {
		for i, node := 0, s.Origin.Node; i < len(route) && int(route[i]) < len(node.Ports); i++ {
			port := &node.Ports[route[i]]
			if port.Peer == nil || !yield(port) {
				return
			}
			node = port.Peer.Node
		}
	}
}

// prove notes that the call's route works.
func (s *sweep) prove(c *call) {
	if c.route == "" {
		return
	}
	for port := range s.hops(c.route) {
		node := port.Peer.Node
		node.proven = max(node.proven, c.serial)
	}
}

func (s *sweep) isBroken(route mad.Route) bool {
	for port := range s.hops(route) {
		if port.broken {
			return true
		}
	}
	return false
}

// retryLater deals with an SMP to a known node that got no good answer.
func (s *sweep) retryLater(c *call, result *query.Result) {
	if result.Answered && c.question == askMellanoxPort {
		s.gotMellanoxPort(&c.task, result)
		return
	} else if result.Answered {
		s.report(c.port, problemOf(result))
		return
	}
	s.setAside = append(s.setAside, setback{c.task, problemOf(result), c.route, true})
	if s.isBroken(c.route) {
		return
	}
	for port := range s.hops(c.route) {
		port.losses = max(port.losses, port.losses+1)
		if node := port.Peer.Node; node.IsSwitch() && node.proven < c.serial && !node.checking && !node.cutOff {
			node.checking = true
			s.ask(askStillThere, &node.Ports[0])
		}
	}
}

// lose deals with a switch that did not say it was still there.
func (s *sweep) lose(c *call) {
	node := c.port.Node
	node.checking = false
	var last *Port
	for last = range s.hops(c.route) {
		if last.broken || last.Node.checking {
			return // the fault is, or may be, nearer
		}
	}
	if last != nil && node.proven < c.serial {
		last.broken, last.Peer.broken = true, true
		node.breaks++
		s.reroute()
	}
}

// takeDetours runs when no SMP is out. Each task that was set aside gets another route
// or, if none of them can, is given up.
func (s *sweep) takeDetours() {
	s.reroute()
	waiting := s.setAside[:0]
	for _, b := range s.setAside {
		if b.question == askDescription {
			b.port = b.port.otherWayIn()
		}
		route, reachable := b.route()
		switch {
		case b.needless != nil && b.needless(s, b.port):
		case reachable && (!b.sent || s.isBroken(b.tried)):
			s.smps.later.PushBack(b.task)
		case reachable && route != b.tried && !b.detoured:
			b.detoured = true
			s.smps.later.PushBack(b.task)
		default:
			waiting = append(waiting, b)
		}
	}
	if s.setAside = waiting; s.smps.later.Len() > 0 {
		return
	}
	s.setAside = nil
	for _, b := range waiting {
		switch {
		case b.question == askStillThere:
			b.port.Node.checking = false
		case b.beyond:
			s.reportBeyond(b.port, b.problem)
		default:
			s.report(b.port, b.problem)
		}
	}
}

// otherWayIn returns another cabled port of a host, or else p.
func (p *Port) otherWayIn() *Port {
	for i := range p.Node.Ports {
		if other := &p.Node.Ports[i]; other != p && other.isEndpoint() {
			return other
		}
	}
	return p
}

// reroute gives each switch its cheapest route. With no losses that is the shortest,
// and among those the one with the lowest ports, whatever order the answers came in.
func (s *sweep) reroute() {
	for _, node := range s.Nodes {
		node.cutOff = node.IsSwitch() && node.origin == nil
	}
	for open := (&frontier{s.Origin.Node.step()}); open.Len() > 0; {
		step := heap.Pop(open).(step)
		node := step.node
		if step.route != node.route || len(node.route) == mad.MaxHops {
			continue
		}
		for i := range node.Ports {
			port := &node.Ports[i]
			if port.Peer == nil || port.broken || !node.IsSwitch() && port != s.Origin {
				continue
			}
			far, cost := port.Peer.Node, node.cost+1+suspicion*(int(port.losses)+int(node.breaks))
			if far.IsSwitch() && far.breaks < maxBreaks && (far.cutOff || cost < far.cost) {
				far.reachBy(port)
				far.cost = cost
				heap.Push(open, far.step())
			}
		}
	}
}

type step struct {
	node  *Node
	cost  int
	route mad.Route
}

func (n *Node) step() step { return step{n, n.cost, n.route} }

// frontier is a heap of the switches whose cables are yet to be followed.
type frontier []step

func (f frontier) Len() int      { return len(f) }
func (f frontier) Swap(i, j int) { f[i], f[j] = f[j], f[i] }
func (f *frontier) Push(x any)   { *f = append(*f, x.(step)) }

func (f frontier) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(f[i].cost, f[j].cost), cmp.Compare(f[i].route, f[j].route)) < 0
}

func (f *frontier) Pop() any {
	last := (*f)[len(*f)-1]
	*f = (*f)[:len(*f)-1]
	return last
}
