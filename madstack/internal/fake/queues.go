package fake

import (
	"slices"

	"madfs/verbs"
	"madfs/verbs/mad"
)

// Queues is a [Device] whose sends stay on their queue until the test completes them.
type Queues struct {
	*Device
	// OnLocal, if not nil, stands for the node's own agent. Without it, all is declined.
	OnLocal func(smp mad.MAD) (verbs.LocalResult, error)

	// Guarded by the device's mu.
	qps        [2]queuePair
	recoveries uint64
}

type queuePair struct {
	state       verbs.QPState
	qkey        mad.QKey
	sends       []queuedSend
	recvs       int
	failRecover bool
}

type queuedSend struct {
	id      verbs.SendID
	flushed bool
}

// NewQueues returns a device with queue pairs and RMPP, as the simulator's are.
func NewQueues() *Queues {
	q := &Queues{Device: New(verbs.Traits{Segments: true})}
	q.queues = q
	return q
}

// ModifyQP implements [verbs.QueuePairs].
func (q *Queues) ModifyQP(number mad.QPN, state verbs.QPState, qkey mad.QKey) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	qp := &q.qps[number]
	switch recovery := qp.state == verbs.QPSendError && state == verbs.QPReadyToSend; {
	case state == verbs.QPReset:
		*qp = queuePair{}
	case q.trouble() != nil:
		return q.trouble()
	case recovery && qp.failRecover:
		qp.failRecover = false
		return ErrInjected
	case recovery:
		q.recoveries++
	case state != qp.state+1:
		panic("fake: a queue pair skipped a state")
	case state == verbs.QPInit:
		qp.qkey = qkey
	}
	qp.state = state
	return nil
}

// PostRecv implements [verbs.QueuePairs].
func (q *Queues) PostRecv(number mad.QPN, count int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	qp := &q.qps[number]
	if qp.state == verbs.QPReset || qp.recvs+count > verbs.RecvDepth {
		panic("fake: receives were posted in Reset, or past the queue's depth")
	}
	if q.trouble() == nil {
		qp.recvs += count
	}
	return q.trouble()
}

// ProcessLocal implements [verbs.QueuePairs].
func (q *Queues) ProcessLocal(smp mad.MAD) (verbs.LocalResult, error) {
	if q.OnLocal == nil {
		return verbs.LocalDeclined, nil
	}
	return q.OnLocal(smp)
}

func (q *Queues) enqueue(s *verbs.Send) {
	qp := &q.qps[s.MAD.Class().QP()]
	if qp.state < verbs.QPReadyToSend || len(qp.sends) == verbs.SendDepth {
		panic("fake: a send was posted before RTS, or past the queue's depth")
	}
	qp.sends = append(qp.sends, queuedSend{s.ID, qp.state == verbs.QPSendError})
}

func (q *Queues) useReceive(number mad.QPN) bool {
	qp := &q.qps[number]
	if qp.recvs == 0 || number == mad.QP1 && qp.qkey != mad.QP1QKey {
		return false
	}
	qp.recvs--
	return true
}

// Complete completes the oldest send on a queue pair: as sent, unless it was behind a failure.
func (q *Queues) Complete(number mad.QPN) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.complete(number, nil)
}

// CompleteAll completes every send that is posted now.
func (q *Queues) CompleteAll() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for number := range q.qps {
		for len(q.qps[number].sends) > 0 {
			q.complete(mad.QPN(number), nil)
		}
	}
}

// Fail completes the oldest send with an error. Unless recoverable, the first move
// back to RTS fails too.
func (q *Queues) Fail(number mad.QPN, recoverable bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.complete(number, ErrInjected)
	qp := &q.qps[number]
	qp.state, qp.failRecover = verbs.QPSendError, !recoverable
	for i := range qp.sends {
		qp.sends[i].flushed = true
	}
}

func (q *Queues) complete(number mad.QPN, err error) {
	qp := &q.qps[number]
	c := verbs.Completion{Kind: verbs.Sent, QP: number, ID: qp.sends[0].id, Err: err}
	if qp.sends[0].flushed {
		c.Kind = verbs.Flushed
	}
	qp.sends = slices.Delete(qp.sends, 0, 1)
	q.push(c)
}

// Posted returns the device's own count of what each queue pair holds.
func (q *Queues) Posted() (sends, recvs [2]int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, qp := range q.qps {
		sends[i], recvs[i] = len(qp.sends), qp.recvs
	}
	return sends, recvs
}

// Recoveries counts the moves from SendError back to RTS.
func (q *Queues) Recoveries() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.recoveries
}
