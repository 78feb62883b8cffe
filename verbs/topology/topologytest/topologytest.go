// Package topologytest makes random fabrics, and compares fabrics, for tests.
package topologytest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"madfs/verbs/mad"
	"madfs/verbs/topology"
)

var (
	widths = []mad.Width{1, 2, 4, 8, 12}
	speeds = []mad.Speed{
		mad.SpeedSDR, mad.SpeedDDR, mad.SpeedQDR, mad.SpeedFDR10, mad.SpeedFDR,
		mad.SpeedEDR, mad.SpeedHDR, mad.SpeedNDR, mad.SpeedXDR,
	}
	// Each of these survives ibnetdiscover's format; those without %d repeat.
	descriptions = []string{
		"node%d mlx5_0", "MF0;sw-%d:MQM8700/U1", " edges %d ", "rack=%d #2", "lid 9 lmc 1 4xSDR [%d]",
		"$(x) `y` \\ '%d' <a&b>", "Mellanox Technologies Aggregation Node", "",
	}
)

// Random returns a small fabric that depends only on seed. Between them, such
// fabrics have loopback and parallel cables, dual-port hosts, routers, free ports,
// LMCs above 0, every rate, awkward and repeated descriptions, a switch as the
// origin, and hosts that are alone or back to back.
//
// A directed route leads from the origin to every node. Each switch and each cabled
// port has a GUID and a LID, as has the origin.
func Random(seed uint64) *topology.Fabric {
	b := builder{Rand: rand.New(rand.NewPCG(seed, 0)), fabric: &topology.Fabric{}, nextLID: 1}
	if b.IntN(12) == 0 {
		b.fabric.Origin = &b.node(mad.NodeCA, 1).Ports[1]
		b.address(b.fabric.Origin)
		if b.IntN(3) > 0 {
			b.cable(b.fabric.Origin, &b.node(mad.NodeCA, 1).Ports[1])
		}
		return b.fabric
	}

	for range 1 + b.IntN(7) {
		node := b.node(mad.NodeSwitch, 4+b.IntN(37))
		node.EnhancedPort0 = b.IntN(2) == 0
		b.address(&node.Ports[0])
		uplink := 1 + b.IntN(len(node.Ports)-1)
		if len(b.free) > 0 {
			b.cable(&node.Ports[uplink], b.takeFree())
		}
		for i := 1; i < len(node.Ports); i++ {
			if node.Ports[i].Peer == nil {
				b.free = append(b.free, &node.Ports[i])
			}
		}
	}
	origins := []*topology.Port{&b.fabric.Nodes[0].Ports[0]}
	for n := 1 + b.IntN(12); n > 0 && len(b.free) >= 2; n-- {
		kind := mad.NodeCA
		if len(origins) > 1 && b.IntN(8) == 0 {
			kind = mad.NodeRouter
		}
		ports := b.node(kind, 1+b.IntN(2)).Endpoints()
		for _, i := range b.Perm(len(ports))[:1+b.IntN(len(ports))] {
			b.cable(&ports[i], b.takeFree())
			if kind == mad.NodeCA {
				origins = append(origins, &ports[i])
			}
		}
	}
	for n := b.IntN(10); n > 0 && len(b.free) >= 2; n-- {
		b.cable(b.takeFree(), b.takeFree())
	}
	b.fabric.Origin = origins[b.IntN(len(origins))]
	return b.fabric
}

type builder struct {
	*rand.Rand
	fabric  *topology.Fabric
	free    []*topology.Port // of switches
	nextLID mad.LID
}

func (b *builder) node(kind mad.NodeType, ports int) *topology.Node {
	serial := len(b.fabric.Nodes) + 1
	guid := mad.GUID(b.Uint64()>>b.IntN(40)<<16) | mad.GUID(serial)<<4
	node := b.fabric.Add(kind, guid, mad.PortNum(ports))
	node.SystemGUID, node.VendorID, node.DeviceID = guid+mad.GUID(b.IntN(2))*3, 0x2c9, 0x101b
	if node.IsSwitch() {
		node.DeviceID = 0xd2f0
	}
	node.Description = descriptions[b.IntN(len(descriptions))]
	if slices.Contains([]byte(node.Description), '%') {
		node.Description = fmt.Sprintf(node.Description, serial)
	}
	return node
}

func (b *builder) takeFree() *topology.Port {
	i := b.IntN(len(b.free))
	port := b.free[i]
	b.free = slices.Delete(b.free, i, i+1)
	return port
}

func (b *builder) cable(one, other *topology.Port) {
	topology.Connect(one, other, mad.Rate{Width: widths[b.IntN(len(widths))], Speed: speeds[b.IntN(len(speeds))]})
	b.address(one.Endpoint())
	b.address(other.Endpoint())
}

func (b *builder) address(port *topology.Port) {
	if port.LID != 0 {
		return
	}
	if b.IntN(5) == 0 && (port.Node.EnhancedPort0 || !port.Node.IsSwitch()) {
		port.LMC = uint8(1 + b.IntN(3))
	}
	span := mad.LID(1) << port.LMC
	port.GUID = port.Node.GUID + mad.GUID(port.Number)
	port.LID = (b.nextLID + mad.LID(b.IntN(20)) + span - 1) &^ (span - 1)
	b.nextLID = port.LID + span
}

// Facts lists, in sorted lines, all that a topology file says of the fabric's nodes
// and cables. Two fabrics are the same if their facts are equal.
func Facts(fabric *topology.Fabric) []string {
	var facts []string
	for _, node := range fabric.Nodes {
		facts = append(facts, fmt.Sprintf("%s %s ports=%d system=%s vendor=%#x device=%#x enhanced=%t %q", node.GUID, node.Type,
			len(node.Ports)-1, node.SystemGUID, node.VendorID, node.DeviceID, node.EnhancedPort0, node.Description))
		for i, port := range node.Ports {
			if port.Peer != nil {
				facts = append(facts, fmt.Sprintf("%s[%d] to %s[%d] %v", node.GUID, i, port.Peer.Node.GUID, port.Peer.Number, port.Rate))
			}
			if node.IsSwitch() && i == 0 || !node.IsSwitch() && port.Peer != nil {
				facts = append(facts, fmt.Sprintf("%s[%d] guid=%s lid=%d lmc=%d", node.GUID, i, port.GUID, port.LID, port.LMC))
			}
		}
	}
	slices.Sort(facts)
	return facts
}
