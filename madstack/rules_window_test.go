package madstack_test

import (
	"testing"
	"time"

	"madfs/madstack"
	"madfs/madstack/internal/fake"
	"madfs/verbs"
	"madfs/verbs/mad"
)

// queue sends count requests that nobody hears the end of.
func (r *rig) queue(agent *madstack.Agent, count int, send func(i int) *madstack.Send) {
	r.Helper()
	for i := range count {
		must(r, agent.Send(send(i)))
	}
}

func toManyNodes(i int) *madstack.Send { return get(mad.ClassPerf, mad.LID(100+i)) }
func toOneNode(int) *madstack.Send     { return get(mad.ClassPerf, 5) }

func TestRule13EachWindow(t *testing.T) {
	for name, c := range map[string]struct {
		window int
		send   func(int) *madstack.Send
	}{
		"SMPs of both classes": {4, func(i int) *madstack.Send {
			return []*madstack.Send{get(mad.ClassSubn, mad.LID(100+i)), directedGet(mad.Route("\x01").Then(mad.PortNum(i)))}[i%2]
		}},
		"GMPs":     {64, toManyNodes},
		"the SA":   {16, func(int) *madstack.Send { return get(mad.ClassSA, fake.SMLID) }},
		"one node": {4, func(i int) *madstack.Send { return get([]mad.Class{mad.ClassPerf, mad.ClassCongestion}[i%2], 5) }},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(r *rig) {
				r.queue(r.agent, 100, c.send)
				r.queue(r.register(nil), 100, c.send)
				wires := r.left(c.window)
				equal(r, "queued", r.stats().Queued, 200-c.window)
				r.device.Answer(wires[0])
				r.left(1)
			})
		})
	}
}

func TestRule13WindowsAreConfigured(t *testing.T) {
	onDevice(t, verbs.Traits{}, &madstack.Config{SMPWindow: 9, GMPWindow: 2}, func(r *rig) {
		r.queue(r.agent, 20, toManyNodes)
		r.posted(2)
		r.queue(r.agent, 20, func(int) *madstack.Send { return directedGet("\x01") })
		r.posted(9)
		for _, bad := range []madstack.Config{{SMPWindow: -1}, {GMPWindow: madstack.MaxWindow + 1}} {
			_, err := madstack.Open(fake.New(verbs.Traits{}), &bad)
			equal(r, "refused", err != nil, true)
		}
	})
}

func TestRule13QueuedClocksDoNotRun(t *testing.T) {
	onDevice(t, verbs.Traits{}, &madstack.Config{GMPWindow: 1}, func(r *rig) {
		r.queue(r.agent, 30, toManyNodes)
		last := r.send(get(mad.ClassPerf, 5))
		r.sleep(time.Minute)
		last.ended(madstack.ErrTimeout, 1)
		equal(r, "end", last.endedAt, 30*50*time.Millisecond+timeout)
	})
}

func TestRule13AgentsTakeTurns(t *testing.T) {
	for _, send := range []func(int) *madstack.Send{toManyNodes, toOneNode} {
		onDevice(t, verbs.Traits{}, &madstack.Config{GMPWindow: 8}, func(r *rig) {
			for number := range mad.Modifier(3) {
				r.queue(r.register(nil), 1000, func(i int) *madstack.Send {
					s := send(i)
					s.MAD.SetModifier(number)
					return s
				})
			}
			var served [3]int
			for wires, round := r.device.Take(), 0; round < 300; round++ {
				r.device.Answer(wires[0])
				wires = append(wires[1:], r.posted(1)[0])
				served[wires[len(wires)-1].MAD.Modifier()]++
			}
			equal(r, "shares", served, [3]int{100, 100, 100})
		})
	}
}

func TestRule13FullNodeBlocksNoOther(t *testing.T) {
	onPlain(t, func(r *rig) {
		r.queue(r.agent, 1000, toOneNode)
		r.posted(4)
		r.queue(r.agent, 10, toManyNodes)
		r.posted(10)
	})
}

func TestRule13UrgentSendGoesFirst(t *testing.T) {
	onDevice(t, verbs.Traits{}, &madstack.Config{GMPWindow: 1}, func(r *rig) {
		r.queue(r.agent, 10, toManyNodes)
		urgent := get(mad.ClassPerf, 5)
		urgent.Urgent = true
		r.send(urgent)
		r.device.Answer(r.posted(1)[0])
		equal(r, "next", r.posted(1)[0].To.LID, 5)
	})
}

func TestRule13DeadNodesGiveUpTheirPlaces(t *testing.T) {
	onSim(t, func(r *rig) {
		r.control("drop", "lid:5", "100")
		r.queue(r.agent, 8, func(int) *madstack.Send { return get(mad.ClassSubn, 5) })
		live := r.send(get(mad.ClassSubn, 6))
		r.sleep(timeout)
		live.ended(nil, 1)
		equal(r, "the wait", live.endedAt <= 100*time.Millisecond, true)
	})
}

func TestRule13AtMost128InFlightTombstonesIncluded(t *testing.T) {
	onDevice(t, verbs.Traits{TimesAttempts: true}, nil, func(r *rig) {
		var agents []*madstack.Agent
		for i := range 200 {
			agents = append(agents, r.register(nil))
			r.queue(agents[i], 1, func(int) *madstack.Send { return toManyNodes(i) })
		}
		r.sleep(timeout / 2)
		wires := r.posted(128)
		for _, agent := range agents[:128] {
			agent.Close()
		}
		r.posted(0)
		equal(r, "in flight", r.stats().InFlight, 128)
		r.device.Expire(wires[0])
		r.device.Answer(wires[1])
		r.posted(2)
	})
}

func TestRule13GreedyAgentLeavesRoom(t *testing.T) {
	onPlain(t, func(r *rig) {
		r.queue(r.agent, 1000, toManyNodes)
		r.sleep(timeout / 2)
		r.posted(120)
		r.queue(r.register(nil), 2, toOneNode)
		r.posted(2)
	})
}

func TestRule13NoTimeoutIsNoWayRound(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.queue(r.agent, 100, func(int) *madstack.Send {
			s := directedGet("\x01")
			s.Timeout = 0
			return s
		})
		r.left(4)
		r.sleep(50*time.Millisecond - 1)
		r.left(0)
		r.sleep(1)
		r.left(4)
	})
}
