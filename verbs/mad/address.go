package mad

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"
)

// LID is a local identifier: a port's address within its subnet.
type LID uint16

// Special LIDs.
const (
	MaxUnicastLID LID = 0xbfff
	PermissiveLID LID = 0xffff
)

// MaxLMC is the highest LMC. A port has 2^LMC consecutive LIDs.
const MaxLMC = 7

// IsUnicast reports whether l can be the assigned LID of a port.
func (l LID) IsUnicast() bool { return l != 0 && l <= MaxUnicastLID }

// GUID identifies a node, a port or a system.
type GUID uint64

// ParseGUID reads a GUID as [ParseNumber] does, or as 16 hex digits with no 0x, which
// is how topology files and, with colons, sysfs write one.
func ParseGUID(text string) (GUID, error) {
	digits := strings.ReplaceAll(text, ":", "")
	if _, prefixed := cutHexPrefix(digits); !prefixed && len(digits) == 16 {
		digits = "0x" + digits
	}
	guid, err := parseUnsigned(digits, 64)
	if err != nil {
		return 0, fmt.Errorf("%s is not a GUID; write 0x and up to 16 hex digits", quote(text))
	}
	return GUID(guid), nil
}

func (g GUID) String() string { return fmt.Sprintf("0x%016x", uint64(g)) }

// GID is a port's global address: a subnet prefix, then usually its GUID.
type GID [16]byte

// DefaultSubnetPrefix is the prefix of a subnet whose manager sets no other.
const DefaultSubnetPrefix uint64 = 0xfe80 << 48

// MakeGID joins a subnet prefix and a port GUID.
func MakeGID(prefix uint64, guid GUID) GID {
	var gid GID
	binary.BigEndian.PutUint64(gid[:], prefix)
	binary.BigEndian.PutUint64(gid[8:], uint64(guid))
	return gid
}

// ParseGID reads a GID written as an IPv6 address.
func ParseGID(text string) (GID, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil || !addr.Is6() || addr.Zone() != "" {
		return GID{}, fmt.Errorf("%s is not a GID; write it as an IPv6 address, such as fe80::2:c903:1:2", quote(text))
	}
	return addr.As16(), nil
}

// Prefix returns the subnet prefix.
func (g GID) Prefix() uint64 { return binary.BigEndian.Uint64(g[:]) }

// GUID returns the interface identifier.
func (g GID) GUID() GUID { return GUID(binary.BigEndian.Uint64(g[8:])) }

// AppendTo appends the GID as IPv6 text.
func (g GID) AppendTo(dst []byte) []byte { return netip.AddrFrom16(g).AppendTo(dst) }

func (g GID) String() string { return string(g.AppendTo(nil)) }

// PortNum numbers a port within its node. A switch's management port is 0.
type PortNum uint8

// MaxPort is the highest number that a port can have.
const MaxPort = 254

// QPN is a queue pair number.
type QPN uint32

// The two management queue pairs.
const (
	QP0 QPN = 0
	QP1 QPN = 1
)

// QKey guards a datagram queue pair.
type QKey uint32

// QP1QKey is the well-known Q_Key of QP1.
const QP1QKey QKey = 0x80010000

// PKey is a partition key. Its top bit marks full membership.
type PKey uint16

// DefaultPKey is full membership of the default partition.
const DefaultPKey PKey = 0xffff

// Partition returns the key less its membership bit.
func (p PKey) Partition() PKey { return p & 0x7fff }

func (p PKey) String() string { return fmt.Sprintf("0x%04x", uint16(p)) }

// SL is a service level.
type SL uint8

// Key is a management key: M_Key, SM_Key, CC_Key or their kin.
type Key uint64

// Address is the far end of a MAD: its destination when sending, its source
// when receiving. A received address works unchanged as the address of the reply.
type Address struct {
	QP       QPN
	LID      LID  // PermissiveLID for a directed route
	PKey     PKey // 0 lets the port choose one that reaches the SA
	SL       SL
	PathBits uint8 // which of the local port's LIDs is used
	GRH      GRH
}

// GRH is the global routing part of an [Address].
type GRH struct {
	GID          GID
	FlowLabel    uint32
	Present      bool
	HopLimit     uint8
	TrafficClass uint8
	SourceIndex  uint8 // slot in the local GID table, if HasSource
	HasSource    bool  // false lets the port choose its source GID
}
