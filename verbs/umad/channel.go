package umad

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"madfs/verbs"
)

// channel is one descriptor in a port's epoll set. The port's lock guards its fields.
type channel struct {
	descriptor
	node node
	// filter is what a listener's channel is registered for; zero on any other.
	filter verbs.Filter
	// transfers counts the RMPP sends that closing it would cut short.
	transfers int
}

// agent is one registration with the kernel.
type agent struct {
	channel *channel
	id      agentID
}

// openAgent registers on a new channel. The port's lock is held.
func (p *port) openAgent(n node, r registration) (agent, error) {
	file, err := p.host.open("/dev/infiniband/" + n.file)
	if err != nil {
		return agent{}, explainOpen(err)
	}
	if now, _ := p.host.node(n.file); now != n {
		file.close()
		return agent{}, verbs.ErrDeviceGone // and its number may be another's by now
	}
	id, err := file.register(r)
	if errors.Is(err, unix.EPIPE) {
		err = verbs.ErrDeviceGone
	}
	if err == nil {
		err = p.epoll.Add(file.fd())
	}
	if err != nil {
		file.close()
		return agent{}, fmt.Errorf("register on %s: %w", n.file, err)
	}
	c := &channel{descriptor: file, node: n}
	p.channels[int32(file.fd())] = c
	return agent{c, id}, nil
}

// isOpen reports whether c has yet to be closed. The port's lock is held.
func (p *port) isOpen(c *channel) bool { return p.channels[int32(c.fd())] == c }

// closeChannel unregisters c's agents, which ends their sends with no record.
// The port's lock is held.
func (p *port) closeChannel(c *channel) {
	delete(p.channels, int32(c.fd()))
	p.epoll.Remove(c.fd())
	c.close()
}

func explainOpen(err error) error {
	switch {
	case errors.Is(err, unix.EACCES):
		return fmt.Errorf("%w; run as root, or give your group access with a udev rule", err)
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("%w; the device belongs to another network namespace, or this container may not use it", err)
	case errors.Is(err, unix.ENOENT):
		return fmt.Errorf("%w; in a container, pass it in (such as with --device /dev/infiniband)", err)
	case errors.Is(err, unix.ENXIO):
		return fmt.Errorf("%w: %w", verbs.ErrDeviceGone, err)
	}
	return err
}
