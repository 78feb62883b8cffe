package ibsim

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"madfs/verbs"
)

// probeInterval is how often a port checks that ibsim is there, while that matters:
// the death of a datagram peer raises no event.
const probeInterval = 250 * time.Millisecond

var errGone = fmt.Errorf("%w: ibsim has exited", verbs.ErrDeviceGone)

type port struct {
	base, node string
	info       verbs.InfoCache
	wakePoll   chan struct{}
	wakeWatch  chan struct{}
	closing    chan struct{}
	running    sync.WaitGroup

	mu          sync.Mutex
	client      *attachment // nil while ibsim is away
	server      *attachment // nil unless listening
	latest      verbs.Info
	filters     int
	pending     []verbs.Completion // for Poll, from anywhere but the client's socket
	interrupted bool               // the client's read deadline is in the past
	busyUntil   time.Time          // when the last attempt posted will have timed out
	closed      bool
}

func openPort(device, base, node string) (*port, error) {
	p := &port{
		base: base, node: node, latest: verbs.Info{Device: device},
		wakePoll: make(chan struct{}, 1), wakeWatch: make(chan struct{}, 1), closing: make(chan struct{}),
	}
	p.info.Read = p.readInfo
	if err := p.connect(); err != nil {
		return nil, err
	}
	p.running.Go(p.watch)
	return p, nil
}

// connect attaches the client.
func (p *port) connect() error {
	client, err := attach(p.base, p.node, false)
	if errors.Is(err, errRefused) {
		if p.node == "" {
			return fmt.Errorf("%w to attach: its ten client slots are taken", err)
		}
		return fmt.Errorf("%w to attach: it has no node %q, or its ten client slots are taken", err, p.node)
	} else if err != nil {
		return err
	}
	if err := identify(client, &p.latest); err != nil {
		client.detach()
		return err
	}
	p.client, p.interrupted = client, false
	return nil
}

func (p *port) Traits() verbs.Traits { return verbs.Traits{} }

func (p *port) Info() *verbs.Info { return p.info.Get() }

func (p *port) readInfo() *verbs.Info {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.probe()
	info := p.latest
	if p.closed {
		info.Unusable = verbs.ErrClosed
	} else if p.client == nil {
		info.Unusable = errGone
	}
	return &info
}

// probe refreshes what is known of the port, and follows ibsim's comings and goings.
func (p *port) probe() {
	if p.closed {
		return
	}
	if p.client != nil && isGone(refresh(p.client, &p.latest, controlTimeout)) {
		p.lose()
		// With nothing outstanding, a new ibsim can take over unannounced. The request
		// that is asking for Info now would be caught by the stop.
		if time.Now().After(p.busyUntil) && p.connect() == nil {
			p.pending = p.pending[:len(p.pending)-1]
		}
	}
	if p.client == nil && p.connect() == nil {
		p.notify(verbs.Completion{Kind: verbs.Restarted})
	}
	if p.client != nil && p.server == nil && p.filters > 0 {
		_ = p.serve() // if another process serves there now, the next probe tries again
	}
}

func (p *port) lose() {
	p.notify(verbs.Completion{Kind: verbs.Stopped, Err: errGone})
	p.disconnect()
	signal(p.wakeWatch)
}

func (p *port) disconnect() {
	for _, a := range []*attachment{p.client, p.server} {
		if a != nil {
			a.detach()
		}
	}
	p.client, p.server = nil, nil
}

func (p *port) watch() {
	for {
		p.mu.Lock()
		var tick <-chan time.Time
		if p.client == nil || p.filters > 0 || time.Now().Before(p.busyUntil) {
			tick = time.After(probeInterval)
		}
		p.mu.Unlock()
		select {
		case <-p.closing:
			return
		case <-p.wakeWatch:
		case <-tick:
			p.info.Forget()
			p.info.Get()
		}
	}
}

func (p *port) PostSend(batch []verbs.Send) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return 0, verbs.ErrClosed
	} else if p.client == nil {
		return 0, errGone
	}
	posted, err := p.client.data.send(batch)
	var longest time.Duration
	for i := range batch[:posted] {
		longest = max(longest, batch[i].Timeout)
	}
	if now := time.Now(); now.Add(longest).After(p.busyUntil) {
		if now.After(p.busyUntil) {
			signal(p.wakeWatch)
		}
		p.busyUntil = now.Add(longest)
	}
	switch {
	case isGone(err):
		p.lose()
		return posted, errGone
	case errors.Is(err, syscall.EAGAIN):
		return posted, errors.New("ibsim has stopped reading")
	}
	return posted, err
}

func (p *port) Poll(out []verbs.Completion) (int, error) {
	for {
		p.mu.Lock()
		client, closed := p.client, p.closed
		count := copy(out[:(len(out)+1)/2], p.pending) // half, so that a flood cannot starve responses
		p.pending = slices.Delete(p.pending, 0, count)
		if client != nil && p.interrupted {
			p.interrupted = false
			client.data.arrival.SetDeadline(time.Time{})
		}
		drained := len(p.pending) == 0
		p.mu.Unlock()

		switch {
		case closed:
			return 0, verbs.ErrClosed
		case client == nil && count == 0:
			<-p.wakePoll
		case client != nil && count < len(out) && (drained || out[count-1].Kind == verbs.Received):
			received, err := client.data.receive(out[count:], count == 0)
			count += received
			if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
				p.mu.Lock()
				if p.client == client {
					p.lose()
				}
				p.mu.Unlock()
			}
		}
		if count > 0 {
			return count, nil
		}
	}
}

// notify queues a completion, and wakes Poll wherever it waits.
func (p *port) notify(c verbs.Completion) {
	p.pending = append(p.pending, c)
	signal(p.wakePoll)
	if p.client != nil && !p.interrupted {
		p.interrupted = true
		p.client.data.arrival.Interrupt()
	}
}

func (p *port) Listen(verbs.Filter) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return verbs.ErrClosed
	} else if p.client == nil {
		return errGone
	}
	if p.server == nil {
		if err := p.serve(); err != nil {
			return err
		}
	}
	p.filters++
	signal(p.wakeWatch)
	return nil
}

func (p *port) Unlisten(verbs.Filter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.filters--; p.filters == 0 && p.server != nil {
		p.server.detach()
		p.server = nil
	}
}

// serve makes the attachment that gets the node's unsolicited MADs.
func (p *port) serve() error {
	server, err := attach(p.base, p.node, true)
	if errors.Is(err, errRefused) {
		return fmt.Errorf("%w: ibsim lets one process serve on a node, and this node has one (OpenSM, perhaps), "+
			"or ibsim's ten slots are taken; mount with --attach NODE to serve on another", verbs.ErrMethodInUse)
	} else if err != nil {
		return err
	}
	p.server = server
	p.running.Go(func() { p.relayRequests(server) })
	return nil
}

func (p *port) relayRequests(server *attachment) {
	var batch [batchSize]verbs.Completion
	for {
		count, err := server.data.receive(batch[:], true)
		if err != nil {
			return
		}
		p.mu.Lock()
		for _, c := range batch[:count] {
			if len(p.pending) < verbs.RecvDepth {
				c.MAD = slices.Clone(c.MAD)
				p.notify(c)
			}
		}
		p.mu.Unlock()
	}
}

func (p *port) Close() error {
	p.mu.Lock()
	if !p.closed {
		p.closed = true
		p.disconnect()
		close(p.closing)
		signal(p.wakePoll)
	}
	p.mu.Unlock()
	p.running.Wait()
	return nil
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
