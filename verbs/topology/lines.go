package topology

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 256 << 20
	maxLineBytes = 1 << 20
)

var errTooLarge = errors.New("the file is larger than the limit of 256 MiB")

// eachLine calls use with each line that is not blank, as it looked on the screen.
func eachLine(r io.Reader, use func(number int, line string) error) error {
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > maxFileBytes {
			return errTooLarge
		}
	}
	limited := &io.LimitedReader{R: r, N: maxFileBytes + 1}
	lines := bufio.NewScanner(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	lines.Split(splitLines)
	number := 1
	for ; lines.Scan() && limited.N > 0; number++ {
		if line := tidy(lines.Text()); line != "" {
			if err := use(number, line); err != nil {
				return atLine(number, err)
			}
		}
	}
	switch {
	case limited.N == 0:
		return errTooLarge
	case errors.Is(lines.Err(), bufio.ErrTooLong):
		return atLine(number, errors.New("longer than the limit of 1 MiB; is this a text file?"))
	}
	return lines.Err()
}

func atLine(number int, err error) error { return fmt.Errorf("line %d: %w", number, err) }

// splitLines ends a line at LF, CRLF or CR.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case end < 0, end == len(data)-1 && data[end] == '\r' && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		return end + 2, data[:end], nil
	}
	return end + 1, data[:end], nil
}

var (
	terminalCodes = regexp.MustCompile("\x1b\\[[0-9;?]*[A-Za-z]")
	curlyQuotes   = strings.NewReplacer("“", `"`, "”", `"`)
)

// tidy undoes what terminals and editors do to a line.
func tidy(line string) string {
	if strings.Contains(line, "\x1b") {
		line = terminalCodes.ReplaceAllString(line, "")
	}
	if !strings.Contains(line, `"`) && strings.Contains(line, "”") {
		line = curlyQuotes.Replace(line)
	}
	return strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
}

// cursor reads words from a line. Space between them is optional, since pasting loses tabs.
type cursor struct{ rest string }

func (c *cursor) skipSpace() { c.rest = strings.TrimSpace(c.rest) }

// take consumes word, in any letter case, if it comes next.
func (c *cursor) take(word string) bool {
	c.skipSpace()
	if len(c.rest) < len(word) || !strings.EqualFold(c.rest[:len(word)], word) {
		return false
	}
	c.rest = c.rest[len(word):]
	return true
}

func (c *cursor) span(in func(byte) bool) string {
	c.skipSpace()
	end := 0
	for end < len(c.rest) && in(c.rest[end]) {
		end++
	}
	word := c.rest[:end]
	c.rest = c.rest[end:]
	return word
}

// number reads a decimal or 0x number from least to most. what names it in the error.
func (c *cursor) number(what string, least, most uint64) (uint64, error) {
	return c.numberInBase(10, what, least, most)
}

func (c *cursor) numberInBase(base int, what string, least, most uint64) (uint64, error) {
	c.skipSpace()
	from := c.rest
	if c.take("0x") {
		base = 16
	}
	value, err := strconv.ParseUint(c.span(isAlphanumeric), base, 64)
	switch {
	case err == nil && least <= value && value <= most:
		return value, nil
	case most == anyGUID:
		return 0, fmt.Errorf("expected %s of up to 16 hex digits, found %s", what, excerpt(from))
	}
	return 0, fmt.Errorf("expected %s from %d to %d, found %s", what, least, most, excerpt(from))
}

// quoted reads text up to the next double quote.
func (c *cursor) quoted() (text string, ok bool) {
	if c.take(`"`) {
		text, c.rest, ok = strings.Cut(c.rest, `"`)
	}
	return text, ok
}

// description reads text up to the line's last double quote, as ibnetdiscover
// does not escape those within it.
func (c *cursor) description() (text string, found bool, err error) {
	if !c.take(`"`) {
		return "", false, nil
	}
	end := strings.LastIndexByte(c.rest, '"')
	if end < 0 {
		return "", false, errors.New("the description has no closing quote; is the line cut short or wrapped?")
	}
	text, c.rest = c.rest[:end], c.rest[end+1:]
	return text, true, nil
}

// seek moves past the next word that is followed by a number, or stays put.
func (c *cursor) seek(word string) bool {
	for rest := strings.ToLower(c.rest); ; {
		_, after, found := strings.Cut(rest, word)
		if !found {
			return false
		}
		if next := (cursor{after}); next.atDigit() {
			*c = next
			return true
		}
		rest = after
	}
}

func (c *cursor) atDigit() bool {
	c.skipSpace()
	return c.rest != "" && isDigit(c.rest[0])
}

// excerpt quotes the start of text for an error message.
func excerpt(text string) string {
	const most = 48
	switch {
	case text == "":
		return "the end of the line"
	case len(text) > most:
		return strconv.Quote(text[:most]) + "..."
	}
	return strconv.Quote(text)
}

func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isLetter(c byte) bool       { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isAlphanumeric(c byte) bool { return isDigit(c) || isLetter(c) }
