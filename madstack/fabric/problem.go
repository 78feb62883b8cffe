package fabric

import (
	"cmp"
	"fmt"
	"slices"

	"madfs/madstack/query"
	"madfs/verbs/mad"
)

// Cause is the kind of a [Problem].
type Cause string

// The causes. The first three are statuses of requests too.
const (
	Timeout   Cause = "timeout"   // no answer
	Refused   Cause = "error"     // an answer with a MAD status
	Failed    Cause = "failed"    // it could not be asked, or its answer cannot be used
	Duplicate Cause = "duplicate" // it shares a GUID or a LID with another node
)

// Problem is a node about which something is missing or in doubt.
type Problem struct {
	// Identity's GUID is 0 if the node is unknown.
	Identity
	// At is the neighbour's port that the node is plugged into; nil for the local node.
	At     *Port
	Cause  Cause
	Reason string

	port       *Port // of the node, if it is in the map; gives Identity and At when the sweep ends
	twin       *Node // has the same GUID, and gives Identity
	ofCounters bool  // the map is not at fault
}

func causeOf(result *query.Result) Cause {
	switch result.Status {
	case query.StatusTimeout:
		return Timeout
	case query.StatusError:
		return Refused
	default:
		return Failed
	}
}

// problemOf describes a request that ended badly.
func problemOf(result *query.Result) Problem {
	return Problem{Cause: causeOf(result), Reason: result.Attr.Name + ": " + result.Err.Error()}
}

// report notes a problem with the node that port belongs to.
func (s *sweep) report(port *Port, problem Problem) {
	problem.port = port
	s.problems = append(s.problems, problem)
	s.wantName(port)
	if at := port.pluggedInto(); at != nil {
		s.wantName(at)
	}
}

// reportBeyond notes a problem with whatever is plugged into port.
func (s *sweep) reportBeyond(port *Port, problem Problem) {
	problem.At = port
	s.problems = append(s.problems, problem)
	s.wantName(port)
}

// pluggedInto returns the far end of the cable by which the port is reached.
func (p *Port) pluggedInto() *Port {
	switch {
	case p.Node.IsSwitch():
		return p.Node.via
	case p == p.Node.origin:
		return nil
	default:
		return p.Peer
	}
}

// reportSharedAddresses finds ports with the same port GUID or LID.
func (s *sweep) reportSharedAddresses() {
	byGUID, byLID := make(map[mad.GUID]*Port, len(s.Nodes)), make(map[mad.LID]*Port, len(s.Nodes))
	share := func(a, b *Port, what string) {
		for _, pair := range [...][2]*Port{{a, b}, {b, a}} {
			reason := fmt.Sprintf("%s is also that of port %d of %s", what, pair[1].Number, pair[1].Node.GUID)
			s.report(pair[0], Problem{Cause: Duplicate, Reason: reason})
		}
	}
	for _, node := range s.Nodes {
		for i := range node.Ports {
			port := &node.Ports[i]
			if !port.isEndpoint() {
				continue
			}
			if other := byGUID[port.GUID]; other != nil {
				share(port, other, "port GUID "+port.GUID.String())
			}
			if other := byLID[port.LID]; other != nil && port.LID.IsUnicast() {
				share(port, other, fmt.Sprint("LID ", port.LID))
				port.sharesLID, other.sharesLID = true, true
			}
			byGUID[port.GUID], byLID[port.LID] = port, port
		}
	}
}

// summarise sorts problems by GUID and place, and keeps one for each node: a
// duplicate if there is one, since that explains the others.
func summarise(problems []Problem) []Problem {
	problems = slices.Clone(problems)
	for i := range problems {
		if p := &problems[i]; p.port != nil {
			p.Identity, p.At = p.port.Node.Identity, p.port.pluggedInto()
		} else if p.twin != nil {
			p.Identity = p.twin.Identity
		}
	}
	rank := func(p Problem) int {
		if p.Cause == Duplicate {
			return 0
		}
		return 1
	}
	slices.SortFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.GUID, b.GUID), rank(a)-rank(b), comparePorts(a.At, b.At), cmp.Compare(a.Reason, b.Reason))
	})
	return slices.CompactFunc(problems, func(a, b Problem) bool {
		return a.GUID == b.GUID && (a.GUID != 0 || a.At == b.At)
	})
}

// comparePorts orders ports by GUID and number, with nil first.
func comparePorts(a, b *Port) int {
	switch {
	case a == b:
		return 0
	case a == nil:
		return -1
	case b == nil:
		return 1
	}
	return cmp.Or(cmp.Compare(a.Node.GUID, b.Node.GUID), cmp.Compare(a.Number, b.Number))
}
