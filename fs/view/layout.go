package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"madfs/madstack/fabric"
	"madfs/verbs/mad"
)

// Past these, one box for each node makes a picture that nobody can read.
const (
	maxHostsDrawn    = 32
	maxSwitchesDrawn = 48
)

// aggregationNode is the device ID of the adapter inside a Mellanox switch.
const aggregationNode = 0xcf09

// layout sorts a fabric's nodes into the boxes of map.dot.
type layout struct {
	folded  bool // hosts are counted in their switch, unless something is wrong with them
	grouped bool // a pod's leaves share a box, as do its spines, and each tier above
	boxes   []*box
	boxOf   map[*fabric.Node]*box
	byKey   map[boxKey]*box
}

type box struct {
	id      int
	tier    int // 0 for hosts, 1 for their switches, and so on up
	members []*fabric.Node
}

// boxKey is what the members of a box have in common.
type boxKey struct {
	tier int
	node *fabric.Node
	text string
}

func isHost(n *fabric.Node) bool { return !n.IsSwitch() && n.DeviceID != aggregationNode }

func hostsOn(n *fabric.Node) int {
	return countPorts(n, func(p *fabric.Port) bool { return p.Peer != nil && isHost(p.Peer.Node) })
}

// isBad reports whether a cable is degraded or not active.
func isBad(p *fabric.Port) bool {
	inactive := func(p *fabric.Port) bool { return p.Read && p.State != mad.PortActive }
	return p.Peer != nil && (p.Degraded() || inactive(p) || inactive(p.Peer))
}

// neighbours returns the switches that are cabled to n, once for each cable.
func neighbours(n *fabric.Node) (switches []*fabric.Node) {
	for i := range n.Ports {
		if peer := n.Ports[i].Peer; peer != nil && peer.Node.IsSwitch() {
			switches = append(switches, peer.Node)
		}
	}
	return switches
}

func newLayout(survey *fabric.Survey, troubled map[mad.GUID]bool) *layout {
	nodes := slices.SortedStableFunc(slices.Values(survey.Nodes), func(a, b *fabric.Node) int { return cmp.Compare(a.Name, b.Name) })
	switches := slices.DeleteFunc(slices.Clone(nodes), func(n *fabric.Node) bool { return !n.IsSwitch() })
	l := &layout{
		folded: len(nodes)-len(switches) > maxHostsDrawn || len(switches) > maxSwitchesDrawn, grouped: len(switches) > maxSwitchesDrawn,
		boxOf: map[*fabric.Node]*box{}, byKey: map[boxKey]*box{},
	}
	tiers := tiersOf(switches)
	slices.SortStableFunc(switches, func(a, b *fabric.Node) int { return tiers[a] - tiers[b] })
	pods := podsOf(switches, tiers)
	for _, node := range switches {
		switch tier := tiers[node]; {
		case !l.grouped:
			l.put(node, boxKey{tier: tier, node: node})
		case tier == 1:
			l.put(node, boxKey{tier: tier, node: pods[node]})
		case tier == 2:
			l.put(node, boxKey{tier: tier, text: l.boxesAround(node, func(n *fabric.Node) bool { return tiers[n] == 1 })})
		default:
			l.put(node, boxKey{tier: tier})
		}
	}
	for _, node := range nodes {
		switch noteworthy := troubled[node.GUID] || countPorts(node, isBad) > 0; {
		case node.IsSwitch():
		case !l.folded && (isHost(node) || noteworthy):
			l.put(node, boxKey{node: node})
		case noteworthy:
			l.put(node, boxKey{text: l.boxesAround(node, (*fabric.Node).IsSwitch)})
		}
	}
	return l
}

func (l *layout) put(node *fabric.Node, key boxKey) {
	b := l.byKey[key]
	if b == nil {
		b = &box{id: len(l.boxes), tier: key.tier}
		l.byKey[key], l.boxes = b, append(l.boxes, b)
	}
	b.members, l.boxOf[node] = append(b.members, node), b
}

// boxesAround names the set of boxes that hold the chosen among a node's neighbours.
func (l *layout) boxesAround(node *fabric.Node, chosen func(*fabric.Node) bool) string {
	ids := map[int]bool{}
	for _, neighbour := range neighbours(node) {
		if chosen(neighbour) {
			ids[l.boxOf[neighbour].id] = true
		}
	}
	return fmt.Sprint(slices.Sorted(maps.Keys(ids)))
}

// tiersOf puts switches with hosts in tier 1, and the others by their distance from
// those. A switch with far fewer hosts than a neighbour is a spine with a server on it.
func tiersOf(switches []*fabric.Node) map[*fabric.Node]int {
	const farFewer = 4
	hosts, tiers := map[*fabric.Node]int{}, map[*fabric.Node]int{}
	for _, node := range switches {
		hosts[node] = hostsOn(node)
	}
	var queue []*fabric.Node
	spread := func(from func(*fabric.Node) bool) {
		for _, node := range switches {
			if tiers[node] == 0 && from(node) {
				tiers[node], queue = 1, append(queue, node)
			}
		}
		for ; len(queue) > 0; queue = queue[1:] {
			for _, next := range neighbours(queue[0]) {
				if tiers[next] == 0 {
					tiers[next], queue = tiers[queue[0]]+1, append(queue, next)
				}
			}
		}
	}
	spread(func(node *fabric.Node) bool {
		return hosts[node] > 0 && !slices.ContainsFunc(neighbours(node), func(n *fabric.Node) bool { return hosts[n] >= farFewer*hosts[node] })
	})
	spread(func(*fabric.Node) bool { return true }) // a fabric with no hosts
	return tiers
}

// podsOf gives each leaf the first leaf that it can reach without rising above tier 2.
func podsOf(switches []*fabric.Node, tiers map[*fabric.Node]int) map[*fabric.Node]*fabric.Node {
	pods := map[*fabric.Node]*fabric.Node{}
	for _, first := range switches {
		if tiers[first] != 1 || pods[first] != nil {
			continue
		}
		pods[first] = first
		for queue := []*fabric.Node{first}; len(queue) > 0; queue = queue[1:] {
			for _, next := range neighbours(queue[0]) {
				if tiers[next] <= 2 && pods[next] == nil {
					pods[next], queue = first, append(queue, next)
				}
			}
		}
	}
	return pods
}
