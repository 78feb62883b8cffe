package topology

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"madfs/verbs/mad"
)

// ReadNameMap reads infiniband-diags' node name map: on each line a node GUID and
// its name, with # comments.
//
//	0x0002c903007b78b0 "leaf 01"
//
// The quotes may be left out, and so may the 0x before 16 hex digits. As in
// infiniband-diags, the first name given to a GUID is the one that counts.
func ReadNameMap(r io.Reader) (map[mad.GUID]string, error) {
	names := map[mad.GUID]string{}
	err := EachLine(r, func(_ int, line string) error {
		if line[0] == '#' {
			return nil
		}
		guid, name, err := readName(cursor{line})
		if _, known := names[guid]; !known && name != "" {
			names[guid] = name
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return names, nil
}

func readName(c cursor) (mad.GUID, string, error) {
	base, probe := 10, c
	if len(probe.span(isAlphanumeric)) == 16 {
		base = 16
	}
	guid, err := c.numberInBase(base, "a GUID", 0, anyGUID)
	if err != nil {
		return 0, "", fmt.Errorf(`%w; write each line as 0x0002c903007b78b0 "name"`, err)
	}
	if c.rest != "" && strings.IndexFunc(c.rest, endsGUID) != 0 {
		return 0, "", fmt.Errorf("expected a space after the GUID, found %s", excerpt(c.rest))
	}
	_ = c.take(",") || c.take(";")
	if c.skipSpace(); !strings.HasPrefix(c.rest, `"`) {
		name, _, _ := strings.Cut(c.rest, "#")
		return mad.GUID(guid), strings.TrimSpace(name), nil
	}
	name, ok := c.quoted()
	if !ok {
		return 0, "", errors.New("the name has no closing quote")
	}
	return mad.GUID(guid), name, nil
}

func endsGUID(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"#,;`, r) }
