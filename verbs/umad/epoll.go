package umad

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// epollSet lets one goroutine wait for any of a port's descriptors, without
// holding a thread.
type epollSet struct {
	number int
	file   *os.File
	raw    syscall.RawConn
}

func newEpollSet() (*epollSet, error) {
	number, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll_create1: %w", err)
	}
	// os.NewFile puts a descriptor on the poller only if it is non-blocking.
	_ = unix.SetNonblock(number, true)
	set := &epollSet{number: number, file: os.NewFile(uintptr(number), "epoll")}
	set.raw, _ = set.file.SyscallConn() // fails only for a nil file
	return set, nil
}

func (s *epollSet) add(fd int) error {
	return unix.EpollCtl(s.number, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
}

// remove is needed although close follows: a child between fork and exec keeps
// the descriptor alive, and so in the set.
func (s *epollSet) remove(fd int) { _ = unix.EpollCtl(s.number, unix.EPOLL_CTL_DEL, fd, nil) }

// ready returns the members that are readable now.
func (s *epollSet) ready(events []unix.EpollEvent) []unix.EpollEvent {
	n, _ := unix.EpollWait(s.number, events, 0) // without a wait there is no EINTR
	return events[:max(n, 0)]
}

// await calls done now and whenever a member may have become readable, until it
// returns true or the deadline passes. It reports which.
func (s *epollSet) await(done func(uintptr) bool) bool { return s.raw.Read(done) == nil }

// setDeadline applies to the current await and later ones. The zero time is never.
func (s *epollSet) setDeadline(t time.Time) { _ = s.file.SetReadDeadline(t) }

// interrupt ends every await until the next setDeadline.
func (s *epollSet) interrupt() { s.setDeadline(time.Unix(1, 0)) }

func (s *epollSet) close() error { return s.file.Close() }
