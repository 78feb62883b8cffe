package fs

import (
	"context"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"madfs/fs/record"
)

// nominalSize is the size that every file reports; see the package comment.
const nominalSize = 4096

// noHoles answers SEEK_DATA and SEEK_HOLE. A hole short of nominalSize would make
// grep take the file for binary.
const noHoles = syscall.EINVAL

// subject is what a directory's files are about: the mount, a port or an agent.
type subject interface {
	// admit says whether the caller may open them.
	admit(caller *account) bool
}

// fileSpec declares one file of a directory.
type fileSpec[S subject] struct {
	name   string
	access access
	open   func(S, opening) (gofs.FileHandle, error)
}

type access uint8

const (
	writable access = 1 << iota
	// deliberate: reading consumes, waits or sweeps. Tools that walk trees open with
	// O_NOFOLLOW, and are refused.
	deliberate
	ownerOnly
)

func textFile[S subject](name string, content func(S) []byte) fileSpec[S] {
	return fileSpec[S]{name: name, open: func(s S, o opening) (gofs.FileHandle, error) {
		return o.snapshot(func() []byte { return content(s) }), nil
	}}
}

// openFlags are those of open(2).
type openFlags uint32

func (f openFlags) writes() bool { return f&syscall.O_ACCMODE != syscall.O_RDONLY }

// mayWait goes by the flags at open. Go sets O_NONBLOCK later, and expects poll to work.
func (f openFlags) mayWait() bool { return f&syscall.O_NONBLOCK == 0 }

// opening is one call of open.
type opening struct {
	name   string
	caller *account
	flags  openFlags
}

func (o opening) snapshot(content func() []byte) *snapshot {
	return &snapshot{account: o.caller, quick: content, turn: newTurn()}
}

func (o opening) writer(content func() []byte, splitter record.Splitter, to sink, r *refusal) *writer {
	return &writer{snapshot: o.snapshot(content), name: o.name, splitter: splitter, sink: to, refusal: r}
}

// turn lets one call at a time use a handle. Unlike a mutex it can be waited for
// killably, which matters since the holder may wait without end.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) bool {
	select {
	case t <- struct{}{}:
		return true
	default:
	}
	select {
	case t <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (t turn) pass() { <-t }

// file is one lookup of a file.
type file[S subject] struct {
	gofs.Inode
	dir  *filesDir[S]
	spec *fileSpec[S]
}

func (f *file[S]) describe(out *fuse.Attr) {
	f.dir.describe(out)
	out.Mode, out.Size, out.Nlink = 0o444, nominalSize, 1
	switch {
	case f.dir.isPrivate(), f.spec.access&writable != 0:
		out.Mode = 0o600
	case f.spec.access&ownerOnly != 0:
		out.Mode = 0o400
	}
}

var _ gofs.NodeGetattrer = (*file[*agent])(nil)

func (f *file[S]) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	f.describe(&out.Attr)
	return 0
}

var _ gofs.NodeSetattrer = (*file[*agent])(nil)

// Setattr lets truncate and touch succeed, with nothing to change.
func (f *file[S]) Setattr(_ context.Context, _ gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if in.Valid&(fuse.FATTR_MODE|fuse.FATTR_UID|fuse.FATTR_GID) != 0 {
		return syscall.EPERM
	}
	f.describe(&out.Attr)
	return 0
}

var _ gofs.NodeFsyncer = (*file[*agent])(nil)

func (f *file[S]) Fsync(context.Context, gofs.FileHandle, uint32) syscall.Errno { return 0 }

var _ gofs.NodeOpener = (*file[*agent])(nil)

func (f *file[S]) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	o := opening{name: f.spec.name, caller: f.dir.server.caller(ctx), flags: openFlags(flags)}
	switch access := f.spec.access; {
	case o.flags.writes() && access&writable == 0, o.caller.guest && access&ownerOnly != 0:
		return nil, 0, syscall.EACCES
	case flags&syscall.O_NOFOLLOW != 0 && access&deliberate != 0:
		return nil, 0, syscall.ELOOP
	}
	if !f.dir.subject.admit(o.caller) {
		return nil, 0, syscall.EACCES
	}
	o.caller.unfinished.await()
	handle, err := f.spec.open(f.dir.subject, o)
	mode := uint32(fuse.FOPEN_DIRECT_IO | fuse.FOPEN_NOFLUSH | fuse.FOPEN_KEEP_CACHE)
	if flags&syscall.O_ACCMODE == syscall.O_WRONLY {
		// With no position there is no lock on it for a waiting write to hold.
		mode |= fuse.FOPEN_STREAM
	}
	return handle, mode, errnoOf(err)
}
