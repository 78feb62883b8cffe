package mad

// Capabilities holds the capability masks of a class's ClassPortInfo.
type Capabilities struct {
	Known bool
	Mask  uint16
	Mask2 uint32
}

var (
	classCapabilities  = ClassPortInfo.MustField("CapabilityMask")
	classCapabilities2 = ClassPortInfo.MustField("CapabilityMask2")
)

// CapabilitiesOf reads the masks from a ClassPortInfo payload.
func CapabilitiesOf(classPortInfo []byte) Capabilities {
	return Capabilities{
		Known: true,
		Mask:  uint16(classCapabilities.Get(classPortInfo)),
		Mask2: uint32(classCapabilities2.Get(classPortInfo)),
	}
}

// Present reports whether the field means anything in this payload: the device
// has it, and it belongs to this variant of the attribute. An optional counter
// that has counted is present whatever the masks say.
func (f *Field) Present(payload []byte, caps Capabilities) bool {
	if f.when != nil {
		return f.when(payload)
	}
	return !f.NeedsCapabilities(payload) ||
		caps.Known && f.needs.Mask&^caps.Mask == 0 && f.needs.Mask2&^caps.Mask2 == 0
}

// NeedsCapabilities reports whether only the capability masks can tell if the
// field is present: it is optional, and reads 0.
func (f *Field) NeedsCapabilities(payload []byte) bool {
	return (f.needs.Mask != 0 || f.needs.Mask2 != 0) && f.Get(payload) == 0
}
