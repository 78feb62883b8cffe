package verbstest

import (
	"testing"

	"madfs/verbs"
	"madfs/verbs/mad"
)

// The cases for a provider that exposes its queues.

func needQueuePairs(t *testing.T, l *link) {
	t.Helper()
	skipUnless(t, l.client.queues != nil, "queue pairs")
}

func testQueuePairStates(t *testing.T, l *link) {
	needQueuePairs(t, l)
	queues := l.client.queues
	l.client.must(queues.ModifyQP(mad.QP1, verbs.QPReset, 0))
	if queues.PostRecv(mad.QP1, 1) == nil {
		t.Error("a receive was posted in Reset")
	}
	for _, state := range []verbs.QPState{verbs.QPInit, verbs.QPReadyToReceive, verbs.QPReadyToSend} {
		_ = l.client.refuse(l.request(mad.MethodGet))
		if state != verbs.QPReadyToSend && queues.ModifyQP(mad.QP1, state+1, mad.QP1QKey) == nil {
			t.Fatalf("state %s was skipped", state)
		}
		l.client.must(queues.ModifyQP(mad.QP1, state, mad.QP1QKey))
		l.client.must(queues.PostRecv(mad.QP1, 1))
	}
	if queues.PostRecv(mad.QP1, verbs.RecvDepth) == nil {
		t.Error("the receive queue took more than its depth")
	}
	l.server.listen(mad.MethodGet)
	l.exchange(mad.MethodGet)
}

func testReceives(t *testing.T, l *link) {
	needQueuePairs(t, l)
	l.server.listen(mad.MethodGet)
	l.server.bringUp(mad.QP1, mad.QP1QKey, 1) // Reset takes back the rest
	l.exchange(mad.MethodGet)
	l.client.send(l.request(mad.MethodGet)) // finds no receive
	l.server.must(l.server.queues.PostRecv(mad.QP1, 1))
	l.exchange(mad.MethodGet)
}

func testQKey(t *testing.T, l *link) {
	needQueuePairs(t, l)
	l.server.listen(mad.MethodGet)
	l.server.bringUp(mad.QP1, mad.QP1QKey+1, 1)
	l.client.send(l.request(mad.MethodGet))
	// Its completion would precede that of anything the server does next.
	barrier := l.directed(mad.NodeInfo.ID, mad.Route("").Then(l.Server.Info().Port))
	l.server.send(barrier)
	l.server.expect(verbs.Received, barrier.MAD)
	l.server.start()
	l.exchange(mad.MethodGet)
}

func testSendError(t *testing.T, l *link) {
	needQueuePairs(t, l)
	skipUnless(t, l.FailNextSend != nil, "a way to fail a send")
	l.server.listen(mad.MethodGet)
	bad, behind, later := l.request(mad.MethodGet), l.request(mad.MethodGet), l.request(mad.MethodGet)
	l.FailNextSend()
	l.client.post(bad, behind)
	if l.client.expectSend(verbs.Sent, bad).Err == nil {
		t.Fatal("the send did not fail")
	}
	l.client.expectSend(verbs.Flushed, behind)
	l.client.post(later)
	l.client.expectSend(verbs.Flushed, later)

	otherQP := l.directed(mad.NodeInfo.ID, mad.Route("").Then(l.Client.Info().Port))
	l.client.send(otherQP)
	l.client.expect(verbs.Received, otherQP.MAD)

	l.client.must(l.client.queues.ModifyQP(mad.QP1, verbs.QPReadyToSend, 0))
	l.exchange(mad.MethodGet) // none of the three left, and the receives are still posted
}

func testProcessLocal(t *testing.T, l *link) {
	needQueuePairs(t, l)
	smp := l.directed(mad.NodeInfo.ID, "").MAD
	tid := smp.TID()
	if outcome, err := l.client.queues.ProcessLocal(smp); outcome != verbs.LocalReplied || err != nil {
		t.Fatalf("NodeInfo: outcome %d, %v; want a reply", outcome, err)
	}
	if got, want := answeringNode(t, smp), l.Client.Info().NodeGUID; got != want || smp.TID() != tid {
		t.Errorf("node %v answered TID %#x, want %v and %#x", got, smp.TID(), want, tid)
	}
	smInfo := l.directed(mad.SMInfo.ID, "").MAD
	for range 2 { // the request, then its response
		if outcome, err := l.server.queues.ProcessLocal(smInfo); outcome != verbs.LocalDeclined || err != nil {
			t.Errorf("SMInfo %v: outcome %d, %v; want it declined", smInfo.Method(), outcome, err)
		}
		smInfo.MakeResponse(0)
	}
}
