package mad

import (
	"encoding/hex"
	"strconv"
)

// AppendValue appends the field's value, an array's elements joined by commas.
// What it appends has no spaces, means nothing to a shell, and is read back by
// [Field.Parse]. Text needs quoting, so here it comes out as hex digits: use [Field.Text].
func (f *Field) AppendValue(dst, payload []byte) []byte {
	dst = f.AppendElement(dst, payload, 0)
	for i := 1; i < f.Count; i++ {
		dst = f.AppendElement(append(dst, ','), payload, i)
	}
	return dst
}

// AppendElement is AppendValue for element i of an array; other fields have only element 0.
func (f *Field) AppendElement(dst, payload []byte, i int) []byte {
	switch f.Kind {
	case KindDecimal:
		return AppendDecimal(dst, f.At(payload, i))
	case KindHex, KindGUID:
		return appendHex(dst, f.At(payload, i), f.Bits)
	case KindEnum:
		value := f.At(payload, i)
		if names := f.enum.names; value < uint64(len(names)) && names[value] != "" {
			return append(dst, names[value]...)
		}
		return AppendDecimal(dst, value)
	case KindGID:
		var g GID
		copy(g[:], f.Bytes(payload))
		return g.AppendTo(dst)
	default:
		held := f.Bytes(payload)
		dst = hex.AppendEncode(dst, held)
		for range f.Bits/8 - len(held) {
			dst = append(dst, "00"...)
		}
		return dst
	}
}

// AppendDecimal appends a number in base 10.
func AppendDecimal(dst []byte, value uint64) []byte {
	if value < 10 { // most counters and flags
		return append(dst, '0'+byte(value))
	}
	return strconv.AppendUint(dst, value, 10)
}

func appendHex(dst []byte, value uint64, bits int) []byte {
	dst = append(dst, "0x"...)
	for shift := (bits - 1) &^ 3; shift >= 0; shift -= 4 {
		dst = append(dst, "0123456789abcdef"[value>>shift&15])
	}
	return dst
}
