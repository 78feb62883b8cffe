package record

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"madfs/madstack"
	"madfs/verbs/mad"
)

// Wireshark refuses pcap's own link type for InfiniBand, but reads it inside ERF.
const (
	linkTypeERF      layers.LinkType = 197
	erfInfiniBand                    = 21
	erfVaryingLength                 = 4
	erfHeaderSize                    = 16
	packetSize                       = 8 + 12 + 8 + mad.Size + 6 // LRH, BTH, DETH, MAD, CRCs
)

// Capture writes snooped MADs as a pcap stream. A provider shows only a MAD and its
// address, so the headers around it are rebuilt, with no GRH and with zero CRCs.
type Capture struct {
	out     bytes.Buffer
	writer  *pcapgo.Writer
	missing int // lost since the last packet
}

// NewCapture starts a stream with its file header.
func NewCapture() *Capture {
	c := &Capture{}
	c.writer = pcapgo.NewWriter(&c.out)
	_ = c.writer.WriteFileHeader(erfHeaderSize+packetSize, linkTypeERF) // a Buffer never fails
	return c
}

// Take returns what has been written since the last call, valid until the next Add.
func (c *Capture) Take() []byte { return c.out.Next(c.out.Len()) }

// Lose notes a gap, which the next packet's ERF header reports.
func (c *Capture) Lose(count int) { c.missing += count }

// Add writes a MAD that the port at local saw; an RMPP message, as its data packets.
func (c *Capture) Add(s *madstack.Snooped, local mad.LID) {
	var packet [mad.Size]byte
	m := s.MAD
	if len(m) <= mad.Size {
		c.addPacket(s, m.Padded(&packet), local)
		return
	}
	const (
		offsetFlags, offsetSegment, offsetLength, rmppHeaderEnd = 26, 28, 32, 36
		flagFirst, flagLast                                     = 2, 4
	)
	headers, data, room := m[:m.Class().PayloadOffset()], m.Payload(), m.Class().PayloadSize()
	count, classHeader := (len(data)+room-1)/room, len(headers)-rmppHeaderEnd
	for i := range count {
		piece := data[i*room : min((i+1)*room, len(data))]
		segment := mad.MAD(append(append(packet[:0], headers...), piece...)).Padded(&packet)
		segment.SetRMPPActive(true)
		binary.BigEndian.PutUint32(segment[offsetSegment:], uint32(i+1))
		switch i {
		case 0:
			segment[offsetFlags] |= flagFirst
			binary.BigEndian.PutUint32(segment[offsetLength:], uint32(len(data)+count*classHeader))
		case count - 1:
			segment[offsetFlags] |= flagLast
			binary.BigEndian.PutUint32(segment[offsetLength:], uint32(len(piece)+classHeader))
		}
		c.addPacket(s, segment, local)
	}
}

func (c *Capture) addPacket(s *madstack.Snooped, m mad.MAD, local mad.LID) {
	const nextIsBTH, udSendOnly, vl15 = 2, 0x64, 0xf0
	localQP, lane, qkey := m.Class().QP(), byte(0), mad.QP1QKey
	if localQP == mad.QP0 {
		lane, qkey = vl15, 0
	}
	if s.Peer.LID == mad.PermissiveLID {
		local = mad.PermissiveLID
	}
	dlid, slid, destQP, sourceQP := s.Peer.LID, local, s.Peer.QP, localQP
	if s.Direction == madstack.Inbound {
		dlid, slid, destQP, sourceQP = slid, dlid, sourceQP, destQP
	}

	wire := binary.BigEndian
	var space [erfHeaderSize + packetSize]byte
	fraction := uint64(s.Time.Nanosecond()) << 32 / uint64(time.Second)
	p := binary.LittleEndian.AppendUint64(space[:0], uint64(s.Time.Unix())<<32|fraction)
	p = wire.AppendUint16(append(p, erfInfiniBand, erfVaryingLength), uint16(len(space)))
	p = wire.AppendUint16(wire.AppendUint16(p, uint16(min(c.missing, 0xffff))), packetSize)
	c.missing = 0

	p = wire.AppendUint16(append(p, lane, byte(s.Peer.SL)<<4|nextIsBTH), uint16(dlid))
	p = wire.AppendUint16(wire.AppendUint16(p, packetSize/4), uint16(slid))
	p = wire.AppendUint16(append(p, udSendOnly, 0), uint16(cmp.Or(s.Peer.PKey, mad.DefaultPKey)))
	p = wire.AppendUint32(wire.AppendUint32(p, uint32(destQP)), 0)
	p = wire.AppendUint32(wire.AppendUint32(p, uint32(qkey)), uint32(sourceQP))
	copy(space[len(p):], m)
	info := gopacket.CaptureInfo{Timestamp: s.Time, CaptureLength: len(space), Length: len(space)}
	_ = c.writer.WritePacket(info, space[:])
}
