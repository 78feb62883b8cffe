package fs

import (
	"fmt"
	"sync"
	"time"
)

// The limits that users meet. Other users' shares leave the owner at least half.
const (
	maxAgents          = 4096 // on a port
	maxAgentsOfGuest   = 256
	maxAgentsOfGuests  = maxAgents / 2
	maxFilesOfGuest    = 1024 // open at once
	maxFilesOfGuests   = 8 * maxFilesOfGuest
	maxViewsOfGuest    = 4        // being made at once; more wait
	maxUnread          = 1 << 20  // requests of an agent whose records have not been read
	maxUnreadListening = 8192     // received requests of an agent
	maxBytesListening  = 64 << 20 // and their size
	// MaxQueuedBytes bounds all that waits in a mount for a user to read or finish it.
	MaxQueuedBytes   = 1 << 30
	maxBytesOfGuest  = MaxQueuedBytes / 16
	maxBytesOfGuests = MaxQueuedBytes / 2
)

// What things are charged against those limits.
const (
	// requestCost is for a request of up to shortLine bytes, from its line to its record.
	requestCost = 512
	shortLine   = 128
	// mostKept is the most that a record keeps of a longer line: its id, target and reason.
	mostKept = 4096
	// snoopCost is for the traffic that an open snoop file may fall behind by.
	snoopCost = 32 << 20
	// maxOverdrafts is how many last lines, which can be neither refused nor made to
	// wait, a full agent takes.
	maxOverdrafts = 16
)

// How long a writer waits for room after the last read.
const (
	readerPatience = 10 * time.Second // while recv is open
	reopenPatience = time.Second      // while it is not: a script may open it for each record
)

// surcharge is what a line or frame costs beyond requestCost. A long one is kept
// twice while it is outstanding: by query, and for the wire.
func surcharge(size int) int {
	if size <= shortLine {
		return 0
	}
	return 2 * size
}

// bufferCost leaves an open file's small buffer free, so that in a full mount error
// can still be read and a line can still span two writes.
func bufferCost(size int) int {
	if size <= nominalSize {
		return 0
	}
	return size
}

// userID is a caller's uid.
type userID uint32

// handleID is the kernel's name for an open file or directory.
type handleID uint64

// budget shares out the mount's memory.
type budget struct {
	mu            sync.Mutex
	total, guests int // bytes
	guestFiles    map[handleID]*account
	accounts      map[userID]*account
}

// account is one user's part of the budget.
type account struct {
	budget     *budget
	guest      bool
	unfinished unfinished
	viewing    turn // a guest has maxViewsOfGuest of these

	used, files int // guarded by budget.mu
}

func (b *budget) account(user userID, guest bool) *account {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.accounts[user] == nil {
		b.accounts[user] = &account{budget: b, guest: guest, viewing: make(turn, maxViewsOfGuest)}
	}
	return b.accounts[user]
}

// opened counts a guest's open file until closed, and reports whether it is within the limits.
func (b *budget) opened(handle handleID, guest *account) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.guestFiles[handle] = guest
	guest.files++
	return guest.files <= maxFilesOfGuest && len(b.guestFiles) <= maxFilesOfGuests
}

func (b *budget) closed(handle handleID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if guest := b.guestFiles[handle]; guest != nil {
		guest.files--
		delete(b.guestFiles, handle)
	}
}

func (b *budget) used() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total
}

// The refusals are made once, since a flood meets them at every MAD.
var (
	errMountFull  = fmt.Errorf("%w: the mount is at its limit of %d GiB queued; read recv or remove agents", errFull, MaxQueuedBytes>>30)
	errGuestFull  = fmt.Errorf("%w: you are at your limit of %d MiB queued; read recv or remove agents", errFull, maxBytesOfGuest>>20)
	errGuestsFull = fmt.Errorf("%w: users other than the mount's owner are at their limit of %d MiB queued", errFull, maxBytesOfGuests>>20)
	errAgentFull  = fmt.Errorf("%w: the agent is at its limit of %d unread requests; read recv while you write", errFull, maxUnread)
)

func (a *account) take(bytes int) error {
	if bytes == 0 {
		return nil
	}
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case a.guest && a.used+bytes > maxBytesOfGuest:
		return errGuestFull
	case a.guest && b.guests+bytes > maxBytesOfGuests:
		return errGuestsFull
	case b.total+bytes > MaxQueuedBytes:
		return errMountFull
	}
	a.add(bytes)
	return nil
}

// overdraw is take with no limit.
func (a *account) overdraw(bytes int) { a.give(-bytes) }

func (a *account) give(bytes int) {
	if bytes != 0 {
		a.budget.mu.Lock()
		defer a.budget.mu.Unlock()
		a.add(-bytes)
	}
}

func (a *account) add(bytes int) {
	a.used += bytes
	a.budget.total += bytes
	if a.guest {
		a.budget.guests += bytes
	}
}
