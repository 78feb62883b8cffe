package record

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"time"

	"madfs/madstack"
	"madfs/verbs/mad"
)

// Wireshark refuses pcap's own link type for InfiniBand, but reads it inside ERF.
const (
	linkTypeERF      = 197
	erfInfiniBand    = 21
	erfVaryingLength = 4
	erfHeaderSize    = 16
	packetSize       = 8 + 12 + 8 + mad.Size + 6 // LRH, BTH, DETH, MAD, CRCs
)

// Capture writes snooped MADs as a pcap stream. A provider shows only a MAD and its
// address, so the headers around it are rebuilt, with no GRH and with zero CRCs.
//
// It writes pcap's two headers itself: linking gopacket adds 5 MB of tables for every
// garbage collection to scan.
type Capture struct {
	out     bytes.Buffer
	missing int // lost since the last packet
}

// NewCapture starts a stream with its file header.
func NewCapture() *Capture {
	const magic, version = 0xa1b2c3d4, 2 | 4<<16
	c := &Capture{}
	c.addWords(magic, version, 0, 0, erfHeaderSize+packetSize, linkTypeERF)
	return c
}

func (c *Capture) addWords(words ...uint32) {
	for _, word := range words {
		c.out.Write(binary.LittleEndian.AppendUint32(c.out.AvailableBuffer(), word))
	}
}

// Take returns what has been written since the last call, valid until the next Add.
func (c *Capture) Take() []byte { return c.out.Next(c.out.Len()) }

// Lose notes a gap, which the next packet's ERF header reports.
func (c *Capture) Lose(count int) { c.missing += count }

// Add writes a MAD that the port at local saw; an RMPP message, as its data packets.
func (c *Capture) Add(s *madstack.Snooped, local mad.LID) {
	for packet := range s.MAD.Packets {
		c.addPacket(s, packet, local)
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
	c.addWords(uint32(s.Time.Unix()), uint32(s.Time.Nanosecond()/1000), uint32(len(space)), uint32(len(space)))
	c.out.Write(space[:])
}
