package query

import "github.com/gammazero/deque"

// maxAsking is how many child requests a session has before further requests that
// would need one wait. It is far above what the windows let onto the wire.
const maxAsking = 4096

// backlog keeps a long batch small: a request with a child costs three times the
// memory of one without.
type backlog struct {
	asking  int
	waiting deque.Deque[*operation]
}

func (s *Session) start(o *operation) {
	if b := &s.backlog; (b.asking >= maxAsking || b.waiting.Len() > 0) && o.willAsk() {
		b.waiting.PushBack(o)
	} else {
		o.resolve()
	}
}

// willAsk reports whether o is likely to begin with a child request.
func (o *operation) willAsk() bool {
	switch o.target.kind {
	case ByDefault:
		return false
	case ByLID:
		return o.lacksPort()
	case ByRoute:
		return !o.addressed && !o.send.MAD.Class().IsSMP() || o.isOrdered()
	default:
		return !o.addressed
	}
}

func (s *Session) childEnded() {
	if s.backlog.asking--; s.backlog.waiting.Len() > 0 {
		s.port.runnable.PushBack(s.resume)
	}
}

func (s *Session) resume() {
	for b := &s.backlog; b.waiting.Len() > 0 && b.asking < maxAsking; {
		if o := b.waiting.PopFront(); !o.isFinished() {
			o.resolve()
		}
	}
}
