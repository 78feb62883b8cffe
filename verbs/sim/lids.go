package sim

import (
	"fmt"

	"madfs/verbs/mad"
	"madfs/verbs/topology"
)

// maxSwitches bounds the forwarding tables, and the time it takes to fill them.
const maxSwitches = 8192

// assignLIDs returns the LID of each switch and each cabled port: the topology's own,
// or else the lowest that is free.
func assignLIDs(topo *topology.Fabric) (map[*topology.Port]mad.LID, error) {
	plan := lidPlan{owners: make([]*topology.Port, int(mad.MaxUnicastLID)+1), lids: map[*topology.Port]mad.LID{}}
	var unassigned []*topology.Port
	switches := 0
	for _, n := range topo.Nodes {
		if n.IsSwitch() {
			if switches++; switches > maxSwitches {
				return nil, fmt.Errorf("the topology has more switches than the simulator's limit of %d", maxSwitches)
			}
		}
		for i := range n.Endpoints() {
			switch p := &n.Endpoints()[i]; {
			case p.LMC > mad.MaxLMC:
				return nil, fmt.Errorf("%s has LMC %d, but the most is %d", locate(p), p.LMC, mad.MaxLMC)
			case p.LID != 0:
				if err := plan.claim(p, p.LID); err != nil {
					return nil, err
				}
			case n.IsSwitch() || p.Peer != nil:
				unassigned = append(unassigned, p)
			}
		}
	}
	var tried [mad.MaxLMC + 1]int // for each LMC, the last LID that may be taken
	for _, p := range unassigned {
		for plan.lids[p] == 0 {
			if tried[p.LMC] += 1 << p.LMC; tried[p.LMC] > int(mad.MaxUnicastLID) {
				return nil, fmt.Errorf("no LID is left for %s: a subnet has %d", locate(p), mad.MaxUnicastLID)
			}
			if lid := mad.LID(tried[p.LMC]); plan.owner(lid, p.LMC) == nil {
				plan.take(p, lid)
			}
		}
	}
	return plan.lids, nil
}

type lidPlan struct {
	owners []*topology.Port // by LID
	lids   map[*topology.Port]mad.LID
}

func (l lidPlan) claim(p *topology.Port, lid mad.LID) error {
	if !validLID(lid, p.LMC) {
		return fmt.Errorf("%s has LID %d, but with LMC %d it must be a multiple of %d up to %d", locate(p), lid, p.LMC, 1<<p.LMC, mad.MaxUnicastLID)
	}
	if other := l.owner(lid, p.LMC); other != nil {
		return fmt.Errorf("%s has LID %d with LMC %d, which clashes with LID %d of %s; write lid 0 to have one assigned",
			locate(p), lid, p.LMC, other.LID, locate(other))
	}
	l.take(p, lid)
	return nil
}

func (l lidPlan) owner(lid mad.LID, lmc uint8) *topology.Port {
	for _, p := range l.owners[lid : lid+1<<lmc] {
		if p != nil {
			return p
		}
	}
	return nil
}

func (l lidPlan) take(p *topology.Port, lid mad.LID) {
	l.lids[p] = lid
	for i := range mad.LID(1) << p.LMC {
		l.owners[lid+i] = p
	}
}

func validLID(lid mad.LID, lmc uint8) bool { return lid.IsUnicast() && lid%(1<<lmc) == 0 }

func locate(p *topology.Port) string {
	if p.Node.Line == 0 {
		return "port " + p.String()
	}
	return fmt.Sprintf("port %s (line %d)", p, p.Node.Line)
}

// indexLIDs rebuilds byLID. If a Set has given two ports one LID, the first keeps it.
func (f *Fabric) indexLIDs() {
	f.byLID = f.byLID[:0]
	for _, n := range f.nodes {
		for i := range n.endpoints() {
			p := &n.endpoints()[i]
			for lid := p.lid; p.hasLID(lid); lid++ {
				for len(f.byLID) <= int(lid) {
					f.byLID = append(f.byLID, nil)
				}
				if f.byLID[lid] == nil {
					f.byLID[lid] = p
				}
			}
		}
	}
}

// portWithLID returns the endpoint that has the LID, or nil.
func (f *Fabric) portWithLID(lid mad.LID) *port {
	if int(lid) >= len(f.byLID) {
		return nil
	}
	return f.byLID[lid]
}
