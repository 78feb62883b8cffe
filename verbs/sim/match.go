package sim

import (
	"math/bits"

	"madfs/verbs/mad"
)

// matches reports whether a record agrees with the request on what is left of its mask.
func (q *query) matches(record []byte) bool {
	if q.mask == 0 {
		return true
	}
	for _, field := range q.attr.Fields {
		if q.gives(field) && !q.matchesField(field, record) {
			return false
		}
	}
	return true
}

func (q *query) matchesField(field *mad.Field, record []byte) bool {
	if rule, compared := comparisons[field]; compared {
		return rule.holds(q, field, record)
	}
	if field.Count != bits.OnesCount64(uint64(field.Component)) {
		return field.Equal(record, q.wanted)
	}
	first := bits.TrailingZeros64(uint64(field.Component))
	for i := range field.Count { // each element is a component
		if q.mask>>(first+i)&1 != 0 && field.At(record, i) != field.At(q.wanted, i) {
			return false
		}
	}
	return true
}

// The values of a selector.
const (
	greaterThan = iota
	lessThan
	exactly
)

// comparison is how a request matches an MTU, a rate or a packet lifetime.
type comparison struct {
	selector *mad.Field
	isRate   bool
}

// comparisons has the three values and their selectors, of paths and of groups.
var comparisons = func() map[*mad.Field]comparison {
	all := map[*mad.Field]comparison{}
	for _, a := range []*mad.Attribute{mad.PathRecord, mad.MCMemberRecord} {
		for _, name := range []string{"MTU", "Rate", "PacketLifeTime"} {
			rule := comparison{a.MustField(name + "Selector"), name == "Rate"}
			all[a.MustField(name)], all[rule.selector] = rule, rule
		}
	}
	return all
}()

// holds is true of a selector itself, and of a value that comes without its selector.
func (c comparison) holds(q *query, field *mad.Field, record []byte) bool {
	if field == c.selector || !q.gives(c.selector) {
		return true
	}
	have, want := float64(field.Get(record)), float64(field.Get(q.wanted))
	if c.isRate {
		have, want = staticRates[int(have)], staticRates[int(want)]
	}
	switch c.selector.Get(q.wanted) {
	case greaterThan:
		return have > want
	case lessThan:
		return have < want
	case exactly:
		return have == want
	}
	return true
}
