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
	maxUnread          = 1 << 20 // requests of an agent whose records have not been read
	maxUnreadListening = 8192    // received requests of an agent
	// MaxQueuedBytes bounds all that waits in a mount for a user to read or finish it.
	MaxQueuedBytes   = 1 << 30
	maxBytesOfGuest  = MaxQueuedBytes / 16
	maxBytesOfGuests = MaxQueuedBytes / 2

	// requestCost is what an ordinary request is charged, from its line to its record.
	requestCost = 512
	// readerPatience is how long a reader may not read and still count as one.
	readerPatience = 10 * time.Second
)

// userID is a caller's uid.
type userID uint32

// budget shares out the mount's memory.
type budget struct {
	mu            sync.Mutex
	total, guests int
	accounts      map[userID]*account
}

// account is one user's part of the budget.
type account struct {
	budget *budget
	user   userID
	guest  bool
	used   int
}

func (b *budget) account(user userID, guest bool) *account {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.accounts[user] == nil {
		b.accounts[user] = &account{budget: b, user: user, guest: guest}
	}
	return b.accounts[user]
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
