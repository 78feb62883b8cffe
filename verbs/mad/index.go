package mad

// maxName is longer than any name in the table.
const maxName = 64

// index finds things by name, ignoring letter case and underscores.
type index[T comparable] map[string]T

// add panics if a name already means something else.
func (x index[T]) add(value T, names ...string) {
	for _, name := range names {
		if old, taken := x.find(name); taken && old != value {
			panic("mad: the name " + name + " is taken")
		}
		x[name], x[string(appendFolded(nil, name))] = value, value
	}
}

func (x index[T]) find(name string) (T, bool) {
	value, ok := x[name]
	if !ok && len(name) <= maxName {
		var buf [maxName]byte
		value, ok = x[string(appendFolded(buf[:0], name))]
	}
	return value, ok
}

func appendFolded(dst []byte, name string) []byte {
	for _, c := range []byte(name) {
		switch {
		case 'A' <= c && c <= 'Z':
			dst = append(dst, c-'A'+'a')
		case c != '_':
			dst = append(dst, c)
		}
	}
	return dst
}
