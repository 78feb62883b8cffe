package mad

// numbering holds the exceptions to the rule by which numberComponents works.
type numbering struct {
	skip      int  // further reserved components come before the field
	extra     int  // the field is this many further components
	unmatched bool // OpenSM has no bit for the field, and would ignore it
}

func (f *Field) afterReserved(count int) *Field { f.numbering.skip = count - 1; return f }
func (f *Field) components(count int) *Field    { f.numbering.extra = count - 1; return f }
func (f *Field) unmatched() *Field              { f.numbering.unmatched = true; return f }

func unmatched(fields []*Field) []*Field {
	for _, f := range fields {
		f.unmatched()
	}
	return fields
}

// numberComponents gives a record's fields their bits of the component mask: one
// each in wire order, and one for each reserved gap.
func numberComponents(fields []*Field) {
	next, previous := 0, &Field{}
	for _, f := range fields {
		if f.numbering.unmatched {
			continue
		}
		if f.Offset > previous.end() {
			next += 1 + f.numbering.skip
		}
		count := 1 + f.numbering.extra
		f.Component = ComponentMask(ones(count) << next)
		next, previous = next+count, f
	}
}

// CompleteComponents finishes an SA request whose given fields make mask, and
// returns the mask to send. The SA ignores an MTU, rate or packet lifetime that
// comes without its selector, so a missing selector becomes Exactly.
func (a *Attribute) CompleteComponents(mask ComponentMask, payload []byte) ComponentMask {
	const exactly = 2
	if a == PortInfoRecord {
		pointAtEndport(mask, payload)
	}
	for i, f := range a.Fields {
		if f.enum == comparisons && mask&f.Component == 0 && mask&a.Fields[i+1].Component != 0 {
			f.Set(payload, exactly)
			mask |= f.Component
		}
	}
	return mask
}
