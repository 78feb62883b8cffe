package umad

import (
	"encoding/binary"

	"madfs/verbs/mad"
)

// HeaderSize is the size of the kernel's ib_user_mad_hdr, with its P_Key index.
const HeaderSize = 64

// Header precedes each MAD read from or written to a umad device.
type Header struct {
	Agent     uint32
	Status    uint32 // 0 or an errno
	TimeoutMS uint32
	Retries   uint32
	Length    uint32 // of header and MAD together
	// Address.PKey is not part of the header: the kernel takes PKeySlot instead.
	Address  mad.Address
	PKeySlot uint16
}

// ParseHeader decodes the first [HeaderSize] bytes of frame.
func ParseHeader(frame []byte) Header {
	host, wire := binary.NativeEndian, binary.BigEndian
	h := Header{
		Agent:     host.Uint32(frame[0:]),
		Status:    host.Uint32(frame[4:]),
		TimeoutMS: host.Uint32(frame[8:]),
		Retries:   host.Uint32(frame[12:]),
		Length:    host.Uint32(frame[16:]),
		Address: mad.Address{
			QP:       mad.QPN(wire.Uint32(frame[20:])),
			LID:      mad.LID(wire.Uint16(frame[28:])),
			SL:       mad.SL(frame[30]),
			PathBits: frame[31],
		},
		PKeySlot: host.Uint16(frame[56:]),
	}
	if frame[32] != 0 {
		h.Address.GRH = mad.GRH{
			Present:      true,
			HasSource:    true,
			SourceIndex:  frame[33],
			HopLimit:     frame[34],
			TrafficClass: frame[35],
			GID:          mad.GID(frame[36:52]),
			FlowLabel:    wire.Uint32(frame[52:]),
		}
	}
	return h
}

// AppendTo appends the encoded header.
func (h *Header) AppendTo(dst []byte) []byte {
	host, wire := binary.NativeEndian, binary.BigEndian
	dst = append(dst, make([]byte, HeaderSize)...)
	frame := dst[len(dst)-HeaderSize:]
	host.PutUint32(frame[0:], h.Agent)
	host.PutUint32(frame[4:], h.Status)
	host.PutUint32(frame[8:], h.TimeoutMS)
	host.PutUint32(frame[12:], h.Retries)
	host.PutUint32(frame[16:], h.Length)
	wire.PutUint32(frame[20:], uint32(h.Address.QP))
	if h.Address.QP != mad.QP0 {
		wire.PutUint32(frame[24:], uint32(mad.QP1QKey))
	}
	wire.PutUint16(frame[28:], uint16(h.Address.LID))
	frame[30], frame[31] = byte(h.Address.SL), h.Address.PathBits
	if grh := &h.Address.GRH; grh.Present {
		frame[32], frame[33], frame[34], frame[35] = 1, grh.SourceIndex, grh.HopLimit, grh.TrafficClass
		copy(frame[36:], grh.GID[:])
		wire.PutUint32(frame[52:], grh.FlowLabel)
	}
	host.PutUint16(frame[56:], h.PKeySlot)
	return dst
}
