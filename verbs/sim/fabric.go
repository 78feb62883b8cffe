// Package sim is a whole InfiniBand subnet in memory, as a [verbs.Provider].
//
// [New] builds a [Fabric] from a topology, with LIDs and routes in place, and
// attaches some of its nodes as the devices sim0, sim1 and so on. Their ports have
// real queue pairs. [Fabric.Control] injects faults.
//
// Nothing runs in the background. One lock guards everything, and a posted MAD
// makes its whole journey before PostSend returns:
//
//	send.go       checks it as the kernel does, and copies it into a packet
//	wire.go       carries it link by link
//	faults.go     may drop, delay, copy or turn it away on arrival
//	deliver.go    decides who at the far end gets it
//	sma.go        answers an SMP, with portinfo.go and tables.go
//	counters.go   answers for performance management
//	sa.go         answers for the SA, with records.go, paths.go, multicast.go and services.go
//	queuepair.go  queues it for Poll, if it is for an attached port
//
// An agent turns a request into its response in place, and that travels back. Only
// delayed packets wait, all on one timer. A change to links or LIDs is followed by
// settle, which does the subnet manager's part at once.
//
// The nodes and ports of model.go keep their attributes in wire form, read and written
// through the table in package mad. To answer one more attribute, add a case to
// serveSMP or serveQuery.
package sim

import (
	"errors"
	"math/rand/v2"
	"sync"

	"madfs/verbs"
	"madfs/verbs/mad"
	"madfs/verbs/topology"
)

// Config says how to set up a [Fabric].
type Config struct {
	// Attach lists the nodes that appear as devices, each by its quoted name in the
	// topology file or by a description that no other node has. The default is the
	// node that the file was taken from (else its first host), and another host.
	Attach []string
}

// Fabric is a simulated subnet. Its methods are safe for concurrent use.
type Fabric struct {
	// Fixed by New.
	nodes    []*node
	switches []*node
	devices  []*device
	byGUID   map[mad.GUID][]*node // by node GUID and by port GUID
	sm       *port                // where the subnet manager and administrator run

	mu sync.Mutex // guards the rest, and all nodes and ports

	byLID         []*port
	byDescription map[string][]*node
	blocks        map[blockKey]*block // the blocks of tables that have been set
	admin         administrator

	// What settle has yet to do.
	unsettled, reroute bool
	trapping           []*node

	everywhere interference // as last set for all nodes
	losses     *rand.Rand
	delayed    delayLine
	spare      []*packet
	closed     bool
}

var _ verbs.Provider = (*Fabric)(nil)

// New builds a fabric, and keeps no reference to topo. Ports without a LID get
// one; LIDs that contradict each other are an error.
func New(topo *topology.Fabric, config Config) (*Fabric, error) {
	if topo == nil || len(topo.Nodes) == 0 {
		return nil, errors.New("the topology has no nodes")
	}
	attached, err := chooseAttached(topo, config.Attach)
	if err != nil {
		return nil, err
	}
	lids, err := assignLIDs(topo)
	if err != nil {
		return nil, err
	}
	f := &Fabric{
		byGUID: map[mad.GUID][]*node{}, byDescription: map[string][]*node{}, blocks: map[blockKey]*block{},
		admin: newAdministrator(),
	}
	f.seed(1)
	built := f.build(topo, lids)
	for _, n := range attached {
		f.attach(built[n])
	}
	first := f.devices[0].node.firstEndpoint()
	if origin := topo.Origin; origin != nil && origin.Node == attached[0] {
		first = built[origin.Node].ports[origin.Number].endpoint()
	}
	f.placeSM(first)
	f.unsettled, f.reroute = true, true
	f.settle()
	return f, nil
}

// Ports returns every port of every device, unplugged or not.
func (f *Fabric) Ports() []verbs.Port {
	var ports []verbs.Port
	for _, d := range f.devices {
		for _, p := range d.ports {
			ports = append(ports, p)
		}
	}
	return ports
}

// Close closes every port and discards delayed packets.
func (f *Fabric) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.delayed.discard()
	for _, d := range f.devices {
		for _, p := range d.ports {
			p.close()
		}
	}
	return nil
}

// settle does what follows from a change: the subnet manager reroutes, devices learn
// their new state, and switches report links that came or went.
func (f *Fabric) settle() {
	if !f.unsettled {
		return
	}
	if f.reroute {
		f.indexLIDs()
		f.markReachable(f.sm)
		f.route()
	}
	for _, d := range f.devices {
		for _, p := range d.ports {
			p.refreshInfo()
		}
	}
	trapping := f.trapping
	f.unsettled, f.reroute, f.trapping = false, false, nil
	for _, n := range trapping {
		f.sendLinkTrap(n)
	}
}
