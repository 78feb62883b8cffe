package umad

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"madfs/verbs"
	"madfs/verbs/mad"
)

// frameSize is the size of a single packet with its header.
const frameSize = HeaderSize + mad.Size

// batch is the packets of one system call.
type batch struct {
	frames []byte
	// reposts marks the requests of which the kernel may hold an earlier attempt.
	reposts [verbs.SendDepth]bool
}

func (p *port) PostSend(sends []verbs.Send) (posted int, err error) {
	info := p.Info()
	for posted < len(sends) && err == nil {
		var n int
		if next := &sends[posted]; !next.MAD.Whole() || !next.MAD.RMPPActive() {
			n, err = p.postPackets(sends[posted:], info)
		} else if err = p.postMessage(next, info); err == nil {
			n = 1
		}
		posted += n
	}
	return posted, err
}

// postPackets posts the leading sends that are single packets for one channel.
// Unless it fails it posts at least one.
func (p *port) postPackets(sends []verbs.Send, info *verbs.Info) (int, error) {
	c, err := p.encodePackets(sends, info)
	if err != nil {
		return 0, err
	}
	sends = sends[:len(p.batch.frames)/frameSize]
	p.mu.Lock()
	p.held.add(sends, p.batch.reposts[:])
	p.mu.Unlock()

	// A refusal after the first frame shows only as a short count. The caller comes
	// back with that frame first, and then gets its errno.
	written, err := c.write(p.batch.frames, frameSize)
	posted := written / frameSize
	if posted < len(sends) {
		p.mu.Lock()
		p.held.takeBack(sends[posted:])
		p.mu.Unlock()
	}
	if err != nil {
		err = p.explainWrite(err, c, &sends[0], p.batch.reposts[0])
	}
	return posted, err
}

// encodePackets fills the batch. A bad send ends it, and is an error only if first.
func (p *port) encodePackets(sends []verbs.Send, info *verbs.Info) (c *channel, err error) {
	p.mu.Lock()
	clients, trouble := p.clients, p.trouble
	p.mu.Unlock()
	if trouble != nil {
		return nil, trouble
	}
	p.batch.frames = p.batch.frames[:0]
	for i := range sends[:min(len(sends), verbs.SendDepth)] {
		s := &sends[i]
		var from agent
		var h Header
		if err = checkPacket(s.MAD); err == nil {
			from, err = clients.sender(s.MAD)
		}
		if err != nil || s.MAD.RMPPActive() || i > 0 && from.channel != c {
			break
		}
		if h, err = p.header(s, info); err != nil {
			break
		}
		c, h.Agent = from.channel, uint32(from.id)
		p.batch.frames = appendPacket(p.batch.frames, &h, s.MAD)
	}
	if c == nil {
		return nil, err
	}
	return c, nil
}

func checkPacket(m mad.MAD) error {
	switch {
	case !m.Whole():
		return fmt.Errorf("a MAD of %d bytes is shorter than its headers", len(m))
	case len(m) > mad.Size && !m.RMPPActive():
		return fmt.Errorf("a MAD of %d bytes needs RMPP; one packet holds %d", len(m), mad.Size)
	}
	return nil
}

// appendPacket appends a frame of [frameSize] bytes.
func appendPacket(dst []byte, h *Header, m mad.MAD) []byte {
	var padding [mad.Size]byte
	return append(append(h.AppendTo(dst), m...), padding[len(m):]...)
}

// header returns a send's header, less its agent.
func (p *port) header(s *verbs.Send, info *verbs.Info) (h Header, err error) {
	h.TimeoutMS = milliseconds(s.Timeout)
	if s.MAD.Class().IsSMP() {
		// QP0 knows no partitions, service levels or GRH.
		h.Address = mad.Address{LID: s.To.LID, PathBits: s.To.PathBits}
		return h, nil
	}
	h.Address = s.To
	h.Address.QP = cmp.Or(s.To.QP, mad.QP1)
	if h.PKeySlot, err = p.monitor.pkeySlot(info, s.To.PKey); err != nil {
		return h, err
	}
	switch grh := &h.Address.GRH; {
	case !grh.Present && info.NeedsGRH:
		err = errors.New("this port needs a GRH, so it reaches its peers by GID, not by LID")
	case grh.Present && !grh.HasSource && info.Ethernet:
		grh.SourceIndex, err = p.monitor.sourceGID(grh.GID)
	case !grh.HasSource:
		grh.SourceIndex = 0 // the port's own GUID
	}
	return h, err
}

// milliseconds rounds up: to the kernel, 0 means that no response is wanted.
func milliseconds(d time.Duration) uint32 {
	d = min(max(d, 0), math.MaxInt32*time.Millisecond)
	return uint32((d + time.Millisecond - 1) / time.Millisecond)
}

// explainWrite names the cause of a refusal, and stops a port whose device has gone.
func (p *port) explainWrite(err error, c *channel, s *verbs.Send, repost bool) error {
	switch {
	case errors.Is(err, unix.EIO):
		p.fail(c, verbs.ErrDeviceGone)
		p.mu.Lock()
		defer p.mu.Unlock()
		return cmp.Or(p.trouble, verbs.ErrDeviceGone)
	case errors.Is(err, unix.EINVAL):
		return explainInvalid(s, c.node.port.number, repost)
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.EPERM):
		return fmt.Errorf("a security policy forbids this class or P_Key: %w", err)
	case errors.Is(err, unix.ENODATA):
		return fmt.Errorf("the source GID is no longer in the port's table: %w", err)
	case s.To.GRH.Present && !errors.Is(err, unix.ENOMEM):
		return fmt.Errorf("cannot reach %v: %w", s.To.GRH.GID, err)
	}
	return fmt.Errorf("write to %s: %w", c.node.file, err)
}

// explainInvalid picks among the kernel's many reasons for EINVAL.
func explainInvalid(s *verbs.Send, from mad.PortNum, repost bool) error {
	m := s.MAD.Padded(new([mad.Size]byte))
	directed := m.Class() == mad.ClassSubnDirected
	var reason string
	switch hops := m.Hops(); {
	case repost:
		return verbs.ErrStillHeld
	case directed && len(hops) == 0:
		reason = "the HCA refused this SMP; a wrong M_Key or a virtual function can cause that"
	case directed && !m.Returning() && from != 0 && mad.PortNum(hops[0]) != from:
		reason = fmt.Sprintf("a directed route from here must start 0,%d", from)
	case directed:
		reason = "the kernel refused the directed route"
	case m.IsResponse():
		return verbs.ErrStillHeld // an earlier copy has yet to leave
	default:
		reason = "the kernel refused the address"
	}
	return fmt.Errorf("%s: %w", reason, unix.EINVAL)
}
