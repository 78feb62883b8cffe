package mad

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
)

// MaxHops is the length of the longest directed route.
const MaxHops = 63

const (
	offsetHopPointer  = 6
	offsetHopCount    = 7
	offsetDrSLID      = 32
	offsetDrDLID      = 34
	offsetInitialPath = 128
	offsetReturnPath  = 192
)

// Route is a directed route: one byte for each hop, the port to leave by. The
// empty route is the local node. It is a string so that it can be a map key.
type Route string

// ParseRoute reads a route as smpquery -D does: "0,1,3" leaves by port 1, then 3.
func ParseRoute(text string) (Route, error) {
	var hops [MaxHops]byte
	count := -1
	for word := range strings.SplitSeq(text, ",") {
		port, err := strconv.ParseUint(word, 10, 8)
		switch {
		case err != nil || port > MaxPort:
			return "", fmt.Errorf("route %q: %q is not a port number from 0 to 254", text, word)
		case count < 0 && port != 0:
			return "", fmt.Errorf("route %q must start at the local node, 0, as in 0,%s", text, text)
		case count == MaxHops:
			return "", fmt.Errorf("route %q has more than %d hops", text, MaxHops)
		case count >= 0:
			hops[count] = byte(port)
		}
		count++
	}
	return Route(hops[:count]), nil
}

// Then returns the route extended by one hop.
func (r Route) Then(port PortNum) Route { return r + Route([]byte{byte(port)}) }

// AppendTo appends the route in the form that [ParseRoute] reads.
func (r Route) AppendTo(dst []byte) []byte {
	dst = append(dst, '0')
	for i := range len(r) {
		dst = strconv.AppendUint(append(dst, ','), uint64(r[i]), 10)
	}
	return dst
}

func (r Route) String() string { return string(r.AppendTo(nil)) }

// SetRoute makes a full-sized SMP an outbound, purely directed one along r.
func (m MAD) SetRoute(r Route) {
	m[offsetClass], m[offsetHopPointer], m[offsetHopCount] = byte(ClassSubnDirected), 0, byte(len(r))
	binary.BigEndian.PutUint16(m[offsetDrSLID:], uint16(PermissiveLID))
	binary.BigEndian.PutUint16(m[offsetDrDLID:], uint16(PermissiveLID))
	clear(m[offsetInitialPath:])
	copy(m[offsetInitialPath+1:offsetReturnPath], r)
}

// Hops returns the ports by which a directed SMP leaves each node, sharing m's
// memory. Hops that a trimmed MAD no longer holds are left out.
func (m MAD) Hops() []byte {
	const first = offsetInitialPath + 1
	return m[min(len(m), first):min(len(m), first+min(m.HopCount(), MaxHops))]
}

// HopCount returns the length of a directed SMP's route.
func (m MAD) HopCount() int { return int(m[offsetHopCount]) }

// HopPointer returns how far along its route a directed SMP is.
func (m MAD) HopPointer() int { return int(m[offsetHopPointer]) }

// SetHopPointer sets how far along its route a directed SMP is.
func (m MAD) SetHopPointer(hop int) { m[offsetHopPointer] = byte(hop) }

// Returning reports whether m is a directed SMP on its way back.
func (m MAD) Returning() bool {
	return m.Class() == ClassSubnDirected && binary.BigEndian.Uint16(m[offsetStatus:])&returning != 0
}

// PurelyDirected reports whether a directed SMP has no LID-routed part at either end.
func (m MAD) PurelyDirected() bool {
	return LID(binary.BigEndian.Uint16(m[offsetDrSLID:])) == PermissiveLID &&
		LID(binary.BigEndian.Uint16(m[offsetDrDLID:])) == PermissiveLID
}

// ZeroHop reports whether m is a directed SMP that never leaves the local port.
func (m MAD) ZeroHop() bool {
	return m.Class() == ClassSubnDirected && m.HopCount() == 0 && m.PurelyDirected()
}

// InitialPath returns a full-sized directed SMP's outbound ports; hop 1 is at index 1.
func (m MAD) InitialPath() []byte { return m[offsetInitialPath:offsetReturnPath] }

// ReturnPath returns the ports by which a full-sized directed SMP entered each node.
func (m MAD) ReturnPath() []byte { return m[offsetReturnPath:Size] }
