package query

import (
	"slices"

	"madfs/verbs/mad"
)

// Pending describes an outstanding request.
type Pending struct {
	ID      string
	Attr    *mad.Attribute
	AttrID  mad.AttrID
	Target  Target
	State   State
	Attempt int // the copy now on its way, from 1; 0 if none is
}

// State is what an outstanding request is waiting for.
type State string

// The states of an outstanding request.
const (
	StateQueued    State = "queued"    // room in a window
	StateSent      State = "sent"      // its response
	StateResolving State = "resolving" // its target's address, port or key
	StateOrdered   State = "ordered"   // earlier Sets to its node
	StateReading   State = "reading"   // the reads around a Set, or after a response
	StateBusy      State = "busy"      // the end of a back-off
)

var stageStates = [...]State{
	stageResolving: StateResolving, stageOrdered: StateOrdered, stageReading: StateReading,
	stageSending: StateQueued, stageBackingOff: StateBusy, stageAnnotating: StateReading,
}

// Pending lists the outstanding requests, oldest first. A long list is made a piece
// at a time so as not to stall the port, and lacks those that end meanwhile.
func (s *Session) Pending() []Pending {
	var outstanding []*operation
	s.port.mu.Lock()
	for o := s.first; o != nil; o = o.later {
		outstanding = append(outstanding, o)
	}
	s.port.mu.Unlock()

	const pieceSize = 1024
	list := make([]Pending, 0, len(outstanding))
	for piece := range slices.Chunk(outstanding, pieceSize) {
		s.port.mu.Lock()
		for _, o := range piece {
			if !o.cancelled && !o.isFinished() {
				list = append(list, o.pending())
			}
		}
		s.port.mu.Unlock()
	}
	return list
}

func (o *operation) pending() Pending {
	active := o
	for active.child() != nil {
		active = active.child()
	}
	attempt := o.session.agent.Attempt(&active.send)
	state := stageStates[o.stage]
	if o.stage == stageSending && attempt > 0 {
		state = StateSent
	}
	return Pending{o.id, o.attr, o.send.MAD.Attr(), o.target, state, attempt}
}
