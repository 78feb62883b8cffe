package mad

// This file holds the places where OpenSM parts from the specification.

// Mend puts right, in place, the fields of a received SA record that OpenSM
// misplaces on a little-endian host. It leaves a conforming record as it is.
func (a *Attribute) Mend(record []byte) {
	switch a {
	case pkeyTableRecord:
		// In host order. No port has the 8,192 keys that a true multiple of 256 would need.
		if block := pkeyTableBlock.Get(record); block&0xff == 0 {
			pkeyTableBlock.Set(record, block>>8)
		}
	case MCMemberRecord:
		// A C bit field, so at the other end of its byte.
		if misplaced := proxyJoin.Offset + 7; getBits(record, misplaced, 1) != 0 {
			setBits(record, misplaced, 1, 0)
			proxyJoin.Set(record, 1)
		}
	}
}

var (
	pkeyTableBlock = pkeyTableRecord.MustField("BlockNum")
	proxyJoin      = MCMemberRecord.MustField("ProxyJoin")

	endportLID = PortInfoRecord.MustField("EndportLID")
	baseLID    = PortInfoRecord.MustField("LID")
)

// pointAtEndport makes a PortInfoRecord query by LID work: OpenSM then looks for the
// port at EndportLID, even if that is not in the mask.
func pointAtEndport(mask ComponentMask, payload []byte) {
	if mask&baseLID.Component != 0 && mask&endportLID.Component == 0 {
		endportLID.Set(payload, baseLID.Get(payload))
	}
}
