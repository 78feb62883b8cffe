package sim

import (
	"slices"

	"madfs/verbs/mad"
)

const noRoute = 255

// markReachable marks the endpoints that a directed route from start can reach.
func (f *Fabric) markReachable(start *port) {
	for _, n := range f.nodes {
		for i := range n.endpoints() {
			n.endpoints()[i].reachable = false
		}
	}
	start.reachable = true
	for queue := []*port{start}; len(queue) > 0; queue = queue[1:] {
		ways := queue[0].node.ports
		if at := queue[0]; !at.node.isSwitch {
			ways = ways[at.number : at.number+1]
		}
		for i := range ways {
			if way := &ways[i]; way.up && way.peer != nil && !way.peer.endpoint().reachable {
				way.peer.endpoint().reachable = true
				queue = append(queue, way.peer.endpoint())
			}
		}
	}
}

// trunk is one direction of a working link between two switches.
type trunk struct {
	to   int32 // index of the far switch
	load int32 // how many hosts' LIDs are routed over it
	port mad.PortNum
}

// route fills every forwarding table with shortest paths. Where several ports are
// equally short, hosts' LIDs are dealt out among them, the least loaded first.
func (f *Fabric) route() {
	trunks := make([][]trunk, len(f.switches))
	top := mad.LID(max(len(f.byLID), 1) - 1)
	empty := slices.Repeat([]byte{noRoute}, (int(top)/len(block{})+1)*len(block{}))
	for s, n := range f.switches {
		n.forwarding, n.forwardTop = append(n.forwarding[:0], empty...), top
		siLinearTop.Set(n.switchInfo[:], uint64(top))
		for i := range n.ports {
			if p := &n.ports[i]; p.up && p.peer != nil && p.peer.node.isSwitch {
				trunks[s] = append(trunks[s], trunk{to: int32(p.peer.node.index), port: p.number})
			}
		}
	}

	distance := make([]int32, len(f.switches))
	var order []int32
	var nearer []*trunk
	for target, last := range f.switches {
		own, hosts := f.routeLastHop(last)
		for s := range distance {
			distance[s] = -1
		}
		distance[target], order = 0, append(order[:0], int32(target))
		for i := 0; i < len(order); i++ {
			s := order[i]
			nearer = nearer[:0]
			for j := range trunks[s] {
				switch t := &trunks[s][j]; {
				case distance[t.to] < 0:
					distance[t.to], order = distance[s]+1, append(order, t.to)
				case distance[t.to] < distance[s]:
					nearer = append(nearer, t)
				}
			}
			if len(nearer) > 0 {
				deal(f.switches[s].forwarding, nearer, own, hosts)
			}
		}
	}
}

// routeLastHop routes a switch's own LIDs and those of its hosts, and returns both.
func (f *Fabric) routeLastHop(n *node) (own, hosts []mad.LID) {
	for i := range n.ports {
		owner, lids := n.ports[i].peer, &hosts
		if i == 0 {
			owner, lids = &n.ports[0], &own
		} else if !n.ports[i].up || owner.node.isSwitch {
			continue
		}
		for lid := owner.lid; owner.hasLID(lid); lid++ {
			if f.byLID[lid] == owner {
				n.forwarding[lid], *lids = byte(i), append(*lids, lid)
			}
		}
	}
	return own, hosts
}

// deal routes hosts' LIDs over the ways in turn, from the least loaded. A switch's own
// LIDs carry no data, and add no load.
func deal(forwarding []byte, ways []*trunk, own, hosts []mad.LID) {
	next := 0
	for i, way := range ways {
		if way.load < ways[next].load {
			next = i
		}
	}
	for _, lid := range own {
		forwarding[lid] = byte(ways[next].port)
	}
	for _, lid := range hosts {
		forwarding[lid] = byte(ways[next].port)
		ways[next].load++
		if next++; next == len(ways) {
			next = 0
		}
	}
}

// wayOut returns the port by which a switch forwards to lid, or nil if it has none.
func (n *node) wayOut(lid mad.LID) *port {
	if lid > n.forwardTop || int(lid) >= len(n.forwarding) || int(n.forwarding[lid]) >= len(n.ports) {
		return nil
	}
	return &n.ports[n.forwarding[lid]]
}
