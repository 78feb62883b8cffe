package sim

import (
	"slices"

	"madfs/verbs/mad"
)

var (
	pkeyEntries    = mad.PKeyTable.MustField("P_Key")
	guidEntries    = mad.GUIDInfo.MustField("GUID")
	laneOfSL       = mad.SLtoVLMappingTable.MustField("VL")
	arbitratedLane = mad.VLArbitrationTable.MustField("VL")
	laneWeight     = mad.VLArbitrationTable.MustField("Weight")
)

const dataLanes = 8

// tablePort returns the port that part of a modifier numbers. A host ignores it.
func (s smp) tablePort(number mad.Modifier) *port {
	if !s.at.node.isSwitch {
		return s.at
	}
	return s.port(number)
}

func (f *Fabric) servePKeys(s smp) mad.Status {
	p, first := s.tablePort(s.mod>>16), int(s.mod&0xffff)*pkeyEntries.Count
	if p == nil || first >= int(niPartitionCap.Get(p.node.info[:])) {
		return mad.StatusInvalidValue
	}
	if s.set {
		keys := make([]mad.PKey, hostPKeys)
		copy(keys, p.pkeys)
		for i := range pkeyEntries.Count {
			keys[first+i] = mad.PKey(pkeyEntries.At(s.payload, i))
		}
		for len(keys) > 0 && keys[len(keys)-1] == 0 {
			keys = keys[:len(keys)-1]
		}
		p.pkeys, f.unsettled = keys, true
	}
	clear(s.payload)
	for i := first; i < min(len(p.pkeys), first+pkeyEntries.Count); i++ {
		pkeyEntries.SetAt(s.payload, i-first, uint64(p.pkeys[i]))
	}
	return 0
}

func serveForwarding(s smp) mad.Status {
	n, size := s.at.node, len(block{})
	if s.mod > mad.Modifier(mad.MaxUnicastLID)/mad.Modifier(size) {
		return mad.StatusInvalidValue
	}
	first := int(s.mod) * size
	switch {
	case s.set:
		n.forwarding = append(n.forwarding, slices.Repeat([]byte{noRoute}, max(0, first+size-len(n.forwarding)))...)
		copy(n.forwarding[first:], s.payload)
	case first < len(n.forwarding):
		copy(s.payload, n.forwarding[first:])
	default:
		for i := range s.payload {
			s.payload[i] = noRoute
		}
	}
	return 0
}

// blockKey names a block of a table that is kept, but that no MAD's journey depends on.
type blockKey struct {
	port  *port // nil if the modifier is invalid
	attr  mad.AttrID
	index mad.Modifier
}

func (f *Fabric) serveBlock(attr mad.AttrID, s smp) mad.Status {
	var value block
	key, known := locateBlock(attr, s, value[:])
	switch {
	case !known:
		return mad.StatusUnsupportedAttribute
	case key.port == nil:
		return mad.StatusInvalidValue
	}
	if kept := f.blocks[key]; kept != nil {
		value = *kept
	}
	if s.set {
		copyWritable(mad.Find(mad.ClassSubn, attr), value[:], s.payload)
		if attr == mad.GUIDInfo.ID { // the first is the port's own
			guidEntries.SetAt(value[:], 0, uint64(key.port.guid))
		}
		kept := value
		f.blocks[key] = &kept
	}
	return s.reply(value[:])
}

// locateBlock finds the block that an SMP asks for, and writes its value before any Set.
func locateBlock(attr mad.AttrID, s smp, initial []byte) (key blockKey, known bool) {
	n, valid := s.at.node, true
	key = blockKey{port: s.at.endpoint(), attr: attr}
	switch {
	case attr == mad.LedInfo.ID:
		key.port = &n.ports[0]
	case attr == mad.GUIDInfo.ID:
		valid = s.mod == 0
		guidEntries.SetAt(initial, 0, uint64(key.port.guid))
	case attr == mad.SLtoVLMappingTable.ID:
		if n.isSwitch {
			key.port, key.index = s.port(s.mod&0xff), s.mod>>8
		}
		valid = s.port(key.index) != nil
		for sl := range laneOfSL.Count {
			laneOfSL.SetAt(initial, sl, uint64(sl%dataLanes))
		}
	case attr == mad.VLArbitrationTable.ID:
		const lowPriority, highPriority = 1, 3
		key.port, key.index = s.tablePort(s.mod&0xffff), s.mod>>16
		valid = key.index == lowPriority || key.index == highPriority
		for lane := range dataLanes {
			arbitratedLane.SetAt(initial, lane, uint64(lane))
			if (lane == 0) == (key.index == highPriority) { // as OpenSM sets them
				laneWeight.SetAt(initial, lane, 4)
			}
		}
	case attr == mad.MulticastForwardingTable.ID && n.isSwitch:
		const portsInMask, lidsInBlock = 16, 32
		key.index = s.mod
		valid = s.port(s.mod>>28*portsInMask) != nil && s.mod&(1<<28-1) < multicastLIDs/lidsInBlock
	default:
		return key, false
	}
	if !valid {
		key.port = nil
	}
	return key, true
}
