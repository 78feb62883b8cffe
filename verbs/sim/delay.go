package sim

import (
	"container/heap"
	"time"

	"madfs/verbs/mad"
)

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
