package fs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"madfs/fs/record"
	"madfs/madstack"
	"madfs/madstack/query"
	"madfs/verbs"
)

// Config describes a mount.
type Config struct {
	// Provider stays the caller's to close, after the server.
	Provider verbs.Provider
	// Simulator, if not nil, is controlled through simctl.
	Simulator Simulator
	Core      madstack.Config
	Query     query.PortConfig
	// Patience is the default of new agents, and that of sweeps.
	Patience record.Patience
	// MapAge is how long views may reuse a discovered map.
	MapAge time.Duration
	// AllowOther lets other users in, as guests.
	AllowOther bool
}

// Simulator is a fabric that takes faults.
type Simulator interface {
	Control(command []string) error
	Faults() [][]string
}

// Server is one mount.
type Server struct {
	config     Config
	mountpoint *mountpoint
	owner      fuse.Owner
	root       *rootDir
	unmounted  chan struct{}
	budget     budget
	refusal    refusal // of simctl

	inodes, lookups atomic.Uint64
	streams         atomic.Int64 // open recv and snoop files
}

// Mount serves at dir, and returns once the mount is ready. It clears a madfs
// mount there whose server has died, and refuses one that is alive.
func Mount(dir string, config *Config) (*Server, error) {
	point, err := claimMountpoint(dir)
	if err != nil {
		return nil, err
	}
	s := &Server{
		config: *config, mountpoint: point, unmounted: make(chan struct{}),
		owner:  fuse.Owner{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())},
		budget: budget{accounts: map[userID]*account{}, guestFiles: map[handleID]*account{}},
	}
	files := rootFiles
	if config.Simulator != nil {
		files = slices.Concat(files, simulatorFiles)
	}
	s.root = &rootDir{
		filesDir: newFilesDir(s, s, files, publicMode),
		devices:  map[string]*deviceDir{}, ports: map[verbs.Port]*portDir{},
	}
	if err := s.serve(); err != nil {
		s.closePorts()
		return nil, explainMountError(point.path, config.AllowOther, err)
	}
	return s, nil
}

func (s *Server) serve() error {
	options := fuse.MountOptions{
		FsName: fsName, Name: fsName, DirectMount: true, AllowOther: s.config.AllowOther,
		DisableXAttrs: true, DisableReadDirPlus: true, DisableSplice: true,
		ExtraCapabilities: fuse.CAP_ATOMIC_O_TRUNC,
		// These would have the kernel ask for a file's size around each read.
		DisabledCapabilities: fuse.CAP_AUTO_INVAL_DATA, ExplicitDataCacheControl: true,
		Logger: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	if s.config.AllowOther {
		options.Options = []string{"default_permissions"}
	}
	nodes := gofs.NewNodeFS(s.root, &gofs.Options{MountOptions: options, RootStableAttr: new(dirIdentity(s.inodeNumbers()))})
	server, err := fuse.NewServer(rawFilter{nodes, s}, s.mountpoint.path, &options)
	if err != nil {
		return err
	}
	go func() {
		server.Serve()
		close(s.unmounted)
	}()
	// NewServer has done the handshake. WaitMount would add only a file opened on the
	// mount, and a server killed while it holds one waits for itself, for ever.
	if err := s.mountpoint.noteMounted(); err != nil {
		return errors.Join(err, server.Unmount())
	}
	return nil
}

// Path returns the mount's absolute path.
func (s *Server) Path() string { return s.mountpoint.path }

// Unmounted is closed when the kernel has let go of the mount.
func (s *Server) Unmounted() <-chan struct{} { return s.unmounted }

// Close unmounts, cancels all that is outstanding, and gives open readers until
// ctx ends to collect their last records. It does not wait for other users of the
// mount, whose files fail once the process has exited.
func (s *Server) Close(ctx context.Context) error {
	err := s.mountpoint.unmount()
	if err != nil {
		err = fmt.Errorf("unmounting %s: %w", s.Path(), err)
	}
	closed := make(chan struct{})
	go func() {
		s.closePorts()
		close(closed)
	}()
	select {
	case <-closed:
	case <-ctx.Done():
	}
	const glance = 2 * time.Millisecond
	for s.streams.Load() > 0 && ctx.Err() == nil {
		select {
		case <-s.unmounted:
			return err
		case <-time.After(glance):
		}
	}
	return err
}

func (s *Server) closePorts() {
	var closing sync.WaitGroup
	for _, p := range s.root.close() {
		closing.Go(p.close)
	}
	closing.Wait()
}

// caller returns the account of the user behind a FUSE request.
func (s *Server) caller(ctx context.Context) *account {
	who, _ := fuse.FromContext(ctx)
	return s.account(userID(who.Uid))
}

func (s *Server) account(user userID) *account {
	return s.budget.account(user, user != userID(s.owner.Uid) && user != 0)
}

// inodeNumbers returns the number of a new directory, and keeps those after it for its files.
func (s *Server) inodeNumbers() uint64 {
	const forEachDirectory = 32
	return s.inodes.Add(forEachDirectory)
}
