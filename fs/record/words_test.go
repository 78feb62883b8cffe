package record

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func texts(words []Word) (all []string) {
	for _, word := range words {
		all = append(all, word.Text)
	}
	return all
}

func TestWords(t *testing.T) {
	for line, want := range map[string][]string{
		"":                               nil,
		" \t# all comment":               nil,
		"\ufeffa\tb\u00a0c\r\n":          {"a", "b", "c"},
		"a#b #c":                         {"a#b"},
		`name:"a b" 'c "d' ""`:           {"name:a b", `c "d`, ""},
		"name:“a b” ‘c d’":               {"name:a b", "c d"},
		`"\x41\"\\" '\x41' \x41 "# not"`: {`A"\`, `\x41`, `\x41`, "# not"},
	} {
		if words, err := Words(nil, line); err != nil || !slices.Equal(texts(words), want) {
			t.Errorf("%q gives %q, %v; want %q", line, texts(words), err, want)
		}
	}
	for line, want := range map[string]string{`a "b`: "no closing", `"\n"`: "backslash", `"\x4"`: "backslash", "a\x00": "NUL"} {
		if _, err := Words(nil, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", line, err, want)
		}
	}
}

func TestOnlyAnUnquotedEqualsMakesAPair(t *testing.T) {
	words, _ := Words(nil, `a="b=c"=d "a=b"`)
	if name, value, ok := words[0].pair(); !ok || name != "a" || value != "b=c=d" {
		t.Errorf("got %q and %q", name, value)
	}
	if _, _, ok := words[1].pair(); ok {
		t.Error("a quoted = made a pair")
	}
}

// anyText favours what quoting has to deal with.
var anyText = rapid.Custom(func(t *rapid.T) string {
	return strings.Join(rapid.SliceOfN(rapid.OneOf(
		rapid.SampledFrom([]string{`"`, "'", `\`, `\x27`, "$", "`", "!", "=", "#", " ", "\n", "\x00", "\xff", "\xe2\x80", "”", "\u202e", "\ufeff"}),
		rapid.StringN(0, 3, -1),
	), 0, 8).Draw(t, "pieces"), "")
})

var inertText = regexp.MustCompile("^\"(?:[^\"'\\\\$`!=]|\\\\x[0-9a-f]{2})*\"$")

// fataler is what rapid's tests and the standard ones share.
type fataler interface {
	Fatalf(format string, args ...any)
}

func checkQuoting(t fataler, text string) {
	quoted := Quote(text)
	if !inertText.MatchString(quoted) || !utf8.ValidString(quoted) || strings.ContainsFunc(quoted, func(c rune) bool { return !unicode.IsPrint(c) }) {
		t.Fatalf("%q is quoted as %q", text, quoted)
	}
	if words, err := Words(nil, quoted); err != nil || !slices.Equal(texts(words), []string{text}) {
		t.Fatalf("%s is read back as %q, %v", quoted, texts(words), err)
	}
	var decoded string
	if err := json.Unmarshal(appendQuoted(nil, text, JSON), &decoded); err != nil || decoded != string([]rune(text)) {
		t.Fatalf("%q comes out of JSON as %q, %v", text, decoded, err)
	}
}

func checkJoining(t fataler, want []string) {
	if words, err := Words(nil, JoinWords(want)); err != nil || !slices.Equal(texts(words), want) {
		t.Fatalf("%q is read back as %q, %v", want, texts(words), err)
	}
}

func TestQuotedTextIsInertAndLossless(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkQuoting(t, anyText.Draw(t, "text"))
		checkJoining(t, rapid.SliceOf(anyText).Draw(t, "words"))
	})
}

func FuzzWords(f *testing.F) {
	for _, seed := range []string{`describe lid:7 "a\x20b"`, "a='b c' # d", "“a” \xff\u2028", `$(x) "\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		checkQuoting(t, line)
		if words, err := Words(nil, line); err == nil {
			checkJoining(t, texts(words))
		}
	})
}
