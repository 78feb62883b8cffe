package verbs

import "madfs/verbs/mad"

// QueuePairs is implemented by a [Port] that exposes its real queues, as a device
// driver does to Linux's MAD layer. Its queue pairs start in [QPReset].
type QueuePairs interface {
	// ModifyQP moves a queue pair along
	//
	//	Reset -> Init -> RTR -> RTS <- SendError
	//
	// or from any state to Reset, which always succeeds and takes back all posted
	// work with no completions. qkey counts on the way to Init: QP1 receives
	// nothing without [mad.QP1QKey].
	//
	// A failed send moves its queue pair to SendError. There, each send behind it,
	// and each one posted until the move back to RTS, completes as [Flushed].
	ModifyQP(qp mad.QPN, state QPState, qkey mad.QKey) error

	// PostRecv posts count receives, from Init on. A message that finds none is lost.
	PostRecv(qp mad.QPN, count int) error

	// ProcessLocal offers an outbound directed SMP of zero hops to the device. On
	// [LocalReplied] smp has become the response.
	ProcessLocal(smp mad.MAD) (LocalResult, error)
}

// QPState is the state of a queue pair.
type QPState uint8

// The states of a datagram queue pair.
const (
	QPReset QPState = iota
	QPInit
	QPReadyToReceive
	QPReadyToSend
	QPSendError
)

var stateNames = mad.Names{"Reset", "Init", "RTR", "RTS", "SQE"}

func (s QPState) String() string { return stateNames.Of(uint64(s)) }

// LocalResult is what a device did with a local SMP.
type LocalResult uint8

// The outcomes of [QueuePairs.ProcessLocal].
const (
	LocalDeclined LocalResult = iota // not the device's business, as SMInfo is not
	LocalReplied
	LocalConsumed // taken, with no response
)
