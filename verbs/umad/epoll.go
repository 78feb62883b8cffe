package umad

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// epollSet lets one goroutine wait for any of a port's descriptors, without
// holding a thread.
//
// The members' set is inside a second one, the gate, and that is on the runtime's
// poller. While the reader is behind the gate is shut, or else each MAD that arrived
// would wake an idle thread for nothing.
type epollSet struct {
	members, gate int
	file          *os.File // the gate
	raw           syscall.RawConn
	shut          bool
}

func newEpollSet() (*epollSet, error) {
	members, membersErr := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	gate, gateErr := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	// os.NewFile puts a descriptor on the poller only if it is non-blocking.
	err := errors.Join(membersErr, gateErr, unix.SetNonblock(gate, true), control(gate, unix.EPOLL_CTL_ADD, members, unix.EPOLLIN))
	if err != nil {
		_, _ = unix.Close(members), unix.Close(gate)
		return nil, fmt.Errorf("epoll: %w", err)
	}
	set := &epollSet{members: members, gate: gate, file: os.NewFile(uintptr(gate), "epoll")}
	set.raw, _ = set.file.SyscallConn() // fails only for a nil file
	return set, nil
}

func control(set, operation, fd int, events uint32) error {
	return unix.EpollCtl(set, operation, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}

func (s *epollSet) add(fd int) error { return control(s.members, unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN) }

// remove is needed although close follows: a child between fork and exec keeps
// the descriptor alive, and so in the set.
func (s *epollSet) remove(fd int) { _ = control(s.members, unix.EPOLL_CTL_DEL, fd, 0) }

// ready returns the members that are readable now.
func (s *epollSet) ready(events []unix.EpollEvent) []unix.EpollEvent {
	n, _ := unix.EpollWait(s.members, events, 0) // without a wait there is no EINTR
	return events[:max(n, 0)]
}

// await calls done now and whenever a member may have become readable, until it
// returns true or the deadline passes. It reports which.
func (s *epollSet) await(done func(uintptr) bool) bool { return s.raw.Read(done) == nil }

// setShut is for await's done, and reports whether the gate moved. To return false,
// done must have found nothing with the gate already open: opening it wakes nobody
// for what came meanwhile if the kernel still lists the members as ready.
func (s *epollSet) setShut(shut bool) (moved bool) {
	if shut == s.shut {
		return false
	}
	var events uint32
	if s.shut = shut; !shut {
		events = unix.EPOLLIN
	}
	_ = control(s.gate, unix.EPOLL_CTL_MOD, s.members, events) // allocates nothing, so cannot fail
	return true
}

// setDeadline applies to the current await and later ones. The zero time is never.
func (s *epollSet) setDeadline(t time.Time) { _ = s.file.SetReadDeadline(t) }

// interrupt ends every await until the next setDeadline.
func (s *epollSet) interrupt() { s.setDeadline(time.Unix(1, 0)) }

func (s *epollSet) close() error { return errors.Join(s.file.Close(), unix.Close(s.members)) }
