package record

import (
	"bytes"
	"fmt"

	"golang.org/x/text/encoding/unicode"
)

// Splitter finds the units, lines or frames, in a stream that arrives in pieces.
type Splitter interface {
	// Split says how much of more belongs to the unit that starts with held, and
	// whether that makes it whole. It may be asked again about the same bytes.
	Split(held, more []byte) (take int, whole bool, err error)
	// Content returns what a unit says.
	Content(unit []byte) []byte
	// Advance moves past a unit.
	Advance(unit []byte)
	// Position names the current unit for a message.
	Position() string
}

// Lines is the [Splitter] of the text files. A line ends in LF, CRLF or CR, and is
// UTF-8 unless the stream starts with the byte order mark of UTF-16, as PowerShell's do.
type Lines struct {
	count   int
	afterCR bool
	started bool
	utf16   bool
	order   unicode.Endianness
}

// Split implements [Splitter].
func (l *Lines) Split(held, more []byte) (take int, whole bool, err error) {
	if !l.started && len(held)+len(more) >= 2 {
		l.started = true
		var mark [2]byte
		copy(mark[copy(mark[:], held):], more)
		l.utf16 = mark == [2]byte{0xff, 0xfe} || mark == [2]byte{0xfe, 0xff}
		l.order = mark[0] == 0xff
	}
	end := l.findEnd(held, more)
	if take, whole = end, end > 0; !whole {
		take = len(more)
	}
	if len(held)+take > maxLine+1 {
		return 0, false, fmt.Errorf("the line is over the limit of %d MiB; send a longer message as a frame, to send.raw", maxLine>>20)
	}
	return take, whole, nil
}

// findEnd returns the offset just past the first line ending in more, or 0.
func (l *Lines) findEnd(held, more []byte) int {
	if !l.utf16 {
		return bytes.IndexAny(more, "\n\r") + 1
	}
	for second := (len(held) + 1) % 2; second < len(more); second += 2 {
		var first byte
		if second > 0 {
			first = more[second-1]
		} else {
			first = held[len(held)-1]
		}
		low, high := first, more[second]
		if l.order == unicode.BigEndian {
			low, high = high, low
		}
		if high == 0 && (low == '\n' || low == '\r') {
			return second + 1
		}
	}
	return 0
}

// Content implements [Splitter]. It keeps the line ending, which is white space.
func (l *Lines) Content(unit []byte) []byte {
	if l.utf16 {
		// The decoder replaces what it cannot read, and never fails.
		unit, _ = unicode.UTF16(l.order, unicode.IgnoreBOM).NewDecoder().Bytes(unit)
	}
	return unit
}

// Advance implements [Splitter].
func (l *Lines) Advance(unit []byte) {
	line := l.Content(unit)
	if !l.afterCR || string(line) != "\n" {
		l.count++
	}
	l.started, l.afterCR = true, bytes.HasSuffix(line, []byte("\r"))
}

// Position implements [Splitter].
func (l *Lines) Position() string { return fmt.Sprint("line ", l.count+1) }
