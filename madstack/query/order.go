package query

import (
	"github.com/gammazero/deque"

	"madfs/verbs/mad"
)

// ordering runs the Sets to one node one at a time, in the order written, across
// sessions. A Get written behind its session's Sets takes its turn with them.
//
// Targets of different forms can name one node, so a node is known by its LID.
// Each request waits in unfiled until it and all before it know theirs; a target
// that is slow to resolve therefore delays later Sets, but a LID never does. Each
// port of a host has its own LID, and so its own order.
type ordering struct {
	unfiled deque.Deque[*operation]
	nodes   map[nodeAddress]*nodeQueue
}

// nodeAddress tells nodes apart: by LID, or on RoCE by GID.
type nodeAddress struct {
	lid mad.LID
	gid mad.GID
}

func addressOf(to *mad.Address) nodeAddress {
	if to.LID != 0 {
		return nodeAddress{lid: to.LID}
	}
	return nodeAddress{gid: to.GRH.GID}
}

// nodeQueue admits one Set, or any number of Gets, at a time.
type nodeQueue struct {
	waiting   deque.Deque[*operation]
	running   int
	exclusive bool
}

// turn is an operation's place in the ordering.
type turn struct {
	ordered, identified, running bool
	node                         nodeAddress
}

// sessionOrdering also holds a Set back until the session's earlier Gets to the
// same target have ended, so that "read the counters, clear them" loses no counts.
type sessionOrdering struct {
	changes int
	readers map[Target]*earlierReaders
}

type earlierReaders struct {
	count  int
	behind []*operation
}

func (o *operation) isOrdered() bool { return o.detail != nil && o.detail.turn.ordered }

func (q *ordering) enter(o *operation) {
	s := &o.session.order
	if o.isChange() {
		if s.changes++; s.changes == 1 {
			s.watchReaders(o)
		}
	}
	if s.changes > 0 && !o.raw {
		o.more().turn.ordered = true
		q.unfiled.PushBack(o)
	}
}

// watchReaders notes the requests before o that the ordering does not know of.
func (s *sessionOrdering) watchReaders(o *operation) {
	for reader := o.earlier; reader != nil && !reader.watched; reader = reader.earlier {
		if reader.isOrdered() {
			continue
		}
		if s.readers == nil {
			s.readers = map[Target]*earlierReaders{}
		}
		if s.readers[reader.target] == nil {
			s.readers[reader.target] = &earlierReaders{}
		}
		s.readers[reader.target].count++
		reader.watched = true
	}
}

// identify finds the LID by which o's node is known.
func (o *operation) identify() {
	known := func(node nodeAddress) {
		// A port answers to 2^LMC LIDs. All nodes with none share LID 0, which is safe.
		node.lid &^= 1<<o.info().LMC - 1
		o.stage, o.detail.turn.node, o.detail.turn.identified = stageOrdered, node, true
		o.session.port.order.file()
	}
	switch {
	case o.send.MAD.Class() != mad.ClassSubnDirected:
		known(addressOf(&o.send.To))
	case o.send.MAD.HopCount() == 0:
		known(nodeAddress{lid: o.info().LID})
	default:
		o.need(&Request{Attr: mad.PortInfo}, "to identify the node", func(portInfo []byte) {
			known(nodeAddress{lid: mad.LID(portInfoLID.Get(portInfo))})
		})
	}
}

func (q *ordering) file() {
	for q.unfiled.Len() > 0 {
		o := q.unfiled.Front()
		if !o.isFinished() && !o.detail.turn.identified {
			return
		}
		if q.unfiled.PopFront(); o.isFinished() {
			continue
		}
		node := o.detail.turn.node
		if q.nodes[node] == nil {
			if q.nodes == nil {
				q.nodes = map[nodeAddress]*nodeQueue{}
			}
			q.nodes[node] = &nodeQueue{}
		}
		q.nodes[node].waiting.PushBack(o)
		q.advance(node)
	}
}

func (q *ordering) advance(node nodeAddress) {
	queue := q.nodes[node]
	for queue.waiting.Len() > 0 {
		o := queue.waiting.Front()
		if !o.isFinished() && queue.running > 0 && (queue.exclusive || o.isChange()) {
			return
		}
		if queue.waiting.PopFront(); o.isFinished() {
			continue
		}
		queue.running++
		queue.exclusive, o.detail.turn.running = o.isChange(), true
		if readers := o.session.order.readers[o.target]; readers != nil && o.isChange() {
			readers.behind = append(readers.behind, o)
		} else {
			o.takeTurn()
		}
	}
	if queue.running == 0 {
		delete(q.nodes, node)
	}
}

func (o *operation) takeTurn() {
	o.session.port.runnable.PushBack(func() {
		if !o.isFinished() {
			o.stage = stageResolving
			o.confirm()
		}
	})
}

// leave lets whatever waited for o go on.
func (q *ordering) leave(o *operation) {
	s := &o.session.order
	if o.isChange() {
		s.changes--
	}
	if o.watched {
		readers := s.readers[o.target]
		if readers.count--; readers.count == 0 {
			delete(s.readers, o.target)
			for _, change := range readers.behind {
				change.takeTurn()
			}
		}
	}
	if !o.isOrdered() {
		return
	}
	turn := &o.detail.turn
	if turn.running {
		q.nodes[turn.node].running--
	}
	if turn.identified && q.nodes[turn.node] != nil {
		q.advance(turn.node)
	}
	q.file()
}
