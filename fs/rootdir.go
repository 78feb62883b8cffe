package fs

import (
	"context"
	"log/slog"
	"maps"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"sync"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"madfs/fs/record"
	"madfs/verbs"
)

// rootDir holds the mount's own files, and a directory for each device.
//
// A device that has gone leaves the listing. While it has agents it can still be
// reached by name, or their last records could not be read.
type rootDir struct {
	filesDir[*Server]

	mu      sync.Mutex
	devices map[string]*deviceDir
	ports   map[verbs.Port]*portDir
	present map[*portDir]bool
	closed  bool
}

// deviceDir holds a directory for each of a device's ports.
type deviceDir struct {
	filesDir[*Server]
	root  *rootDir
	ports map[string]*portDir // guarded by root.mu
}

var rootFiles = []fileSpec[*Server]{
	textFile("help", func(*Server) []byte { return record.Help() }),
	textFile("attributes", func(*Server) []byte { return record.Attributes() }),
	textFile("stats", (*Server).stats),
}

var simulatorFiles = []fileSpec[*Server]{
	{name: "simctl", access: writable | ownerOnly, open: func(s *Server, o opening) (gofs.FileHandle, error) {
		return o.writer(s.faults, &record.Lines{}, commands(s.injectFault), &s.refusal), nil
	}},
	textFile("error", func(s *Server) []byte { return s.refusal.content() }),
}

func (s *Server) admit(*account) bool { return true }

func (s *Server) stats() []byte {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	return record.Sheet(func(b *record.Builder) {
		b.Uint("queued_bytes", uint64(s.budget.used()))
		b.Uint("heap_bytes", heap[0].Value.Uint64())
		b.Uint("goroutines", uint64(runtime.NumGoroutine()))
	})
}

func (s *Server) faults() (text []byte) {
	for _, fault := range s.config.Simulator.Faults() {
		text = append(append(text, record.JoinWords(fault)...), '\n')
	}
	return text
}

func (s *Server) injectFault(line string) error {
	words, err := record.Words(nil, line)
	if err != nil || len(words) == 0 {
		return err
	}
	command := make([]string, len(words))
	for i, word := range words {
		command[i] = word.Text
	}
	return s.config.Simulator.Control(command)
}

// scan takes in the ports that the provider has now. It needs mu.
func (r *rootDir) scan(ctx context.Context) {
	if r.present = map[*portDir]bool{}; r.closed {
		return
	}
	for _, device := range r.server.config.Provider.Ports() {
		if r.ports[device] == nil {
			r.add(ctx, device)
		}
		r.present[r.ports[device]] = true
	}
}

func (r *rootDir) add(ctx context.Context, device verbs.Port) {
	info := device.Info()
	p, err := newPort(r.server, device)
	if err != nil {
		slog.Error("leaving out a port", "device", info.Device, "port", info.Port, "error", err)
		return
	}
	dir := r.devices[info.Device]
	if dir == nil {
		dir = &deviceDir{filesDir: newFilesDir(r.server, r.server, nil, publicMode), root: r, ports: map[string]*portDir{}}
		r.NewPersistentInode(ctx, dir, dirIdentity(r.server.inodeNumbers()))
		r.devices[info.Device] = dir
	}
	r.ports[device] = newPortDir(ctx, &r.Inode, p)
	dir.ports[strconv.Itoa(int(info.Port))] = r.ports[device]
}

func (r *rootDir) isPresent(d *portDir) bool { return r.present[d] }

func (r *rootDir) isReachable(d *portDir) bool {
	return d != nil && (r.present[d] || d.subject.agentCount() > 0)
}

func (d *deviceDir) has(wanted func(*portDir) bool) bool {
	return d != nil && slices.ContainsFunc(slices.Collect(maps.Values(d.ports)), wanted)
}

// close stops taking in ports, and returns those there are.
func (r *rootDir) close() (ports []*port) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for _, dir := range r.ports {
		ports = append(ports, dir.subject)
	}
	return ports
}

var _ gofs.NodeOnAdder = (*rootDir)(nil)

func (r *rootDir) OnAdd(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scan(ctx)
}

var _ gofs.NodeLookuper = (*rootDir)(nil)

func (r *rootDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if found, errno := r.filesDir.Lookup(ctx, name, out); errno == 0 {
		return found, 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scan(ctx)
	dir := r.devices[name]
	if !dir.has(r.isReachable) {
		return nil, syscall.ENOENT
	}
	dir.describeEntry(out, hotPlug)
	return &dir.Inode, 0
}

var _ gofs.NodeReaddirer = (*rootDir)(nil)

func (r *rootDir) Readdir(ctx context.Context) (gofs.DirStream, syscall.Errno) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scan(ctx)
	entries := r.entries()
	for _, name := range slices.Sorted(maps.Keys(r.devices)) {
		if dir := r.devices[name]; dir.has(r.isPresent) {
			entries = append(entries, dirEntry(name, dir.StableAttr().Ino))
		}
	}
	return gofs.NewListDirStream(entries), 0
}

var _ gofs.NodeLookuper = (*deviceDir)(nil)

func (d *deviceDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	d.root.mu.Lock()
	defer d.root.mu.Unlock()
	d.root.scan(ctx)
	dir := d.ports[name]
	if !d.root.isReachable(dir) {
		return nil, syscall.ENOENT
	}
	dir.describeEntry(out, hotPlug)
	return &dir.Inode, 0
}

var _ gofs.NodeReaddirer = (*deviceDir)(nil)

func (d *deviceDir) Readdir(ctx context.Context) (gofs.DirStream, syscall.Errno) {
	d.root.mu.Lock()
	defer d.root.mu.Unlock()
	d.root.scan(ctx)
	var entries []fuse.DirEntry
	for _, name := range slices.Sorted(maps.Keys(d.ports)) {
		if dir := d.ports[name]; d.root.isPresent(dir) {
			entries = append(entries, dirEntry(name, dir.StableAttr().Ino))
		}
	}
	return gofs.NewListDirStream(entries), 0
}
