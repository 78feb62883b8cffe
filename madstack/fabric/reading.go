package fabric

import (
	"slices"
	"strings"
	"time"

	"madfs/verbs/mad"
)

// Counter is one of a port's counters, whichever attribute it is read from.
type Counter struct {
	Name string
	// IsError is set for those that ibqueryerrors reports, PortXmitWait among them.
	IsError bool

	index           int
	basic, extended *mad.Field // in PortCounters and PortCountersExtended; either may be nil
}

const counterCount = 22

var allCounters = func() (all []*Counter) {
	for _, attr := range [...]*mad.Attribute{mad.PortCounters, mad.PortCountersExtended} {
		for _, f := range attr.Fields {
			if f.Counter && !slices.ContainsFunc(all, func(c *Counter) bool { return c.Name == f.Name }) {
				traffic := strings.HasSuffix(f.Name, "Data") || strings.HasSuffix(f.Name, "Pkts")
				all = append(all, &Counter{
					Name: f.Name, IsError: !traffic && f.Name != "QP1Dropped", index: len(all),
					basic: mad.PortCounters.Field(f.Name), extended: mad.PortCountersExtended.Field(f.Name),
				})
			}
		}
	}
	return all
}()

// AllCounters lists the counters, in wire order. Callers must not change it.
func AllCounters() []*Counter { return allCounters }

// Reading is a port's counters at one moment, each in the most bits that the device has.
type Reading struct {
	Port *Port
	Time time.Time

	values             [counterCount]uint64
	present, saturated uint32 // by index
	due                uint8  // responses still to come
}

// Value returns a counter, and whether it was read and the device has it.
func (r *Reading) Value(c *Counter) (uint64, bool) {
	return r.values[c.index], r.present>>c.index&1 != 0
}

// Saturated reports whether a counter has stopped at its maximum.
func (r *Reading) Saturated(c *Counter) bool { return r.saturated>>c.index&1 != 0 }

// HasErrors reports whether any error counter is above 0.
func (r *Reading) HasErrors() bool {
	for i := range allCounters {
		if allCounters[i].IsError && r.values[i] != 0 {
			return true
		}
	}
	return false
}

// take reads from a payload of attr the counters that are best read from it.
func (r *Reading) take(attr *mad.Attribute, payload []byte, a *agent) {
	for i := range allCounters {
		field, from := allCounters[i].basic, mad.PortCounters
		// Without the additional counters, PortCountersExtended holds only traffic.
		if c := allCounters[i]; a.allExtended || a.extended && (c.basic == nil || c.extended.Offset < additionalOffset) {
			field, from = c.extended, mad.PortCountersExtended
		}
		if from != attr || field == nil || !field.Present(payload, a.capabilities) {
			continue
		}
		r.values[i] = field.Get(payload)
		if r.present |= 1 << i; field.Saturated(payload) {
			r.saturated |= 1 << i
		}
	}
}

var additionalOffset = mad.PortCountersExtended.MustField("SymbolErrorCounter").Offset
