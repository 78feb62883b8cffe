package sim

import (
	"slices"

	"madfs/verbs/mad"
)

// block is the payload of one SMP.
type block [64]byte

type node struct {
	ports       []port // by number; 0 is unused unless the node is a switch
	isSwitch    bool
	hasMellanox bool
	forwarding  []byte  // a switch's way out for each LID, in whole blocks
	forwardTop  mad.LID // SwitchInfo's LinearFDBTop
	index       int     // in Fabric.switches
	faults      faults
	device      *device // nil unless attached

	info, description, switchInfo block
}

type port struct {
	node   *node
	peer   *port // the cable's other end, whether or not the link is up
	number mad.PortNum
	up     bool

	disabled bool     // by a Set
	unlinked bool     // by simctl, at this end
	cable    mad.Rate // the most that the link can do

	counters counters

	// These count on an endpoint only: port 0 of a switch, or any other node's port.
	lid       mad.LID
	lmc       uint8
	reachable bool // from the subnet manager
	guid      mad.GUID
	attached  *devicePort
	lease     keyLease

	pkeys    []mad.PKey // less trailing zeros; replaced, never changed
	info     block
	mellanox [16]byte
}

func (n *node) endpoints() []port {
	if n.isSwitch {
		return n.ports[:1]
	}
	return n.ports[1:]
}

// firstEndpoint returns the port that stands for the node, preferring one with a cable.
func (n *node) firstEndpoint() *port {
	ports := n.endpoints()
	return &ports[max(0, slices.IndexFunc(ports, func(p port) bool { return p.peer != nil }))]
}

func (n *node) guid() mad.GUID { return mad.GUID(niNodeGUID.Get(n.info[:])) }

func (n *node) text() string { return string(ndText.Text(n.description[:])) }

func (n *node) describe(text string) {
	n.description = block{}
	copy(ndText.Bytes(n.description[:]), text)
}

func (n *node) unplugged() bool { return n.device != nil && n.device.unplugged }

// endpoint returns the port that holds p's addresses and keys.
func (p *port) endpoint() *port {
	if p.node.isSwitch {
		return &p.node.ports[0]
	}
	return p
}

func (p *port) hasLID(lid mad.LID) bool { return p.lid != 0 && lid >= p.lid && lid-p.lid < 1<<p.lmc }

func (p *port) gid() mad.GID { return mad.MakeGID(piGIDPrefix.Get(p.info[:]), p.guid) }

// increment adds one to a count in PortInfo, which stops at its maximum.
func (p *port) increment(count *mad.Field) {
	count.Set(p.info[:], min(count.Get(p.info[:])+1, 1<<count.Bits-1))
}

// The sizes of every node's tables.
const (
	hostPKeys     = 128
	switchPKeys   = 32
	guidsPerPort  = 8
	multicastLIDs = 1024
	firstMLID     = mad.MaxUnicastLID + 1
	mtu4096       = 5
	lanes0to7     = 4
)

// portWithGID returns the endpoint that has the GID, or nil.
func (f *Fabric) portWithGID(gid mad.GID) *port {
	for _, n := range f.byGUID[gid.GUID()] {
		for i := range n.endpoints() {
			if p := &n.endpoints()[i]; p.gid() == gid {
				return p
			}
		}
	}
	return nil
}
