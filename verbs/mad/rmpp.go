package mad

import "encoding/binary"

// The RMPP header, which follows the common one.
const (
	offsetRMPP        = HeaderSize
	offsetRMPPType    = 25
	offsetRMPPFlags   = 26
	offsetRMPPSegment = 28
	offsetRMPPLength  = 32
	rmppHeaderEnd     = 36

	rmppVersion, rmppTypeData       = 1, 1
	rmppActive, rmppFirst, rmppLast = 1, 2, 4
)

// RMPPActive reports whether m is, or was reassembled from, an RMPP transfer.
func (m MAD) RMPPActive() bool {
	return m.Class().HasRMPP() && len(m) > offsetRMPPFlags && m[offsetRMPPFlags]&rmppActive != 0
}

// RMPPControl reports whether m is a transfer's acknowledgement, stop or abort.
func (m MAD) RMPPControl() bool { return m.RMPPActive() && m[offsetRMPPType] > rmppTypeData }

// SetRMPPActive resets the RMPP header of a class that has one: to the first
// data packet of a transfer, or to no transfer.
func (m MAD) SetRMPPActive(active bool) {
	clear(m[offsetRMPP:rmppHeaderEnd])
	if active {
		m[offsetRMPP], m[offsetRMPPType], m[offsetRMPPFlags] = rmppVersion, rmppTypeData, rmppActive
	}
}

// Packets yields the packets that carry m on the wire: itself, or if it is longer
// than one, the data packets of its transfer. Each is valid until the next.
func (m MAD) Packets(yield func(MAD) bool) {
	var packet [Size]byte
	if len(m) <= Size {
		yield(m.Padded(&packet))
		return
	}
	headers, data, room := m[:m.Class().PayloadOffset()], m.Payload(), m.Class().PayloadSize()
	count, classHeader := (len(data)+room-1)/room, len(headers)-rmppHeaderEnd
	for i := range count {
		piece := data[i*room : min((i+1)*room, len(data))]
		segment := MAD(append(append(packet[:0], headers...), piece...)).Padded(&packet)
		segment.SetRMPPActive(true)
		binary.BigEndian.PutUint32(segment[offsetRMPPSegment:], uint32(i+1))
		switch i {
		case 0:
			segment[offsetRMPPFlags] |= rmppFirst
			binary.BigEndian.PutUint32(segment[offsetRMPPLength:], uint32(len(data)+count*classHeader))
		case count - 1:
			segment[offsetRMPPFlags] |= rmppLast
			binary.BigEndian.PutUint32(segment[offsetRMPPLength:], uint32(len(piece)+classHeader))
		}
		if !yield(segment) {
			return
		}
	}
}
