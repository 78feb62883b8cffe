package fs

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/gammazero/deque"

	"madfs/madstack"
	"madfs/madstack/query"
	"madfs/verbs/mad"
)

// mailbox is an agent's queue of records, and the rule for when it has ended.
//
// A reader gets end of file when nothing is queued or owed, no writer is open, and
// something has happened since it opened. The last clause lets `producer > send &
// cat recv` start in either order. A writer that posts nothing counts as
// something, for open readers or else for the next one, so that a typo cannot hang a script.
type mailbox struct {
	account *account

	mu          sync.Mutex
	queue       deque.Deque[item]
	owed        int   // requests that have not ended
	lent        int   // items that readers hold and may give back
	unread      int   // requests whose last record has not been read
	unsolicited tally // received requests that have not been read
	overdrafts  int   // last lines taken since there was room
	writers     int
	readers     int
	lastRead    time.Time
	waiting     int    // readers blocked now
	events      uint64 // counts what may end a reader's wait for a first record
	posts       uint64
	emptyWriter bool // one has closed, and no reader has ended on that yet
	endless     bool // the agent listens or follows
	closed      bool
	forReaders  signal
	forWriters  signal
}

// tally counts entries and what they cost.
type tally struct{ count, cost int }

// signal wakes all who wait on it. Its methods need the lock that guards it.
type signal struct{ fired chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.fired == nil {
		s.fired = make(chan struct{})
	}
	return s.fired
}

func (s *signal) fire() {
	if s.fired != nil {
		close(s.fired)
		s.fired = nil
	}
}

// reserve makes room for one request, waiting for it while somebody reads.
func (m *mailbox) reserve(ctx context.Context, extra int, mayWait bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for {
		err := m.tryReserve(extra)
		if !errors.Is(err, errFull) {
			return err
		}
		patience := m.patience()
		switch {
		case m.unread == 0 || patience <= 0:
			return err
		case !mayWait:
			return errWouldBlock
		}
		room := m.forWriters.next()
		m.mu.Unlock()
		select {
		case <-room:
		case <-time.After(patience):
		case <-ctx.Done():
		}
		if m.mu.Lock(); ctx.Err() != nil {
			return context.Canceled
		}
	}
}

func (m *mailbox) tryReserve(extra int) error {
	if m.closed {
		return madstack.ErrClosed
	} else if m.unread >= maxUnread {
		return errAgentFull
	} else if err := m.account.take(requestCost + extra); err != nil {
		return err
	}
	m.owed++
	m.unread++
	m.overdrafts = 0
	return nil
}

// patience returns how much longer the agent counts as being read.
func (m *mailbox) patience() time.Duration {
	switch {
	case m.waiting > 0:
		return readerPatience
	case m.readers > 0:
		return readerPatience - time.Since(m.lastRead)
	default:
		return reopenPatience - time.Since(m.lastRead)
	}
}

// reserveLast is reserve for a line that ends at close, when nobody is left to wait or be told.
func (m *mailbox) reserveLast(extra int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.tryReserve(extra)
	if !errors.Is(err, errFull) || m.overdrafts == maxOverdrafts || extra > mostKept {
		return err
	}
	m.account.overdraw(requestCost + extra)
	m.owed++
	m.unread++
	m.overdrafts++
	return nil
}

// unreserve undoes reserve, for a request that was refused after all.
func (m *mailbox) unreserve(extra int) {
	m.account.give(requestCost + extra)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.owed--
	m.unread--
	m.forReaders.fire()
}

// deliver queues the result of a request that was reserved with nothing extra.
func (m *mailbox) deliver(result *query.Result) { m.deliverLong(result, 0) }

func (m *mailbox) deliverLong(result *query.Result, extra int) {
	kept := min(extra, mostKept)
	m.account.give(extra - kept)
	cost := requestCost + kept
	if len(result.MAD) > mad.Size {
		if err := m.account.take(len(result.MAD)); err != nil {
			result = new(*result)
			result.Status, result.Err, result.Answered, result.Table = query.StatusFailed, err, false, false
			result.MAD = result.MAD[:mad.HeaderSize]
		} else {
			cost += len(result.MAD)
		}
	}
	e := newEntry(result, cost)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.owed--
	m.push(e)
	m.discardIfUnreachable()
}

// offer queues a received request, or counts it as an overrun if there is no room.
func (m *mailbox) offer(request *query.Result) bool {
	cost := requestCost + len(request.MAD)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unsolicited.count < maxUnreadListening && m.unsolicited.cost < maxBytesListening && m.account.take(cost) == nil {
		e := newEntry(request, cost)
		e.MAD.HideSecrets()
		m.unsolicited.count++
		m.unsolicited.cost += cost
		m.push(e)
		return true
	}
	const mostDropped = 1<<31 - 1
	if m.queue.Len() == 0 || m.queue.Back().dropped == 0 || m.queue.Back().dropped == mostDropped {
		m.push(&entry{})
	}
	m.queue.Back().dropped++
	return false
}

func (m *mailbox) push(e *entry) {
	m.queue.PushBack(item{e, 0, int32(e.Rows()) + 1})
	m.events++
	m.forReaders.fire()
}

// reader is what the mailbox knows of one open recv.
type reader struct {
	whole     bool // takes a table as one item
	mayWait   bool
	openedAt  uint64 // the count of events then
	hadReason bool   // there were records when it opened
}

func (m *mailbox) openReader(r *reader) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return madstack.ErrClosed
	}
	m.readers++
	m.lastRead = time.Now()
	r.openedAt, r.hadReason = m.events, m.queue.Len() > 0 || m.lent > 0
	return nil
}

func (m *mailbox) closeReader() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.readers--
	m.forWriters.fire()
	m.discardIfUnreachable()
}

// borrow waits for the next record, which the reader must then settle or give back.
func (m *mailbox) borrow(ctx context.Context, r *reader) (item, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.queue.Len() == 0 {
		idle := m.owed == 0 && m.lent == 0 && m.writers == 0 && !m.endless
		switch {
		case m.closed && m.owed == 0, idle && (r.hadReason || m.events != r.openedAt || m.emptyWriter):
			m.emptyWriter, r.hadReason = false, true
			return item{}, io.EOF
		case !r.mayWait:
			return item{}, errWouldBlock
		}
		news := m.forReaders.next()
		m.waiting++
		m.mu.Unlock()
		select {
		case <-news:
		case <-ctx.Done():
		}
		m.mu.Lock()
		m.waiting--
		// A record handed to a dying reader is lost, so an interrupt wins a tie.
		if m.lastRead = time.Now(); ctx.Err() != nil {
			return item{}, context.Canceled
		}
	}
	m.emptyWriter = false
	return m.lend(r), nil
}

// isTrickling reports whether few records are ready, with many more to come than the
// windows hold, so that their reader cannot be what the port is waiting for.
func (m *mailbox) isTrickling() bool {
	const many = 2 * madstack.MaxWindow
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.owed > many && m.queue.Len() < many
}

// borrowMore is borrow for a read that has something already.
func (m *mailbox) borrowMore(r *reader) (_ item, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.queue.Len() == 0 {
		return item{}, false
	}
	return m.lend(r), true
}

func (m *mailbox) lend(r *reader) item {
	m.lent++
	next := m.queue.PopFront()
	if !r.whole && next.to > next.from+1 {
		m.queue.PushFront(item{next.entry, next.from + 1, next.to})
		next.to = next.from + 1
	}
	return next
}

// giveBack returns a record that was not read to its end, whole, for the next reader.
func (m *mailbox) giveBack(i item) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lent--
	m.queue.PushFront(i)
	m.forReaders.fire()
}

func (m *mailbox) settle(r receipt) {
	m.account.give(r.cost)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lent -= r.items
	m.unread -= r.requests
	m.unsolicited.count -= r.unsolicited.count
	m.unsolicited.cost -= r.unsolicited.cost
	m.lastRead = time.Now()
	m.forWriters.fire()
	m.forReaders.fire()
}

// openWriter returns what closeWriter needs.
func (m *mailbox) openWriter() (posts uint64, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return 0, madstack.ErrClosed
	}
	m.writers++
	m.emptyWriter = false
	return m.posts, nil
}

func (m *mailbox) posted() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.posts++
	m.emptyWriter = false
}

func (m *mailbox) closeWriter(postsAtOpen uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.writers--; m.posts == postsAtOpen {
		m.events++
		m.emptyWriter = true
	}
	m.forReaders.fire()
}

func (m *mailbox) setEndless(endless bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.endless && !endless {
		m.events++
	}
	m.endless = endless
	m.forReaders.fire()
}

// close is called once nothing more will be delivered. Open readers get what is queued.
func (m *mailbox) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.forReaders.fire()
	m.forWriters.fire()
	m.discardIfUnreachable()
}

func (m *mailbox) discardIfUnreachable() {
	if !m.closed || m.readers > 0 {
		return
	}
	var unwanted receipt
	for i := range m.queue.Iter() {
		unwanted.add(i)
	}
	m.queue = deque.Deque[item]{}
	m.account.give(unwanted.cost)
}

// backlog returns how many requests have not ended, and how many have ended unread.
func (m *mailbox) backlog() (outstanding, unread int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.owed, m.unread - m.owed + m.unsolicited.count
}

func isEnd(err error) bool { return errors.Is(err, io.EOF) }
