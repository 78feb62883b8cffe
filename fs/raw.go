package fs

import (
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// rawFilter handles what go-fuse's node API does not show; see the package comment.
type rawFilter struct {
	fuse.RawFileSystem
	server *Server
}

// Open and OpenDir limit what a guest holds open, each of which costs memory.
func (r rawFilter) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	status := r.RawFileSystem.Open(cancel, in, out)
	if status.Ok() && !r.admit(in, out) {
		r.Release(nil, &fuse.ReleaseIn{InHeader: in.InHeader, Fh: out.Fh})
		return fuse.Status(unix.EMFILE)
	}
	return status
}

func (r rawFilter) OpenDir(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	status := r.RawFileSystem.OpenDir(cancel, in, out)
	if status.Ok() && !r.admit(in, out) {
		r.ReleaseDir(&fuse.ReleaseIn{InHeader: in.InHeader, Fh: out.Fh})
		return fuse.Status(unix.EMFILE)
	}
	return status
}

func (r rawFilter) admit(in *fuse.OpenIn, out *fuse.OpenOut) bool {
	caller := r.server.account(userID(in.Uid))
	return !caller.guest || r.server.budget.opened(handleID(out.Fh), caller)
}

func (r rawFilter) Release(cancel <-chan struct{}, in *fuse.ReleaseIn) {
	r.server.budget.closed(handleID(in.Fh))
	r.RawFileSystem.Release(cancel, in)
}

func (r rawFilter) ReleaseDir(in *fuse.ReleaseIn) {
	r.server.budget.closed(handleID(in.Fh))
	r.RawFileSystem.ReleaseDir(in)
}

// Read refuses reads on behalf of the page cache, which alone carry no lock owner.
// The caller of sendfile or mmap then falls back on read.
func (r rawFilter) Read(cancel <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	if in.ReadFlags&fuse.READ_LOCKOWNER == 0 {
		return nil, fuse.EINVAL
	}
	return r.RawFileSystem.Read(cancel, in, buf)
}

// GetAttr gives the true size to a seek to the end. That names its open file, as
// stat and fstat do not.
func (r rawFilter) GetAttr(cancel <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	status := r.RawFileSystem.GetAttr(cancel, in, out)
	if !status.Ok() || in.Flags()&fuse.FUSE_GETATTR_FH == 0 || !out.IsRegular() {
		return status
	}
	var end fuse.LseekOut
	status = r.Lseek(cancel, &fuse.LseekIn{InHeader: in.InHeader, Fh: in.Fh(), Whence: unix.SEEK_END}, &end)
	out.Size = end.Offset
	return status
}
