package fabric

import (
	"fmt"

	"madfs/madstack/query"
	"madfs/verbs/mad"
)

// An answer contradicts the map if two cables arrive at one port, or one arrives at a
// port that is down. Either a cable has moved or two nodes share a GUID. Asking
// across the known cable again tells which: only a duplicate answers both ways at once.

var (
	askAgainAcross = &question{attr: mad.NodeInfo, beyond: true}
	askPortAgain   = &question{attr: mad.PortInfo, perPort: true}
)

func init() {
	askAgainAcross.answered, askAgainAcross.unanswered = (*sweep).settle, (*sweep).settle
	askPortAgain.answered = (*sweep).gotPort
}

// dispute is a port with a cable in the map, and the port that says otherwise.
type dispute struct{ port, claimant *Port }

// fits reports whether a NodeInfo with the node's GUID agrees with it on the rest.
func (n *Node) fits(info []byte) bool {
	return n.Type == mad.NodeType(nodeType.Get(info)) && len(n.Ports) == int(nodePorts.Get(info))+1 &&
		n.SystemGUID == mad.GUID(nodeSystemGUID.Get(info)) && n.DeviceID == uint16(nodeDeviceID.Get(info)) &&
		(!n.IsSwitch() || n.Ports[0].GUID == mad.GUID(nodePortGUID.Get(info)))
}

// compare takes a cable from near to far, one of which has a cable already.
func (s *sweep) compare(near, far *Port) {
	switch {
	case near.Peer == far: // both ends asked at once
	case far.Peer != nil:
		s.dispute(far, near)
	default:
		s.dispute(near, far)
	}
}

func (s *sweep) dispute(port, claimant *Port) {
	if port.Node.duplicated {
		return
	}
	from := port.Peer
	if !from.Node.IsSwitch() && from != s.Origin {
		from = port // a directed route cannot pass through a host
	}
	s.smps.next.PushBack(task{question: askAgainAcross, port: from, dispute: &dispute{port, claimant}})
}

func (s *sweep) settle(t *task, result *query.Result) {
	port, claimant, expected, info := t.dispute.port, t.dispute.claimant, t.port.Peer, result.Payload()
	if result.Status == query.StatusOK && mad.GUID(nodeGUID.Get(info)) == expected.Node.GUID &&
		mad.PortNum(nodeLocalPort.Get(info)) == expected.Number {
		if claimant == port.Peer {
			s.reportDuplicate(port.Node, claimant, port.pluggedInto())
		} else {
			s.reportDuplicate(port.Node, claimant, port.Peer)
		}
		return
	}
	s.report(port, Problem{Cause: Failed, Reason: fmt.Sprintf("the link on port %d changed during the sweep", port.Number)})
}

// reportDuplicate notes that node's GUID answers at two places. The second node is left
// out of the map, which knows nodes by GUID, and so is all that only it leads to.
func (s *sweep) reportDuplicate(node *Node, at, other *Port) {
	if node.duplicated {
		return
	}
	node.duplicated = true
	reason := "its GUID is the local node's"
	if other != nil {
		reason = fmt.Sprintf("its GUID also answers at port %d of %s", other.Number, other.Node.GUID)
	}
	s.wantName(node.Endpoint())
	s.reportBeyond(at, Problem{Cause: Duplicate, Reason: reason, twin: node})
}
