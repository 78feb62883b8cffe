package fabric

import (
	"strings"
	"sync"
	"time"

	"madfs/verbs/mad"
	"madfs/verbs/topology"
)

// Facts is a set of things to collect. Every sweep finds all nodes and cables, the
// LIDs of switches, and the names of the nodes in its problems.
type Facts uint16

// What a sweep can collect.
const (
	Names      Facts = 1 << iota // every node's description
	LIDs                         // of channel adapters and routers
	Rates                        // of cables, with FDR10 told from QDR
	SwitchInfo                   // [Node.EnhancedPort0]
	BothEnds                     // the state of both ends of each cable, and its best rate
	Errors                       // a [Reading] of each port with errors, and the names at both its ends
	Counters                     // a [Reading] of each port that is up
	Tables                       // unicast forwarding tables, and the names of switches

	mapFacts = Names | LIDs | Rates | SwitchInfo | BothEnds
)

func (f Facts) has(wanted Facts) bool { return f&wanted == wanted }
func (f Facts) any(wanted Facts) bool { return f&wanted != 0 }

// withImplied adds the facts that f cannot be collected without.
func (f Facts) withImplied() Facts {
	if f.any(Errors | Counters | BothEnds) {
		f |= LIDs
	}
	if f.any(Errors | Tables) {
		f |= SwitchInfo
	}
	if f.has(BothEnds) {
		f |= Rates
	}
	return f
}

// Words names the facts in the set.
func (f Facts) Words() []string {
	words := []string{"cables"}
	for bit, word := range strings.Fields("names lids rates switchinfo states errors counters routes") {
		if f.has(1 << bit) {
			words = append(words, word)
		}
	}
	return words
}

// Survey is the result of a sweep. Callers share it, and must not change it.
type Survey struct {
	*Map
	// Readings and Tables are in the order of the map's nodes and ports.
	Readings []*Reading
	Tables   []*Table
	// Problems is all that is missing or in doubt, with at most one for each node.
	Problems []Problem
	Progress
}

// Map is the nodes and cables of a subnet.
type Map struct {
	Nodes []*Node // by GUID
	// Origin is the local port.
	Origin *Port
	// Made is when the sweep that made the map began.
	Made time.Time

	problems  []Problem
	indexOnce sync.Once
	index     directory
}

// Identity is what a node is known by.
type Identity struct {
	GUID mad.GUID
	// Name is the node's name in the name map, or else its description.
	Name  string
	Named bool // Name is known
}

// Node is a switch, a channel adapter or a router.
type Node struct {
	Identity
	Description string
	Described   bool // Description is known

	Type          mad.NodeType
	SystemGUID    mad.GUID
	VendorID      uint32
	Revision      uint32
	DeviceID      uint16
	EnhancedPort0 bool

	// Ports is indexed by port number. Ports[0] is used by switches only.
	Ports []Port

	mellanox   bool // it answers MellanoxPortInfo
	nameAsked  bool
	duplicated bool
	way
}

// Port is one port of a node.
type Port struct {
	Node *Node
	Peer *Port // nil if there is no cable, or what is on it could not be identified

	// GUID, LID and LMC are on a switch's port 0 only; see [Port.Endpoint].
	GUID   mad.GUID
	LID    mad.LID
	LMC    uint8
	Number mad.PortNum

	// Read says that the port's own PortInfo was read, and with it its LID and states.
	Read      bool
	State     mad.PortState
	PhysState mad.PhysState
	// Rate is the cable's, and Best the most that both its ends support. Each is
	// zero if unknown.
	Rate, Best mad.Rate

	link      *linkInfo // only while the sweep runs
	sharesLID bool
	wear
}

// IsSwitch reports whether the node is a switch.
func (n *Node) IsSwitch() bool { return n.Type == mad.NodeSwitch }

// Endpoint returns the port by which the node is addressed: port 0 of a switch, and
// otherwise the first that was reached.
func (n *Node) Endpoint() *Port {
	for i := range n.Ports {
		if n.Ports[i].isEndpoint() {
			return &n.Ports[i]
		}
	}
	return &n.Ports[0]
}

// isEndpoint reports whether the port was reached, and can have a GUID and a LID.
func (p *Port) isEndpoint() bool {
	if p.Node.IsSwitch() {
		return p.Number == 0
	}
	return p.Peer != nil || p == p.Node.origin
}

// Endpoint returns the port that holds p's GUID and LID.
func (p *Port) Endpoint() *Port {
	if p.Node.IsSwitch() {
		return &p.Node.Ports[0]
	}
	return p
}

// Up reports whether the port has a link, whether or not its far end answered.
func (p *Port) Up() bool { return p.Peer != nil || p.Number != 0 && p.trained() }

func (p *Port) trained() bool {
	return p.State > mad.PortDown && (p.PhysState == mad.PhysLinkUp || p.PhysState == mad.PhysRecovery)
}

// Degraded reports whether both ends of the cable support more than it runs at.
func (p *Port) Degraded() bool { return p.Best != mad.Rate{} && p.Best != p.Rate }

// Leads reports whether p is the end by which its cable is listed: the switch's,
// or else the one with the lower GUID and number. A port with no peer leads.
func (p *Port) Leads() bool {
	if p.Peer == nil {
		return true
	} else if p.Node.IsSwitch() != p.Peer.Node.IsSwitch() {
		return p.Node.IsSwitch()
	}
	return comparePorts(p, p.Peer) <= 0
}

// Topology returns the map in the form that topology files are written from.
func (m *Map) Topology() *topology.Fabric {
	result, copies := &topology.Fabric{}, make(map[*Node]*topology.Node, len(m.Nodes))
	for _, n := range m.Nodes {
		c := result.Add(n.Type, n.GUID, mad.PortNum(len(n.Ports)-1))
		c.SystemGUID, c.VendorID, c.DeviceID = n.SystemGUID, n.VendorID, n.DeviceID
		c.EnhancedPort0, c.Description, copies[n] = n.EnhancedPort0, n.Description, c
	}
	for i, n := range m.Nodes {
		for number := range n.Ports {
			p, c := &n.Ports[number], &result.Nodes[i].Ports[number]
			c.GUID, c.LID, c.LMC = p.GUID, p.LID, p.LMC
			if p.Peer != nil {
				c.Peer, c.Rate = &copies[p.Peer.Node].Ports[p.Peer.Number], p.Rate
			}
		}
	}
	result.Origin = &copies[m.Origin.Node].Ports[m.Origin.Number]
	return result
}
