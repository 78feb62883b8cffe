package mad

// Neutralise turns a payload just read into one that changes nothing when it is
// written back, but for M_Key, which a protected read gives as 0. The Set's modifier
// comes from [Attribute.ModifierForSet].
func (a *Attribute) Neutralise(payload []byte) {
	for _, f := range a.Fields {
		if f.acts {
			f.Set(payload, f.neutral)
		}
	}
}

// KnowsExtendedSpeeds is the bit of PortInfo's modifier without which a Set leaves
// the extended speeds alone.
const KnowsExtendedSpeeds Modifier = 1 << 31

// ModifierForSet returns the modifier with which to write back a payload that was
// read with mod, before or after it is neutralised.
//
// They differ only by [KnowsExtendedSpeeds]. OpenSM and ibportstate set it for a port
// that has them, and only then, as older devices take it for part of the port number.
func (a *Attribute) ModifierForSet(mod Modifier, payload []byte) Modifier {
	if a == PortInfo && hasExtendedSpeeds(payload) {
		return mod | KnowsExtendedSpeeds
	}
	return mod
}

// SelectCounter marks f for clearing in the payload of a Set. It returns false if
// f is not a counter that can be cleared by name.
func (a *Attribute) SelectCounter(f *Field, payload []byte) bool {
	if a.SetStyle != SetClearsCounters || f.clearedBy == 0 {
		return false
	}
	setBits(payload, f.clearedBy, 1, 1)
	return true
}
