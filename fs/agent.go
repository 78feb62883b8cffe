package fs

import (
	"sync"
	"sync/atomic"

	gofs "github.com/hanwen/go-fuse/v2/fs"

	"madfs/fs/record"
	"madfs/madstack"
	"madfs/madstack/query"
)

// agent is what an agent's directory stands for.
type agent struct {
	port     *port
	account  *account // its maker's
	session  *query.Session
	mailbox  mailbox
	refusal  refusal
	settings atomic.Pointer[record.Settings]

	controlling sync.Mutex
	closed      bool
}

func newAgent(p *port, maker *account) (*agent, error) {
	a := &agent{port: p, account: maker, mailbox: mailbox{account: maker}}
	a.settings.Store(&record.Settings{Patience: p.server.config.Patience})
	var err error
	a.session, err = p.queries.Open(&query.Config{
		OnResult: a.mailbox.deliver, OnRequest: a.mailbox.offer,
		Guest: maker.guest, Resolver: p.fabricFor(maker),
	})
	return a, err
}

func (a *agent) close() {
	a.controlling.Lock()
	a.closed = true
	a.controlling.Unlock()
	a.session.Close()
	a.mailbox.close()
}

func (a *agent) currentSettings() record.Settings { return *a.settings.Load() }

// agentFiles all have mode 0600, or rm -r would ask about each.
var agentFiles = []fileSpec[*agent]{
	{name: "send", access: writable, open: func(a *agent, o opening) (gofs.FileHandle, error) { return a.openSender(o, false) }},
	{name: "send.raw", access: writable, open: func(a *agent, o opening) (gofs.FileHandle, error) { return a.openSender(o, true) }},
	recvFile("recv", record.Text),
	recvFile("recv.json", record.JSON),
	recvFile("recv.raw", record.Raw),
	{name: "ctl", access: writable, open: func(a *agent, o opening) (gofs.FileHandle, error) {
		return o.writer(a.controlContent, &record.Lines{}, commands(a.control), &a.refusal), nil
	}},
	textFile("pending", (*agent).pending),
	textFile("error", func(a *agent) []byte { return a.refusal.content() }),
	textFile("stats", (*agent).stats),
}

func recvFile(name string, format record.Format) fileSpec[*agent] {
	return fileSpec[*agent]{name: name, access: deliberate, open: func(a *agent, o opening) (gofs.FileHandle, error) {
		return a.openReceiver(format, o.flags)
	}}
}

func (a *agent) admit(caller *account) bool { return !caller.guest || caller == a.account }

func (a *agent) openSender(o opening, frames bool) (gofs.FileHandle, error) {
	nothing := func() []byte { return nil }
	if !o.flags.writes() {
		return o.snapshot(nothing), nil
	}
	posts, err := a.mailbox.openWriter()
	if err != nil {
		return nil, err
	}
	s := &sender{agent: a, frames: frames, mayWait: o.flags.mayWait(), postsAtOpen: posts}
	if frames {
		return o.writer(nothing, &record.Frames{}, s, &a.refusal), nil
	}
	s.resetParser()
	return o.writer(nothing, &record.Lines{}, s, &a.refusal), nil
}

func (a *agent) control(line string) error {
	a.controlling.Lock()
	defer a.controlling.Unlock()
	control, err := record.ParseControl(line, a.currentSettings())
	if err != nil || control.Verb == record.ControlNothing {
		return err
	} else if a.closed {
		return madstack.ErrClosed
	}
	switch control.Verb {
	case record.ControlSet:
		a.settings.Store(&control.Settings)
	case record.ControlCancel:
		for _, id := range control.IDs {
			a.session.Cancel(id)
		}
	case record.ControlCancelAll:
		a.session.CancelAll()
	case record.ControlListen:
		err = a.session.Listen(control.Filter)
	case record.ControlUnlisten:
		err = a.session.Unlisten(control.Filter)
	case record.ControlUnlistenAll:
		for _, filter := range a.session.Listening() {
			_ = a.session.Unlisten(filter) // fails only in claiming what is left, and nothing is
		}
	default:
	}
	a.mailbox.setEndless(a.currentSettings().Follow || len(a.session.Listening()) > 0)
	return err
}

func (a *agent) controlContent() []byte {
	return record.AppendSettings(nil, a.currentSettings(), a.session.Listening())
}

func (a *agent) pending() []byte {
	var b record.Builder
	for _, request := range a.session.Pending() {
		b.Pending(&request)
	}
	return b.Buf
}

func (a *agent) stats() []byte {
	return record.Sheet(func(b *record.Builder) {
		b.Counts(new(a.session.Counts()), a.port.core.Stats().HasQueuePairs)
		outstanding, unread := a.mailbox.backlog()
		b.Uint("outstanding", uint64(outstanding))
		b.Uint("unread", uint64(unread))
	})
}
