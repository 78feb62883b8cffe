package umad

import (
	"maps"
	"time"

	"madfs/verbs"
	"madfs/verbs/mad"
)

// heldRequests follows which requests the kernel holds, only to tell its EINVAL
// for a duplicate from all its others.
type heldRequests struct {
	byKey map[requestKey]heldRequest
	// sweepAt is the size at which to drop the requests that ended with no record.
	sweepAt int
}

// requestKey is a request's class and the half of its TID that the kernel keeps.
type requestKey uint64

type heldRequest struct {
	attempts int // posted, less those whose end has been read
	stale    time.Time
}

const (
	minSweep = 1024
	// heldSlack covers a send queue that is stuck, as the kernel's clock starts
	// only when a MAD has left.
	heldSlack = time.Minute
)

func keyOf(m mad.MAD) requestKey { return requestKey(m.Class())<<32 | requestKey(uint32(m.TID())) }

// isHeld reports whether the kernel keeps s until its response or timeout. It
// keeps no SMP for the local node, which it handles within the write.
func isHeld(s *verbs.Send) bool {
	return s.Timeout > 0 && !s.MAD.IsResponse() && !s.MAD.ZeroHop()
}

// add notes sends about to be written, and marks in reposts those held already.
func (h *heldRequests) add(sends []verbs.Send, reposts []bool) {
	now := time.Now()
	if h.byKey == nil {
		h.byKey = make(map[requestKey]heldRequest)
	}
	if len(h.byKey) >= h.sweepAt {
		maps.DeleteFunc(h.byKey, func(_ requestKey, r heldRequest) bool { return now.After(r.stale) })
		h.sweepAt = max(minSweep, 2*len(h.byKey))
	}
	for i := range sends {
		s := &sends[i]
		key := keyOf(s.MAD)
		attempts := h.byKey[key].attempts
		reposts[i] = attempts > 0 && !s.MAD.IsResponse()
		if isHeld(s) {
			h.byKey[key] = heldRequest{attempts + 1, now.Add(s.Timeout).Add(heldSlack)}
		}
	}
}

// takeBack undoes add for sends that were not written after all.
func (h *heldRequests) takeBack(sends []verbs.Send) {
	for i := range sends {
		if isHeld(&sends[i]) {
			h.end(sends[i].MAD)
		}
	}
}

// end notes the response or timeout record of one attempt.
func (h *heldRequests) end(m mad.MAD) {
	key := keyOf(m)
	if r := h.byKey[key]; r.attempts > 1 {
		r.attempts--
		h.byKey[key] = r
	} else {
		delete(h.byKey, key)
	}
}
