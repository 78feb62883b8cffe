package umad

import (
	"math/bits"
	"net/netip"

	"madfs/verbs/mad"
)

// localGID is a slot of a RoCE port's GID table. An address is usually there
// twice, once for each version of RoCE.
type localGID struct {
	gid mad.GID
	v2  bool
}

func readGID(portDir, slot string) localGID {
	dir := attributes{dir: portDir}
	gid := dir.gid("gids/" + slot)
	if gid == (mad.GID{}) || gid == mad.MakeGID(mad.DefaultSubnetPrefix, 0) {
		return localGID{}
	}
	return localGID{gid, dir.text("gid_attrs/types/"+slot) == "RoCE v2"}
}

// chooseGID picks the source for a peer: of its IP version, then of its scope,
// then with the longest prefix in common, then RoCE v2. For IPv4 it prefers v1,
// because over v2 the kernel fails to match responses to their requests.
func chooseGID(table []localGID, peer mad.GID) (slot uint8, ok bool) {
	to := netip.AddrFrom16(peer)
	best := -1
	for i, local := range table {
		from := netip.AddrFrom16(local.gid)
		if local == (localGID{}) || from.Is4In6() != to.Is4In6() {
			continue
		}
		score := 2 * commonPrefix(local.gid, peer)
		if from.IsLinkLocalUnicast() == to.IsLinkLocalUnicast() {
			score += 1 << 10
		}
		if local.v2 != to.Is4In6() {
			score++
		}
		if score > best {
			best, slot = score, uint8(i)
		}
	}
	return slot, best >= 0
}

func commonPrefix(a, b mad.GID) int {
	if differ := a.Prefix() ^ b.Prefix(); differ != 0 {
		return bits.LeadingZeros64(differ)
	}
	return 64 + bits.LeadingZeros64(uint64(a.GUID()^b.GUID()))
}

// usualGID returns the GID to show for the port: the one for its own link, or
// failing that any.
func usualGID(table []localGID) mad.GID {
	for _, peer := range []netip.Addr{netip.MustParseAddr("fe80::"), netip.IPv4Unspecified()} {
		if slot, ok := chooseGID(table, peer.As16()); ok {
			return table[slot].gid
		}
	}
	return mad.GID{}
}
