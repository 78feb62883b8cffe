package fabric

import (
	"fmt"

	"madfs/madstack/query"
	"madfs/verbs/mad"
	"madfs/verbs/topology"
)

// The walk is breadth first. For each port of a switch that no cable has arrived at
// yet, PortInfo says whether it is up, and one NodeInfo across it names both ends of
// the cable. The far end is then asked nothing more, unless the facts need it.

var (
	nodeType       = mad.NodeInfo.MustField("NodeType")
	nodePorts      = mad.NodeInfo.MustField("NumPorts")
	nodeSystemGUID = mad.NodeInfo.MustField("SystemImageGUID")
	nodeGUID       = mad.NodeInfo.MustField("NodeGUID")
	nodePortGUID   = mad.NodeInfo.MustField("PortGUID")
	nodeDeviceID   = mad.NodeInfo.MustField("DeviceID")
	nodeRevision   = mad.NodeInfo.MustField("Revision")
	nodeLocalPort  = mad.NodeInfo.MustField("LocalPortNum")
	nodeVendorID   = mad.NodeInfo.MustField("VendorID")

	nodeString = mad.NodeDescription.MustField("NodeString")

	switchEnhancedPort0 = mad.SwitchInfo.MustField("EnhancedPort0")

	portLID       = mad.PortInfo.MustField("LID")
	portLMC       = mad.PortInfo.MustField("LMC")
	portState     = mad.PortInfo.MustField("PortState")
	portPhysState = mad.PortInfo.MustField("PortPhysicalState")
)

var (
	askLocalNode   = &question{attr: mad.NodeInfo}
	askLocalPort   = &question{attr: mad.PortInfo, perPort: true}
	askNeighbour   = &question{attr: mad.NodeInfo, beyond: true}
	askPort        = &question{attr: mad.PortInfo, perPort: true}
	askDescription = &question{attr: mad.NodeDescription}
	askSwitch      = &question{attr: mad.SwitchInfo}
)

// The answers ask further questions, so an initialiser could not name them.
func init() {
	askLocalNode.answered, askLocalNode.unanswered = (*sweep).gotLocalNode, (*sweep).failLocally
	askLocalPort.answered, askLocalPort.unanswered = (*sweep).gotLocalPort, (*sweep).failLocally
	askNeighbour.answered, askNeighbour.unanswered = (*sweep).gotNeighbour, (*sweep).missNeighbour
	askNeighbour.needless = (*sweep).knowsCable
	askPort.answered, askPort.needless = (*sweep).gotPort, (*sweep).knowsPort
	askDescription.answered = (*sweep).gotDescription
	askSwitch.answered = (*sweep).gotSwitch
}

func (s *sweep) ask(q *question, port *Port) { s.smps.next.PushBack(task{question: q, port: port}) }

func (s *sweep) failLocally(_ *task, result *query.Result) {
	s.end(fmt.Errorf("asking the local port for %s: %w", result.Attr.Name, result.Err))
}

func (s *sweep) gotLocalNode(_ *task, result *query.Result) {
	info := result.Payload()
	if err := checkNodeInfo(info, 0); err != nil {
		s.end(fmt.Errorf("the local port: %w", err))
		return
	}
	node := s.addNode(info)
	s.Origin = node.Ports[nodeLocalPort.Get(info)].Endpoint()
	s.Origin.GUID, node.origin = mad.GUID(nodePortGUID.Get(info)), s.Origin
	s.ask(askLocalPort, s.Origin)
}

func (s *sweep) gotLocalPort(t *task, result *query.Result) {
	s.gotPort(t, result)
	if !s.Origin.Node.IsSwitch() && !s.Origin.Up() {
		s.end(errLocalDown(s.Origin.PhysState))
	}
	s.explore(s.Origin)
}

// checkNodeInfo refuses an answer that no node could give.
func checkNodeInfo(info []byte, lowestPort uint64) error {
	kind, ports, port := mad.NodeType(nodeType.Get(info)), nodePorts.Get(info), nodeLocalPort.Get(info)
	if kind < mad.NodeCA || kind > mad.NodeRouter || ports > topology.MaxPorts || port > ports || port < lowestPort {
		return fmt.Errorf("impossible NodeInfo: NodeType %s, NumPorts %d, LocalPortNum %d", kind, ports, port)
	}
	return nil
}

func (s *sweep) addNode(info []byte) *Node {
	node := &Node{
		Identity: s.identity(mad.GUID(nodeGUID.Get(info))), Type: mad.NodeType(nodeType.Get(info)),
		SystemGUID: mad.GUID(nodeSystemGUID.Get(info)), VendorID: uint32(nodeVendorID.Get(info)),
		DeviceID: uint16(nodeDeviceID.Get(info)), Revision: uint32(nodeRevision.Get(info)),
		Ports: make([]Port, nodePorts.Get(info)+1), mellanox: mad.HasMellanoxPortInfo(info),
	}
	for i := range node.Ports {
		node.Ports[i].Node, node.Ports[i].Number = node, mad.PortNum(i)
	}
	s.Nodes, s.byGUID[node.GUID] = append(s.Nodes, node), node
	return node
}

// identity returns what is known of a node before it has given its description.
func (s *sweep) identity(guid mad.GUID) Identity {
	name, named := s.fabric.config.NameMap[guid]
	return Identity{GUID: guid, Name: name, Named: named}
}

// explore asks for what the facts need of an endpoint that has just been reached.
func (s *sweep) explore(port *Port) {
	node := port.Node
	if s.facts.has(Names) || s.facts.has(Tables) && node.IsSwitch() {
		s.describe(port)
	}
	if node.IsSwitch() || s.facts.has(LIDs) {
		s.ask(askPort, port)
	}
	if !node.IsSwitch() {
		return
	}
	if s.facts.has(SwitchInfo) {
		s.ask(askSwitch, port)
	}
	for i := 1; i < len(node.Ports); i++ {
		s.smps.later.PushBack(task{question: askPort, port: &node.Ports[i]})
	}
}

func (s *sweep) gotNeighbour(t *task, result *query.Result) {
	near, info := t.port, result.Payload()
	if err := checkNodeInfo(info, 1); err != nil {
		s.reportBeyond(near, Problem{Cause: Failed, Reason: err.Error()})
		return
	}
	node, known := s.byGUID[mad.GUID(nodeGUID.Get(info))]
	if !known {
		node = s.addNode(info)
	} else if !node.fits(info) {
		s.reportDuplicate(node, near, node.Endpoint().pluggedInto())
		return
	}
	far := &node.Ports[nodeLocalPort.Get(info)]
	if near.Peer != nil || far.Peer != nil {
		s.compare(near, far)
		return
	}

	near.Peer, far.Peer = far, near
	far.Endpoint().GUID = mad.GUID(nodePortGUID.Get(info))
	if !known && node.IsSwitch() {
		node.reachBy(near)
	}
	if !known || !node.IsSwitch() && far != s.Origin {
		s.explore(far.Endpoint())
	}
	if far.Read && !far.trained() {
		// It has come up since, or this is another node with its GUID.
		far.Read = false
		s.ask(askPortAgain, far)
	}
	s.tellFDR10(near)
	s.count(far)
	s.wantPeerName(near)
	s.wantPeerName(far)
}

func (*sweep) knowsCable(port *Port) bool { return port.Peer != nil }

// knowsPort reports whether PortInfo would add nothing that the facts need.
func (s *sweep) knowsPort(port *Port) bool {
	return port.Read || port.Node.IsSwitch() && port.Peer != nil && !s.facts.has(BothEnds)
}

func (s *sweep) gotPort(t *task, result *query.Result) {
	port, info := t.port, result.Payload()
	port.setStates(info)
	if port == port.Endpoint() {
		port.LID, port.LMC = mad.LID(portLID.Get(info)), uint8(portLMC.Get(info))
		s.meetAgent(port)
	}
	switch {
	case port.Number == 0:
	case port.trained():
		s.noteRate(port, info)
		s.count(port)
		if port.Peer == nil {
			s.ask(askNeighbour, port)
		}
	case port.Peer != nil:
		s.dispute(port, port.Peer)
	}
}

func (p *Port) setStates(portInfo []byte) {
	p.Read, p.State, p.PhysState = true, mad.PortState(portState.Get(portInfo)), mad.PhysState(portPhysState.Get(portInfo))
}

// wantName makes sure that the node's name will be known.
func (s *sweep) wantName(port *Port) {
	if !port.Node.Named {
		s.describe(port)
	}
}

func (s *sweep) describe(port *Port) {
	if !s.reused && !port.Node.nameAsked {
		port.Node.nameAsked = true
		s.ask(askDescription, port.Endpoint())
	}
}

func (s *sweep) gotDescription(t *task, result *query.Result) {
	node := t.port.Node
	node.Description, node.Described = string(nodeString.Text(result.Payload())), true
	if !node.Named {
		node.Name, node.Named = node.Description, true
	}
}

func (s *sweep) gotSwitch(t *task, result *query.Result) {
	node := t.port.Node
	node.EnhancedPort0 = switchEnhancedPort0.Get(result.Payload()) != 0
	s.count(t.port)
	if s.facts.has(Tables) {
		s.readTable(node, result.Payload())
	}
}
