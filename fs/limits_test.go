package fs

import (
	"errors"
	"testing"

	"madfs/madstack/query"
	"madfs/verbs/mad"
)

// The limits here take more users or memory than a test through a mount can spare.

func newBudget() *budget {
	return &budget{accounts: map[userID]*account{}, guestFiles: map[handleID]*account{}}
}

func TestGuestsTogetherLeaveTheOwnerHalf(t *testing.T) {
	b := newBudget()
	for user := range userID(8) {
		guest := b.account(1+user, true)
		if err := guest.take(64 << 20); err != nil {
			t.Fatal(err)
		}
		for file := range handleID(1024) {
			if !b.opened(handleID(user)<<16|file, guest) {
				t.Fatalf("guest %d was refused file %d", user, file)
			}
		}
	}
	late, owner := b.account(9, true), b.account(0, false)
	if err := late.take(1); !errors.Is(err, errGuestsFull) || b.opened(1<<30, late) {
		t.Errorf("a ninth guest got a file, or %v", err)
	}
	if err := owner.take(512 << 20); err != nil {
		t.Error(err)
	}
}

func TestFullAgentTakesOnlyAFewLastLines(t *testing.T) {
	m := &mailbox{account: newBudget().account(0, false), unread: maxUnread}
	taken := 0
	for taken <= maxOverdrafts && m.reserveLast(0) == nil {
		taken++
	}
	if taken != maxOverdrafts {
		t.Errorf("it took %d", taken)
	}
}

func TestLongMessagesToAListenerCannotFillTheMount(t *testing.T) {
	b := newBudget()
	m := &mailbox{account: b.account(0, false)}
	message := &query.Result{Status: query.StatusRequest, MAD: make(mad.MAD, 16<<20)}
	for range 100 {
		m.offer(message)
	}
	if m.unsolicited.count != 4 || m.queue.Back().dropped != 96 {
		t.Errorf("%d were queued, and %d dropped", m.unsolicited.count, m.queue.Back().dropped)
	}
	if m.close(); b.used() != 0 {
		t.Errorf("%d bytes are still charged", b.used())
	}
}

func TestTableThatDoesNotFitIsOneFailedRecord(t *testing.T) {
	b := newBudget()
	m := &mailbox{account: b.account(1, true)}
	if err := m.reserve(t.Context(), 0, false); err != nil {
		t.Fatal(err)
	}
	m.deliver(&query.Result{Answered: true, Table: true, MAD: make(mad.MAD, maxBytesOfGuest)})
	if got := m.queue.Front(); got.Status != query.StatusFailed || !errors.Is(got.Err, errGuestFull) || !got.isLast() || b.used() != requestCost {
		t.Errorf("got %s, %v, with %d bytes charged", got.Status, got.Err, b.used())
	}
}
