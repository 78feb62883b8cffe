package sim

import (
	"cmp"
	"slices"

	"madfs/verbs/mad"
	"madfs/verbs/topology"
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

// withValues returns a payload of the attribute with the named fields set.
func withValues(a *mad.Attribute, values map[string]uint64) []byte {
	payload := make([]byte, a.Size)
	for name, value := range values {
		a.MustField(name).Set(payload, value)
	}
	return payload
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

// Bits of PortInfo's CapabilityMask.
const (
	capIsSM        = 1 << 1
	capTraps       = 1 << 3
	capSLMapping   = 1 << 6
	capLedInfo     = 1 << 9
	capSystemImage = 1 << 11
	capReregister  = 1 << 25
)

const mellanoxVendor = 0x2c9

var (
	newNodeInfo   = withValues(mad.NodeInfo, map[string]uint64{"BaseVersion": 1, "ClassVersion": 1, "PartitionCap": hostPKeys})
	newSwitchInfo = withValues(mad.SwitchInfo, map[string]uint64{
		"LinearFDBCap": uint64(mad.MaxUnicastLID) + 1, "MulticastFDBCap": multicastLIDs, "LifeTimeValue": 18,
		"DefaultMulticastPrimaryPort": 255, "DefaultMulticastNotPrimaryPort": 255, "PartitionEnforcementCap": switchPKeys,
	})
	newPortInfo = withValues(mad.PortInfo, map[string]uint64{
		"LinkDownDefaultState": uint64(mad.PhysPolling), "NeighborMTU": mtu4096, "MTUCap": mtu4096,
		"VLCap": lanes0to7, "OperationalVLs": lanes0to7, "VLArbitrationHighCap": 8, "VLArbitrationLowCap": 8,
		"VLStallCount": 7, "HOQLife": 18, "LocalPhyErrors": 8, "OverrunErrors": 8,
	})
	newEndpointInfo = withValues(mad.PortInfo, map[string]uint64{
		"GIDPrefix": mad.DefaultSubnetPrefix, "GUIDCap": guidsPerPort, "SubnetTimeOut": 18, "RespTimeValue": 16,
		"CapabilityMask": capTraps | capSLMapping | capLedInfo | capSystemImage | capReregister,
	})
	defaultPKeys = []mad.PKey{mad.DefaultPKey}
)

// build makes the nodes and lays the cables, with every link up.
func (f *Fabric) build(topo *topology.Fabric, lids map[*topology.Port]mad.LID) map[*topology.Node]*node {
	built := make(map[*topology.Node]*node, len(topo.Nodes))
	for _, from := range topo.Nodes {
		n := newNode(from)
		built[from], f.nodes = n, append(f.nodes, n)
		if n.isSwitch {
			n.index, f.switches = len(f.switches), append(f.switches, n)
		}
		f.indexDescription(n)
		f.indexGUID(from.GUID, n)
		for i := range from.Endpoints() {
			f.indexGUID(from.Endpoints()[i].GUID, n)
		}
	}
	for _, from := range topo.Nodes {
		n := built[from]
		for i := range from.Endpoints() {
			source, p := &from.Endpoints()[i], &n.endpoints()[i]
			if p.guid = source.GUID; p.guid == 0 {
				p.guid = f.inventGUID(p)
			}
			p.makeEndpoint(lids[source], source.LMC)
		}
		var best mad.Rate
		for i, source := range from.Ports {
			if p := &n.ports[i]; source.Peer != nil {
				p.peer, p.cable = &built[source.Peer.Node].ports[source.Peer.Number], knownRate(source.Rate)
				best = mad.Rate{Width: max(best.Width, p.cable.Width), Speed: max(best.Speed, p.cable.Speed)}
				n.hasMellanox = n.hasMellanox || p.cable.Speed == mad.SpeedFDR10
			}
		}
		for i := range n.ports {
			n.ports[i].powerOn(knownRate(best))
		}
	}
	return built
}

// knownRate takes 4xSDR for what a topology leaves out, as ibsim does.
func knownRate(rate mad.Rate) mad.Rate {
	return mad.Rate{Width: cmp.Or(rate.Width, 4), Speed: cmp.Or(rate.Speed, mad.SpeedSDR)}
}

func newNode(from *topology.Node) *node {
	n := &node{ports: make([]port, len(from.Ports)), isSwitch: from.IsSwitch()}
	info := n.info[:]
	copy(info, newNodeInfo)
	niNodeType.Set(info, uint64(from.Type))
	niNumPorts.Set(info, uint64(len(from.Ports)-1))
	niNodeGUID.Set(info, uint64(from.GUID))
	niSystemGUID.Set(info, uint64(cmp.Or(from.SystemGUID, from.GUID)))
	niVendorID.Set(info, uint64(from.VendorID))
	niDeviceID.Set(info, uint64(from.DeviceID))
	n.hasMellanox = from.VendorID == mellanoxVendor || mad.HasMellanoxPortInfo(info)
	n.describe(from.Description)
	if n.isSwitch {
		niPartitionCap.Set(info, switchPKeys)
		copy(n.switchInfo[:], newSwitchInfo)
		if from.EnhancedPort0 {
			siEnhancedPort0.Set(n.switchInfo[:], 1)
		}
	}
	for i := range n.ports {
		p := &n.ports[i]
		p.node, p.number, p.pkeys = n, mad.PortNum(i), defaultPKeys
		copy(p.info[:], newPortInfo)
	}
	return n
}

func (p *port) makeEndpoint(lid mad.LID, lmc uint8) {
	for i, bits := range newEndpointInfo {
		p.info[i] |= bits
	}
	p.lid, p.lmc = lid, lmc
	piLID.Set(p.info[:], uint64(lid))
	piLMC.Set(p.info[:], uint64(lmc))
}

func (f *Fabric) indexGUID(guid mad.GUID, n *node) {
	if guid != 0 && !slices.Contains(f.byGUID[guid], n) {
		f.byGUID[guid] = append(f.byGUID[guid], n)
	}
}

// inventGUID covers ports without a cable, which topology files do not list.
func (f *Fabric) inventGUID(p *port) mad.GUID {
	guid := p.node.guid() + mad.GUID(p.number)
	for p.number != 0 && f.byGUID[guid] != nil {
		guid += 1 << 24
	}
	f.indexGUID(guid, p.node)
	return guid
}

func (f *Fabric) indexDescription(n *node) {
	text := n.text()
	f.byDescription[text] = append(f.byDescription[text], n)
}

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
