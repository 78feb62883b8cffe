package fs

import (
	"context"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// How long the kernel may keep a name without asking again.
const (
	// settled is for what changes only through the kernel.
	settled = 24 * time.Hour
	// hotPlug is for devices and ports.
	hotPlug = 500 * time.Millisecond
)

// Directory modes.
const (
	publicMode  = 0o555
	privateMode = 0o700                   // an agent
	sharedMode  = 0o777 | syscall.S_ISVTX // a port: anybody's mkdir, only the maker's rmdir
)

// filesDir is a directory with a fixed set of files. Other directories build on it.
type filesDir[S subject] struct {
	gofs.Inode
	server  *Server
	subject S
	files   []fileSpec[S]
	mode    uint32
	owner   fuse.Owner
	made    time.Time
}

func newFilesDir[S subject](s *Server, about S, files []fileSpec[S], mode uint32) filesDir[S] {
	return filesDir[S]{server: s, subject: about, files: files, mode: mode, owner: s.owner, made: time.Now()}
}

func (d *filesDir[S]) isPrivate() bool { return d.mode == privateMode }

func (d *filesDir[S]) describe(out *fuse.Attr) {
	// A link count of 1 tells find that it cannot count subdirectories by it.
	out.Mode, out.Owner, out.Nlink = d.mode, d.owner, 1
	out.SetTimes(&d.made, &d.made, &d.made)
}

// describeEntry answers a lookup that has found d.
func (d *filesDir[S]) describeEntry(out *fuse.EntryOut, life time.Duration) {
	d.describe(&out.Attr)
	out.SetEntryTimeout(life)
	out.SetAttrTimeout(settled)
}

func (d *filesDir[S]) fileNumber(index int) uint64 { return d.StableAttr().Ino + 1 + uint64(index) }

var _ gofs.NodeGetattrer = (*filesDir[*agent])(nil)

func (d *filesDir[S]) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	d.describe(&out.Attr)
	out.SetTimeout(settled)
	return 0
}

var _ gofs.NodeLookuper = (*filesDir[*agent])(nil)

func (d *filesDir[S]) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	for i := range d.files {
		if d.files[i].name == name {
			f := &file[S]{dir: d, spec: &d.files[i]}
			f.describe(&out.Attr)
			identity := gofs.StableAttr{Mode: syscall.S_IFREG, Ino: d.fileNumber(i), Gen: d.server.lookups.Add(1)}
			return d.NewInode(ctx, f, identity), 0
		}
	}
	return nil, syscall.ENOENT
}

func (d *filesDir[S]) entries() []fuse.DirEntry {
	entries := make([]fuse.DirEntry, len(d.files))
	for i := range d.files {
		entries[i] = fuse.DirEntry{Name: d.files[i].name, Mode: syscall.S_IFREG, Ino: d.fileNumber(i)}
	}
	return entries
}

var _ gofs.NodeReaddirer = (*filesDir[*agent])(nil)

func (d *filesDir[S]) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	return gofs.NewListDirStream(d.entries()), 0
}

var _ gofs.NodeUnlinker = (*filesDir[*agent])(nil)

// Unlink pretends, in an agent, so that rm -r gets as far as rmdir.
func (d *filesDir[S]) Unlink(context.Context, string) syscall.Errno {
	if d.isPrivate() {
		return 0
	}
	return syscall.EPERM
}

var _ gofs.NodeRmdirer = (*filesDir[*agent])(nil)

func (d *filesDir[S]) Rmdir(context.Context, string) syscall.Errno { return syscall.EPERM }

var _ gofs.NodeMkdirer = (*filesDir[*agent])(nil)

func (d *filesDir[S]) Mkdir(context.Context, string, uint32, *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return nil, syscall.EPERM
}

var _ gofs.NodeCreater = (*filesDir[*agent])(nil)

// Create is reached by a mistyped name, for which "read-only file system" would mislead.
func (d *filesDir[S]) Create(context.Context, string, uint32, uint32, *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	return nil, nil, 0, syscall.ENOENT
}

func dirEntry(name string, number uint64) fuse.DirEntry {
	return fuse.DirEntry{Name: name, Mode: syscall.S_IFDIR, Ino: number}
}

func dirIdentity(number uint64) gofs.StableAttr {
	return gofs.StableAttr{Mode: syscall.S_IFDIR, Ino: number}
}
