package umad

import (
	"errors"
	"fmt"
	"time"

	"madfs/verbs"
	"madfs/verbs/mad"
)

// An RMPP send lives in the kernel until the peer has acknowledged it, and dies
// with its registration. The kernel routes the acknowledgements like any MAD:
//
//   - Those of a request are responses, and reach the agent that sent it. Each
//     request takes a new registration and so a new TID, since a peer ignores one
//     that it has seen in the last ten seconds.
//   - Those of a reply are requests with the reply's method, so the reply must
//     leave by the agent that owns that method. A Set is answered by GetResp, and
//     so needs the owner of Get.
//
// The kernel reports no successful send. So a message that expects no response is
// given a timeout all the same, and its timeout record, which follows the last
// acknowledgement, tells that the registration is free.

const (
	// kernelACKWait is the longest that the kernel waits for an acknowledgement.
	kernelACKWait = 2 * time.Second
	// minTransferTimeout makes the kernel set that wait for each segment. With less,
	// it takes the first segment's deadline for the length of the later waits, so
	// a lost segment is never resent and the send never ends.
	minTransferTimeout = kernelACKWait + time.Millisecond

	// A transfer that is aborted leaves no record, so waits for one have limits.
	segmentAllowance = 2 * time.Millisecond
	giveUpSlack      = 10 * time.Second
	minLinger        = 750 * time.Millisecond
	maxLinger        = 30 * time.Second
)

// transfer is an RMPP send that the kernel is working on.
type transfer struct {
	key     transferKey
	channel *channel
	giveUp  *time.Timer
	// oneWay marks a send that expects no response. Its sender takes it for done,
	// so Close waits for it, but not past linger.
	oneWay bool
	linger time.Time
}

// transferKey tells transfers apart as the kernel does.
type transferKey struct {
	request requestKey
	// For a reply only:
	tid mad.TID
	lid mad.LID
	gid mad.GID
}

func replyKey(m mad.MAD, to mad.Address) transferKey {
	if to.GRH.Present {
		return transferKey{request: keyOf(m), tid: m.TID(), gid: to.GRH.GID}
	}
	return transferKey{request: keyOf(m), tid: m.TID(), lid: to.LID}
}

// postMessage posts an RMPP-active MAD.
func (p *port) postMessage(s *verbs.Send, info *verbs.Info) error {
	switch {
	case len(s.MAD) > mad.MaxMessage:
		return fmt.Errorf("a message of %d bytes is over the limit of %d MiB", len(s.MAD), mad.MaxMessage>>20)
	case s.MAD.RMPPControl():
		return errors.New("RMPP's ACK, STOP and ABORT packets are the kernel's to send")
	}
	h, err := p.header(s, info)
	if err != nil {
		return err
	}
	h.Retries = uint32(max(s.Retries, 0))
	from, t, err := p.beginTransfer(s)
	if err != nil {
		return err
	}
	if t == nil {
		h.TimeoutMS = 0
	} else if t.oneWay || len(s.MAD) > mad.Size {
		h.TimeoutMS = max(h.TimeoutMS, milliseconds(minTransferTimeout))
	}
	h.Agent = uint32(from.id)
	frame := append(h.AppendTo(make([]byte, 0, HeaderSize+len(s.MAD))), s.MAD...)
	if _, err = from.channel.write(frame, len(frame)); err != nil {
		err = p.explainWrite(err, from.channel, s, false)
		p.abandon(t)
	}
	return err
}

// beginTransfer finds or makes the agent for s. A reply of one packet is on its
// way once written, so it needs no transfer.
func (p *port) beginTransfer(s *verbs.Send) (from agent, t *transfer, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trouble != nil {
		return from, nil, p.trouble
	}
	if p.clients.noGMP != nil {
		return from, nil, p.clients.noGMP
	}
	m := s.MAD
	key := transferKey{request: keyOf(m)}
	if m.IsResponse() {
		key = replyKey(m, s.To)
	}
	switch {
	case p.transfers[key] != nil:
		err = verbs.ErrStillHeld
	case !m.IsResponse():
		from, err = p.openAgent(p.clients.gmp.channel.node, registration{qp: mad.QP1, rmpp: true})
	case len(m) > mad.Size:
		from, err = p.openReplier(m)
	default:
		owner, ok := p.ackOwner(m)
		if !ok {
			return p.clients.rmpp, nil, nil
		}
		return owner, nil, nil
	}
	if err != nil {
		return from, nil, err
	}
	sending := segmentAllowance * time.Duration(len(m)/m.Class().PayloadSize())
	t = &transfer{
		key: key, channel: from.channel,
		oneWay: s.Timeout <= 0 || m.IsResponse(), linger: time.Now().Add(min(minLinger+sending, maxLinger)),
	}
	patience := time.Duration(milliseconds(s.Timeout))*time.Millisecond + kernelACKWait*time.Duration(max(s.Retries, 0)+1)
	t.giveUp = time.AfterFunc(sending+patience+giveUpSlack, func() { p.abandon(t) })
	p.transfers[key] = t
	from.channel.transfers++
	return from, t, nil
}

// ackFilter selects the acknowledgements of a reply.
func ackFilter(reply mad.MAD) verbs.Filter {
	return verbs.Filter{Class: reply.Class(), Version: reply.Version(), OUI: reply.OUI(), Methods: mad.Methods(reply.Method())}
}

// ackOwner finds the listener that gets a reply's acknowledgements. The lock is held.
func (p *port) ackOwner(reply mad.MAD) (agent, bool) {
	acks := ackFilter(reply)
	for _, c := range p.channels {
		if isEmpty(without(acks, c.filter)) {
			return agent{channel: c}, true // a channel's first agent is number 0
		}
	}
	return agent{}, false
}

// openReplier is ackOwner, but registers for the method if need be.
func (p *port) openReplier(reply mad.MAD) (agent, error) {
	if owner, ok := p.ackOwner(reply); ok {
		return owner, nil
	}
	acks := ackFilter(reply)
	if err := acks.Validate(); err != nil {
		return agent{}, err
	}
	owner, err := p.openListener(acks)
	if err != nil {
		return agent{}, fmt.Errorf("a reply of several packets could not get its acknowledgements: %w", err)
	}
	return owner, nil
}

// transferEndedBy finds the transfer that a response or timeout record ends, if
// any. The lock is held.
func (p *port) transferEndedBy(c *channel, h *Header, m mad.MAD) *transfer {
	if c.transfers == 0 {
		return nil
	}
	key := transferKey{request: keyOf(m)}
	if c.filter.Class != 0 {
		key = replyKey(m, h.Address)
	}
	if t := p.transfers[key]; t != nil && t.channel == c {
		return t
	}
	return nil
}

// abandon ends a transfer that will leave no record, unless it has ended.
func (p *port) abandon(t *transfer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t != nil && p.transfers[t.key] == t {
		p.endTransfer(t)
	}
}

// endTransfer frees the registration, if only t needed it. The lock is held.
func (p *port) endTransfer(t *transfer) {
	t.giveUp.Stop()
	delete(p.transfers, t.key)
	c := t.channel
	c.transfers--
	if c.filter.Class == 0 {
		p.closeChannel(c)
	} else if c.transfers == 0 {
		p.syncListeners()
	}
}

// finishTransfers reads the channels of a closed port until its one-way transfers
// have ended or run out of time.
func (p *port) finishTransfers() {
	var latest time.Time
	underWay := func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		latest = time.Time{}
		for _, t := range p.transfers {
			if t.oneWay && t.linger.After(latest) {
				latest = t.linger
			}
		}
		return time.Now().Before(latest)
	}
	r := &reader{port: p} // Poll's caller may still be using the buffer of the other
	r.out = make([]verbs.Completion, readBatch)
	for underWay() && r.err == nil {
		p.epoll.SetDeadline(latest)
		_ = p.epoll.Await(r) // the loop sees the deadline
	}
}
