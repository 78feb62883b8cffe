package sim

import (
	"math"
	"slices"

	"madfs/verbs/mad"
)

// counter is an index into counters. Fields of one name share one counter, whatever
// their attribute, and each shows as much of it as fits.
type counter uint8

const counterCount = 32

type counters [counterCount]uint64

func (c *counters) add(which counter, amount uint64) {
	if c[which] += amount; c[which] < amount {
		c[which] = math.MaxUint64
	}
}

// direction holds the counters of traffic one way.
type direction struct{ data, packets, unicast counter }

func (c *counters) addTraffic(way direction, packets uint64) {
	const wordsInPacket = 72 // a MAD with its headers and invariant CRC
	c.add(way.data, wordsInPacket*packets)
	c.add(way.packets, packets)
	c.add(way.unicast, packets)
}

// counterView is a counter as one attribute shows it.
type counterView struct {
	field      *mad.Field
	counter    counter
	selectByte int // of a Set, whose selectBit clears the counter
	selectBit  byte
}

// counterAttributes has the widest first, so that the busiest counters lie together.
var counterAttributes = []*mad.Attribute{
	mad.PortCountersExtended, mad.PortCounters, mad.PortRcvErrorDetails, mad.PortXmitDiscardDetails,
}

var counterNames, counterViews = func() ([]string, map[mad.AttrID][]counterView) {
	var names []string
	views := map[mad.AttrID][]counterView{}
	for _, a := range counterAttributes {
		for _, field := range a.Fields {
			selection := make([]byte, a.Size)
			if !a.SelectCounter(field, selection) {
				continue
			}
			if !slices.Contains(names, field.Name) {
				names = append(names, field.Name)
			}
			at := slices.IndexFunc(selection, func(b byte) bool { return b != 0 })
			views[a.ID] = append(views[a.ID], counterView{field, counter(slices.Index(names, field.Name)), at, selection[at]})
		}
	}
	if len(names) != counterCount {
		panic("sim: counterCount does not match the attribute table")
	}
	return names, views
}()

// counterNamed finds a counter by any name that the attribute table has for it.
func counterNamed(name string) (counter, bool) {
	for _, a := range counterAttributes {
		if field := a.Field(name); field != nil && field.Counter {
			return counter(slices.Index(counterNames, field.Name)), true
		}
	}
	return 0, false
}

func mustCounter(name string) counter {
	which, ok := counterNamed(name)
	if !ok {
		panic("sim: no counter " + name)
	}
	return which
}

var (
	sent     = direction{mustCounter("PortXmitData"), mustCounter("PortXmitPkts"), mustCounter("PortUnicastXmitPkts")}
	received = direction{mustCounter("PortRcvData"), mustCounter("PortRcvPkts"), mustCounter("PortUnicastRcvPkts")}

	linkDowned        = mustCounter("LinkDownedCounter")
	relayErrors       = mustCounter("PortRcvSwitchRelayErrors")
	dlidMappingErrors = mustCounter("PortDLIDMappingErrors")
	xmitDiscards      = mustCounter("PortXmitDiscards")
	inactiveDiscards  = mustCounter("PortInactiveDiscards")
	vl15Dropped       = mustCounter("VL15Dropped")
	qp1Dropped        = mustCounter("QP1Dropped")

	pcPortSelect    = mad.PortCounters.MustField("PortSelect")
	pcCounterSelect = mad.PortCounters.MustField("CounterSelect")
)

func perfClassInfo(extra uint64) []byte {
	return withValues(mad.ClassPortInfo, map[string]uint64{
		"BaseVersion": 1, "ClassVersion": 1, "RespTimeValue": 18,
		"CapabilityMask":  mad.PerfExtendedWidth | mad.PerfXmitWait | mad.PerfQP1Dropped | extra,
		"CapabilityMask2": mad.Perf2AdditionalCounters,
	})
}

var hostPerfInfo, switchPerfInfo = perfClassInfo(0), perfClassInfo(mad.PerfAllPortSelect)

// answerPerf answers a Get or Set of performance management in place.
func answerPerf(m mad.MAD, n *node) mad.Status {
	payload, set, views := m.Payload(), m.Method() == mad.MethodSet, counterViews[m.Attr()]
	switch {
	case m.Version() != mad.ClassPerf.UsualVersion():
		return mad.StatusBadVersion
	case m.Attr() == mad.ClassPortInfo.ID && !set:
		clear(payload)
		if copy(payload, hostPerfInfo); n.isSwitch {
			copy(payload, switchPerfInfo)
		}
		return 0
	case views == nil:
		return mad.StatusUnsupportedAttribute
	}
	number, selected := pcPortSelect.Get(payload), pcCounterSelect.Get(payload)
	ports := n.countedPorts(mad.PortNum(number))
	if len(ports) == 0 {
		return mad.StatusInvalidValue
	}
	var totals counters
	for i := range ports {
		for _, view := range views {
			if set && payload[view.selectByte]&view.selectBit != 0 {
				ports[i].counters[view.counter] = 0
			}
			totals.add(view.counter, ports[i].counters[view.counter])
		}
	}
	clear(payload)
	pcPortSelect.Set(payload, number)
	pcCounterSelect.Set(payload, selected)
	for _, view := range views {
		if total := totals[view.counter]; total != 0 {
			view.field.Set(payload, min(total, math.MaxUint64>>(64-view.field.Bits)))
		}
	}
	return 0
}

// countedPorts returns the ports that a PortSelect means; none if it is invalid.
func (n *node) countedPorts(number mad.PortNum) []port {
	switch {
	case number == mad.AllPorts && n.isSwitch:
		return n.ports[1:]
	case int(number) >= len(n.ports), number == 0 && siEnhancedPort0.Get(n.switchInfo[:]) == 0:
		return nil
	}
	return n.ports[number : number+1]
}
