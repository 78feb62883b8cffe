package mad

import (
	"fmt"
	"strings"
)

// enumeration names the values of a field.
type enumeration struct {
	names  Names    // what is printed
	words  []string // what is suggested
	values index[uint64]
	flags  uint64 // the bits whose names can be joined into a set
}

func oneOf(names Names) *enumeration {
	e := &enumeration{values: index[uint64]{}}
	for value, name := range names {
		if name != "" {
			e.with(uint64(value), name)
		}
	}
	return e
}

// setOf names bits, lowest first, and so every combination of them.
func setOf(flags ...string) *enumeration {
	e := oneOf(nil)
	e.flags = ones(len(flags))
	for bit, name := range flags {
		e.with(1<<bit, name)
	}
	e.names = make(Names, e.flags+1)
	for value := range e.names {
		var members []string
		for bit, name := range flags {
			if value>>bit&1 != 0 {
				members = append(members, name)
			}
		}
		e.names[value] = strings.Join(members, ",")
	}
	return e
}

// with names one more value.
func (e *enumeration) with(value uint64, name string) *enumeration {
	for uint64(len(e.names)) <= value {
		e.names = append(e.names, "")
	}
	e.names[value], e.words = name, append(e.words, name)
	e.values.add(value, name)
	return e
}

// also accepts other words for a name.
func (e *enumeration) also(name string, synonyms ...string) *enumeration {
	e.values.add(e.values[name], synonyms...)
	return e
}

func (e *enumeration) parse(text string, bits int) (uint64, error) {
	if value, ok := e.values.find(text); ok {
		return value, nil
	}
	if value, err := parseUnsigned(text, bits); err == nil {
		return value, nil
	}
	if e.flags == 0 {
		return 0, e.unknown(text)
	}
	var set uint64
	for word := range strings.SplitSeq(text, ",") {
		value, ok := e.values.find(word)
		switch {
		case !ok:
			return 0, e.unknown(word)
		case value == 0 || value&^e.flags != 0:
			return 0, fmt.Errorf("%s cannot be joined with other values", e.names[value])
		}
		set |= value
	}
	return set, nil
}

func (e *enumeration) unknown(word string) error {
	hint := ""
	if nearest := Nearest(word, e.words); nearest != "" {
		hint = "; did you mean " + nearest + "?"
	}
	return fmt.Errorf("%s is not one of %s%s", quote(word), strings.Join(e.words, ", "), hint)
}
