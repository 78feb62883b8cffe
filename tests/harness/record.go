package harness

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// Record is one text record, or all the lines of info or stats, with quoting removed.
type Record map[string]string

// pair is written from the manual, apart from the product's own parser.
var pair = regexp.MustCompile(`^([A-Za-z_][\w.]*)=([^\s"]*)(?:"((?:[^"\\]|\\x[0-9a-f]{2})*)")?(?:[ \n]|$)`)

var escape = regexp.MustCompile(`\\x..`)

// Records parses one record a line. The test fails on a line that is not one.
func Records(t testing.TB, text string) (records []Record) {
	t.Helper()
	for line := range strings.Lines(text) {
		records = append(records, Pairs(t, line))
	}
	return records
}

// Pairs parses key=value words into one record.
func Pairs(t testing.TB, text string) Record {
	t.Helper()
	record := Record{}
	for rest := text; rest != ""; {
		match := pair.FindStringSubmatch(rest)
		if match == nil {
			t.Fatalf("not key=value words, from %.60q on: %.400q", rest, text)
		} else if _, repeated := record[match[1]]; repeated {
			t.Fatalf("%s is repeated: %.400q", match[1], text)
		}
		record[match[1]] = match[2] + escape.ReplaceAllStringFunc(match[3], func(code string) string {
			value, _ := strconv.ParseUint(code[2:], 16, 8)
			return string([]byte{byte(value)})
		})
		rest = rest[len(match[0]):]
	}
	return record
}

// Expect fails the test unless the record has each of the key=value words in want.
func (r Record) Expect(t testing.TB, want string) {
	t.Helper()
	for key, value := range Pairs(t, want) {
		if got, ok := r[key]; !ok || got != value {
			t.Errorf("want %s=%q in %v", key, value, r)
		}
	}
}

// ByID indexes records by their ids. The test fails if one is repeated.
func ByID(t testing.TB, records []Record) map[string]Record {
	t.Helper()
	byID := map[string]Record{}
	for _, record := range records {
		if byID[record["id"]] != nil {
			t.Fatalf("two records have id %s", record["id"])
		}
		byID[record["id"]] = record
	}
	return byID
}
