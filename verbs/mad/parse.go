package mad

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxElements is the length of the longest array in the table.
const maxElements = 64

// ParseNumber reads an unsigned number of at most the given width, in decimal
// or, after 0x, in hex. Leading zeros do not mean octal.
func ParseNumber(text string, bits int) (uint64, error) {
	value, err := parseUnsigned(text, bits)
	switch {
	case err == nil:
		return value, nil
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%s is too large: the most is %d", quote(text), ones(bits))
	}
	return 0, fmt.Errorf("%s is not a number: write it in decimal, or in hex after 0x", quote(text))
}

func parseUnsigned(text string, bits int) (uint64, error) {
	if digits, ok := cutHexPrefix(text); ok {
		return strconv.ParseUint(digits, 16, bits)
	}
	return strconv.ParseUint(text, 10, bits)
}

func cutHexPrefix(text string) (digits string, ok bool) {
	if len(text) >= 2 && text[0] == '0' && text[1]|0x20 == 'x' {
		return text[2:], true
	}
	return text, false
}

// Parse stores the value that text spells: what [Field.AppendValue] prints, in
// any letter case, with numbers as [ParseNumber] reads them. A text field takes
// raw bytes, and an array all of its elements. On an error, which names the field
// and never repeats a secret, the payload is unchanged.
func (f *Field) Parse(text string, payload []byte) error {
	err := f.parse(text, payload)
	switch {
	case err == nil:
		return nil
	case f.Secret && f.numeric():
		return fmt.Errorf("%s: needs a number of at most %d bits, in decimal or in hex after 0x", f.Name, f.Bits)
	}
	return fmt.Errorf("%s: %w", f.Name, err)
}

func (f *Field) parse(text string, payload []byte) error {
	switch size := f.Bits / 8; {
	case f.Count > 0:
		return f.parseArray(text, payload)
	case f.Kind == KindText:
		if len(text) > size {
			return fmt.Errorf("the text has %d bytes, and at most %d fit", len(text), size)
		}
		f.fill(payload, []byte(text))
	case f.Kind == KindBytes:
		digits, _ := cutHexPrefix(text)
		value, err := hex.DecodeString(digits)
		if err != nil || len(value) != size {
			return fmt.Errorf("needs exactly %d hex digits", 2*size)
		}
		f.fill(payload, value)
	case f.Kind == KindGID:
		value, err := ParseGID(text)
		if err != nil {
			return err
		}
		f.fill(payload, value[:])
	default:
		value, err := f.parseElement(text)
		if err != nil {
			return err
		}
		f.Set(payload, value)
	}
	return nil
}

func (f *Field) parseArray(text string, payload []byte) error {
	if given := strings.Count(text, ",") + 1; given != f.Count {
		return fmt.Errorf("needs all %d values, separated by commas, and has %d", f.Count, given)
	}
	values := make([]uint64, 0, maxElements)
	for word := range strings.SplitSeq(text, ",") {
		value, err := f.parseElement(word)
		if err != nil {
			return fmt.Errorf("value %d of %d: %w", len(values)+1, f.Count, err)
		}
		values = append(values, value)
	}
	for i, value := range values {
		f.SetAt(payload, i, value)
	}
	return nil
}

func (f *Field) parseElement(text string) (uint64, error) {
	const sysfsGUID = "0002:c903:0001:0002"
	switch {
	case f.Kind == KindEnum:
		return f.enum.parse(text, f.Bits)
	case f.Kind == KindGUID && len(text) == len(sysfsGUID) && text[4] == ':' && text[9] == ':' && text[14] == ':':
		guid, err := ParseGUID(text)
		return uint64(guid), err
	}
	return ParseNumber(text, f.Bits)
}

// quote makes a user's word fit to show in an error, however long it is.
func quote(word string) string {
	if len(word) > maxName {
		return strconv.Quote(word[:maxName]) + "..."
	}
	return strconv.Quote(word)
}
