package fs

import (
	"context"
	"io"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// snapshot is an open file whose content is made at the first read.
type snapshot struct {
	account *account
	// quick makes the content at once, and again whenever it is read from the start.
	quick func() []byte
	// slow makes it once, in the background, so that a signal to the reader does not
	// start it over. Closing the file ends it.
	slow func(context.Context) ([]byte, error)

	turn    turn
	made    chan struct{} // nil until the first read
	cancel  context.CancelFunc
	content []byte
	errno   syscall.Errno
}

func (s *snapshot) load(ctx context.Context, afresh bool) syscall.Errno {
	switch {
	case s.quick != nil && (afresh || s.made == nil):
		s.made = make(chan struct{})
		s.keep(s.quick(), nil)
		return s.errno
	case s.made == nil:
		var background context.Context
		background, s.cancel = context.WithCancel(context.Background())
		s.made = make(chan struct{})
		go func() { s.keep(s.slow(background)) }()
	}
	select {
	case <-s.made:
		return s.errno
	case <-ctx.Done():
		return syscall.EINTR
	}
}

func (s *snapshot) keep(content []byte, err error) {
	defer close(s.made)
	s.account.give(bufferCost(len(s.content)))
	s.content, s.errno = nil, syscall.EIO
	if err != nil {
		return
	}
	if s.account.take(bufferCost(len(content))) != nil {
		s.errno = syscall.ENOBUFS
		return
	}
	s.content, s.errno = content, 0
}

var _ gofs.FileReader = (*snapshot)(nil)

func (s *snapshot) Read(ctx context.Context, dest []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	if !s.turn.take(ctx) {
		return nil, syscall.EINTR
	}
	defer s.turn.pass()
	if errno := s.load(ctx, offset == 0); errno != 0 {
		return nil, errno
	}
	rest := s.content[min(offset, int64(len(s.content))):]
	return fuse.ReadResultData(rest[:min(len(rest), len(dest))]), 0
}

var _ gofs.FileLseeker = (*snapshot)(nil)

func (s *snapshot) Lseek(ctx context.Context, _ uint64, whence uint32) (uint64, syscall.Errno) {
	if whence != io.SeekEnd {
		return 0, noHoles
	} else if !s.turn.take(ctx) {
		return 0, syscall.EINTR
	}
	defer s.turn.pass()
	if errno := s.load(ctx, false); errno != 0 {
		return 0, errno
	}
	return uint64(len(s.content)), 0
}

var _ gofs.FileReleaser = (*snapshot)(nil)

func (s *snapshot) Release(context.Context) syscall.Errno {
	if s.cancel != nil {
		s.cancel()
		<-s.made
	}
	s.account.give(bufferCost(len(s.content)))
	return 0
}
