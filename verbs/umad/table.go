package umad

import "strconv"

// emptySlotsRead is how many empty slots of a table are checked for news.
const emptySlotsRead = 2

// table follows a P_Key or GID table, in which the zero value is an empty slot.
// Tables are long and nearly empty, and grow into their first empty slots. So after
// one whole read, only those and the slots in use are read again.
type table[T comparable] struct {
	limit int // on the slots that a header can name
	slots []T
}

// forget makes the next read a whole one.
func (t *table[T]) forget() { t.slots = nil }

// read returns the table in dir, less its trailing empty slots.
func (t *table[T]) read(dir string, readSlot func(name string) T) []T {
	var empty T
	toCheck := emptySlotsRead
	if len(t.slots) == 0 {
		t.slots = make([]T, min(len(list(dir)), t.limit))
		toCheck = len(t.slots)
	}
	end := 0
	for i, old := range t.slots {
		if old == empty && toCheck <= 0 {
			continue
		}
		if t.slots[i] = readSlot(strconv.Itoa(i)); t.slots[i] == empty {
			toCheck--
		} else {
			end = i + 1
		}
	}
	return append([]T(nil), t.slots[:end]...)
}
