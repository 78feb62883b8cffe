package fs

import (
	"context"
	"errors"
	"fmt"
	"sync"

	gofs "github.com/hanwen/go-fuse/v2/fs"

	"madfs/fs/record"
	"madfs/fs/view"
	"madfs/madstack"
	"madfs/madstack/fabric"
	"madfs/madstack/query"
	"madfs/verbs"
)

// port is what a port's directory stands for. It outlives its device, so that its
// agents work again when the device returns.
type port struct {
	server     *Server
	core       *madstack.Port
	queries    *query.Port
	ownersView *fabric.Fabric
	guestsView *fabric.Fabric // sweeps with no keys
	refusal    refusal        // of the last mkdir, snoop or view

	mu           sync.Mutex
	agents       map[string]*filesDir[*agent]
	agentsOfUser map[*account]int
	guestAgents  int
	closed       bool
}

func newPort(s *Server, device verbs.Port) (*port, error) {
	core, err := madstack.Open(device, &s.config.Core)
	if err != nil {
		return nil, err
	}
	queries, err := query.NewPort(core, &s.config.Query)
	if err != nil {
		return nil, errors.Join(err, core.Close())
	}
	sweeps := fabric.Config{
		Timeout: s.config.Patience.Timeout, Retries: s.config.Patience.Retries,
		MapAge: s.config.MapAge, NameMap: s.config.Query.NameMap,
	}
	p := &port{
		server: s, core: core, queries: queries, ownersView: fabric.New(queries, sweeps),
		agents: map[string]*filesDir[*agent]{}, agentsOfUser: map[*account]int{},
	}
	sweeps.Guest = true
	p.guestsView = fabric.New(queries, sweeps)
	return p, nil
}

func (p *port) fabricFor(user *account) *fabric.Fabric {
	if user.guest {
		return p.guestsView
	}
	return p.ownersView
}

func (p *port) admit(*account) bool { return true }

func (p *port) agentCount() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.agents)
}

// checkRoom refuses an agent past the limits. It needs mu.
func (p *port) checkRoom(maker *account) error {
	switch {
	case p.closed:
		return madstack.ErrClosed
	case len(p.agents) >= maxAgents:
		return fmt.Errorf("%w: the port is at its limit of %d agents; remove some", errFull, maxAgents)
	case maker.guest && p.agentsOfUser[maker] >= maxAgentsOfGuest:
		return fmt.Errorf("%w: you are at your limit of %d agents on a port; remove some", errFull, maxAgentsOfGuest)
	case maker.guest && p.guestAgents >= maxAgentsOfGuests:
		return fmt.Errorf("%w: users other than the mount's owner are at their limit of %d agents on a port", errFull, maxAgentsOfGuests)
	}
	return nil
}

// countAgent needs mu.
func (p *port) countAgent(maker *account, change int) {
	if p.agentsOfUser[maker] += change; maker.guest {
		p.guestAgents += change
	}
}

// close reports all that is outstanding as cancelled, and lets go of the device.
func (p *port) close() {
	p.mu.Lock()
	agents := p.agents
	p.agents, p.closed = nil, true
	p.mu.Unlock()
	for _, dir := range agents {
		dir.subject.close()
	}
	p.ownersView.Close()
	p.guestsView.Close()
	_ = p.core.Close() // there is nothing left to do about a device that will not close
}

var portFiles = []fileSpec[*port]{
	textFile("info", func(p *port) []byte {
		return record.Sheet(func(b *record.Builder) {
			b.Info(p.core.Info(), p.core.Traits())
			b.YesNo("read_only", p.server.config.Core.ReadOnly)
		})
	}),
	textFile("stats", func(p *port) []byte {
		return record.Sheet(func(b *record.Builder) {
			b.Uint("agents", uint64(p.agentCount()))
			b.PortStats(new(p.core.Stats()))
		})
	}),
	textFile("error", func(p *port) []byte { return p.refusal.content() }),
	snoopFile("snoop", record.Text),
	snoopFile("snoop.json", record.JSON),
	snoopFile("snoop.pcap", record.Raw),
}

func snoopFile(name string, format record.Format) fileSpec[*port] {
	return fileSpec[*port]{name: name, access: deliberate | ownerOnly, open: func(p *port, o opening) (gofs.FileHandle, error) {
		return p.openTap(format, o)
	}}
}

var fabricFiles = func() (files []fileSpec[*port]) {
	for _, v := range view.All() {
		files = append(files, fileSpec[*port]{name: v.Name, access: deliberate, open: func(p *port, o opening) (gofs.FileHandle, error) {
			render := func(ctx context.Context) ([]byte, error) { return p.render(ctx, v, o.caller) }
			return &snapshot{account: o.caller, slow: render, turn: newTurn()}, nil
		}})
	}
	return append(files, statusFile("status", record.Text), statusFile("status.json", record.JSON))
}()

func (p *port) render(ctx context.Context, v view.View, user *account) ([]byte, error) {
	// A view's size is known only once it is made, too late to refuse the memory.
	if user.guest {
		if !user.viewing.take(ctx) {
			return nil, ctx.Err()
		}
		defer user.viewing.pass()
	}
	content, err := v.Render(ctx, p.fabricFor(user))
	if err != nil && ctx.Err() == nil {
		p.refusal.note(fabricName+"/"+v.Name, err)
	}
	return content, err
}

func statusFile(name string, format record.Format) fileSpec[*port] {
	return fileSpec[*port]{name: name, open: func(p *port, o opening) (gofs.FileHandle, error) {
		return o.snapshot(func() []byte { return view.Status(p.fabricFor(o.caller), format) }), nil
	}}
}
