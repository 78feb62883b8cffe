package fs

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"

	"madfs/fs/record"
	"madfs/madstack"
	"madfs/verbs"
)

var (
	errFull       = errors.New("no room")
	errWouldBlock = errors.New("the call would block")
)

// errnoOf chooses the errno for a refusal. What is not listed is the user's input.
func errnoOf(err error) syscall.Errno {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, context.Canceled):
		return syscall.EINTR
	case errors.Is(err, errWouldBlock):
		return syscall.EAGAIN
	case errors.Is(err, errFull):
		return syscall.ENOBUFS
	case errors.Is(err, madstack.ErrForbidden):
		return syscall.EPERM
	case errors.Is(err, verbs.ErrMethodInUse):
		return syscall.EBUSY
	case errors.Is(err, madstack.ErrClosed), errors.Is(err, verbs.ErrDeviceGone):
		return syscall.ENODEV
	default:
		return syscall.EINVAL
	}
}

// refusal is the content of an error file: the words that an errno has no room for.
type refusal struct{ text atomic.Pointer[string] }

func (r *refusal) note(where string, err error) {
	r.text.Store(new(fmt.Sprintf("%s: %s\n", where, record.Brief(err))))
}

func (r *refusal) content() []byte {
	if text := r.text.Load(); text != nil {
		return []byte(*text)
	}
	return nil
}
