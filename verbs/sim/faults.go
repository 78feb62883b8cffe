package sim

import (
	"container/heap"
	"math/rand/v2"
	"time"

	"madfs/verbs/mad"
)

// faults holds what goes wrong with the requests that reach one node. Responses are
// spared, so that each fault strikes a round trip once.
type faults struct {
	interference
	busy     uint64 // requests yet to be refused
	redirect *port
}

// interference is the faults that can be set for all nodes at once.
type interference struct {
	dropPercent float64
	delay       time.Duration
	duplicate   bool
}

func (f *Fabric) seed(seed uint64) { f.losses = rand.New(rand.NewPCG(seed, 0)) }

// interfere delivers a request that has reached a port, as far as its node's faults allow.
func (f *Fabric) interfere(pkt *packet, at *port) {
	faults := &at.node.faults
	if faults.dropPercent > 0 && f.losses.Float64()*100 < faults.dropPercent {
		f.release(pkt)
		return
	}
	if faults.duplicate {
		twin := f.newPacket(pkt.mad)
		twin.envelope = pkt.envelope
		f.deliverAfter(faults.delay, twin, at)
	}
	f.deliverAfter(faults.delay, pkt, at)
}

var redirection = withValues(mad.ClassPortInfo, map[string]uint64{
	"BaseVersion": 1, "RespTimeValue": 18,
	"RedirectP_Key": uint64(mad.DefaultPKey), "RedirectQP": uint64(mad.QP1), "RedirectQ_Key": uint64(mad.QP1QKey),
})

// turnAway makes a request into a busy or redirecting response, if the node is to give one.
func (f *Fabric) turnAway(pkt *packet, n *node) bool {
	busy, redirected := n.faults.busy > 0, n.faults.redirect != nil && pkt.destQP == mad.QP1
	if method := pkt.mad.Method(); !busy && !redirected || method == mad.MethodSend || method == mad.MethodTrap {
		return false
	}
	pkt.single()
	m := pkt.mad
	if busy {
		n.faults.busy--
		m.MakeResponse(mad.StatusBusy)
		return true
	}
	payload := m.Payload()
	clear(payload[copy(payload, redirection):])
	cpiClassVersion.Set(payload, uint64(m.Version()))
	cpiRedirectLID.Set(payload, uint64(n.faults.redirect.lid))
	version := m.Version()
	m.Init(m.Class(), m.Method(), mad.ClassPortInfo.ID, 0)
	m.SetVersion(version)
	m.MakeResponse(mad.StatusRedirect)
	return true
}

// Past either bound, a packet that should be delayed is lost.
const (
	maxDelayedPackets = 1 << 16
	maxDelayedBytes   = 2 * mad.MaxMessage
)

// delayLine holds packets until they are due, in a heap.
type delayLine struct {
	waiting []delayedPacket
	bytes   int
	serial  uint64
	timer   *time.Timer
}

type delayedPacket struct {
	due    time.Time
	serial uint64 // keeps packets that are due together in order
	packet *packet
	at     *port
}

func (d *delayLine) Len() int      { return len(d.waiting) }
func (d *delayLine) Swap(i, j int) { d.waiting[i], d.waiting[j] = d.waiting[j], d.waiting[i] }
func (d *delayLine) Push(x any)    { d.waiting = append(d.waiting, x.(delayedPacket)) }

func (d *delayLine) Less(i, j int) bool {
	a, b := &d.waiting[i], &d.waiting[j]
	return a.due.Before(b.due) || a.due.Equal(b.due) && a.serial < b.serial
}

func (d *delayLine) Pop() any {
	last := d.waiting[len(d.waiting)-1]
	d.waiting = d.waiting[:len(d.waiting)-1]
	return last
}

func (d *delayLine) discard() {
	if d.timer != nil {
		d.timer.Stop()
	}
	*d = delayLine{}
}

func (f *Fabric) deliverAfter(delay time.Duration, pkt *packet, at *port) {
	d := &f.delayed
	switch {
	case delay == 0:
		f.deliver(pkt, at)
	case d.Len() == maxDelayedPackets || d.bytes+len(pkt.mad) > maxDelayedBytes:
		f.release(pkt)
	default:
		d.serial++
		d.bytes += len(pkt.mad)
		heap.Push(d, delayedPacket{time.Now().Add(delay), d.serial, pkt, at})
		if d.timer == nil {
			d.timer = time.AfterFunc(delay, f.deliverDue)
		} else if d.waiting[0].packet == pkt {
			d.timer.Reset(delay)
		}
	}
}

func (f *Fabric) deliverDue() {
	f.mu.Lock()
	defer f.mu.Unlock()
	d, now := &f.delayed, time.Now()
	for d.Len() > 0 && !d.waiting[0].due.After(now) {
		f.deliverEarliest()
	}
	if d.Len() > 0 {
		d.timer.Reset(time.Until(d.waiting[0].due))
	}
}

func (f *Fabric) deliverEarliest() {
	next := heap.Pop(&f.delayed).(delayedPacket)
	f.delayed.bytes -= len(next.packet.mad)
	f.deliver(next.packet, next.at)
}
