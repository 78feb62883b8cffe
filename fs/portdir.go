package fs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

const fabricName = "fabric"

// portDir holds a port's files, its fabric directory and its agents.
type portDir struct {
	filesDir[*port]
	fabric filesDir[*port]
}

func newPortDir(ctx context.Context, parent *gofs.Inode, p *port) *portDir {
	s := p.server
	d := &portDir{newFilesDir(s, p, portFiles, sharedMode), newFilesDir(s, p, fabricFiles, publicMode)}
	parent.NewPersistentInode(ctx, d, dirIdentity(s.inodeNumbers()))
	parent.NewPersistentInode(ctx, &d.fabric, dirIdentity(s.inodeNumbers()))
	return d
}

var _ gofs.NodeLookuper = (*portDir)(nil)

func (d *portDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if name == fabricName {
		d.fabric.describeEntry(out, settled)
		return &d.fabric.Inode, 0
	}
	p := d.subject
	p.mu.Lock()
	dir := p.agents[name]
	p.mu.Unlock()
	if dir == nil {
		return d.filesDir.Lookup(ctx, name, out)
	}
	dir.describeEntry(out, settled)
	return &dir.Inode, 0
}

var _ gofs.NodeReaddirer = (*portDir)(nil)

func (d *portDir) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	entries := append(d.entries(), dirEntry(fabricName, d.fabric.StableAttr().Ino))
	p := d.subject
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(p.agents)) {
		entries = append(entries, dirEntry(name, p.agents[name].StableAttr().Ino))
	}
	return gofs.NewListDirStream(entries), 0
}

var _ gofs.NodeMkdirer = (*portDir)(nil)

// Mkdir registers an agent. The kernel has checked that the name is free.
func (d *portDir) Mkdir(ctx context.Context, name string, _ uint32, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	const longestName = 255
	if len(name) > longestName {
		return nil, syscall.ENAMETOOLONG
	}
	p, maker := d.subject, d.server.caller(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.agents[name] != nil {
		return nil, syscall.EEXIST
	}
	var a *agent
	err := p.checkRoom(maker)
	if err == nil {
		a, err = newAgent(p, maker)
	}
	if err != nil {
		if p.refusal.note("mkdir", err); errors.Is(err, errFull) {
			return nil, syscall.EMLINK // mkdir's own errno for a directory that holds too many
		}
		return nil, errnoOf(err)
	}
	dir := new(newFilesDir(d.server, a, agentFiles, privateMode))
	if caller, ok := fuse.FromContext(ctx); ok {
		dir.owner = caller.Owner
	}
	p.agents[name] = dir
	p.countAgent(maker, 1)
	dir.describeEntry(out, settled)
	return d.NewPersistentInode(ctx, dir, dirIdentity(d.server.inodeNumbers())), 0
}

var _ gofs.NodeRmdirer = (*portDir)(nil)

func (d *portDir) Rmdir(ctx context.Context, name string) syscall.Errno {
	p := d.subject
	p.mu.Lock()
	dir := p.agents[name]
	p.mu.Unlock()
	if dir == nil {
		return syscall.EPERM
	}
	a, caller := dir.subject, d.server.caller(ctx)
	if !a.admit(caller) {
		return syscall.EPERM
	}
	caller.unfinished.await()
	p.mu.Lock()
	delete(p.agents, name)
	p.countAgent(a.account, -1)
	p.mu.Unlock()
	a.close()
	dir.ForgetPersistent()
	return 0
}
