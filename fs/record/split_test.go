package record

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"madfs/madstack/query"
	"madfs/verbs"
	"madfs/verbs/mad"
	"madfs/verbs/umad"
)

// unit is a line or frame, and where its splitter said it was.
type unit struct{ position, content string }

// split feeds a stream to a splitter in writes of the given sizes, and then the rest.
func split(s Splitter, stream, sizes []byte) (units []unit, err error) {
	var held []byte
	for len(stream) > 0 {
		more := stream
		if len(sizes) > 0 {
			more, sizes = stream[:min(len(stream), int(sizes[0])+1)], sizes[1:]
		}
		take, whole, err := s.Split(held, more)
		if err != nil {
			return units, err
		}
		if held, stream = append(held, more[:take]...), stream[take:]; whole {
			units = append(units, unit{s.Position(), string(s.Content(held))})
			s.Advance(held)
			held = nil
		}
	}
	if len(held) > 0 {
		units = append(units, unit{s.Position(), string(s.Content(held))})
	}
	return units, nil
}

var writeSizes = rapid.SliceOf(rapid.ByteMax(70))

func TestLinesAreTheSameHoweverSavedAndCut(t *testing.T) {
	encodings := []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	}
	rapid.Check(t, func(t *rapid.T) {
		// In UTF-16 the letters other than a hold the bytes of line endings.
		lines := rapid.SliceOf(rapid.StringOfN(rapid.RuneFrom([]rune("a\u010a\u0a05\u0d05\u0100")), 0, 5, -1)).Draw(t, "lines")
		text := strings.Join(lines, rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "ending"))
		stream, _ := rapid.SampledFrom(encodings).Draw(t, "encoding").NewEncoder().Bytes([]byte(text))
		var got, want []unit
		for i, line := range lines {
			if line != "" {
				want = append(want, unit{fmt.Sprint("line ", i+1), line})
			}
		}
		units, err := split(&Lines{}, stream, writeSizes.Draw(t, "sizes"))
		for _, u := range units {
			if words, _ := Words(nil, u.content); len(words) > 0 {
				got = append(got, unit{u.position, JoinWords(texts(words))})
			}
		}
		for i := range want {
			want[i].content = JoinWords([]string{want[i].content})
		}
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestLineLimit(t *testing.T) {
	line := append(bytes.Repeat([]byte("x"), maxLine+1), '\n')
	if _, err := split(&Lines{}, line[1:], []byte{9}); err != nil {
		t.Error(err)
	}
	if _, err := split(&Lines{}, line, []byte{9}); err == nil || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("past the limit: %v", err)
	}
}

func frameOf(header umad.Header, m []byte) []byte {
	header.Length = uint32(umad.HeaderSize + len(m))
	return append(header.AppendTo(nil), m...)
}

func TestFramesAreTheSameHoweverCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream []byte
		var want []unit
		for i, size := range rapid.SliceOf(rapid.IntRange(mad.HeaderSize, 600)).Draw(t, "MADs") {
			frame := frameOf(umad.Header{}, bytes.Repeat([]byte{byte(i)}, size))
			stream, want = append(stream, frame...), append(want, unit{fmt.Sprint("frame ", i+1), string(frame)})
		}
		if got, err := split(&Frames{}, stream, writeSizes.Draw(t, "sizes")); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %d frames of %d, %v", len(got), len(want), err)
		}
	})
}

var framePort = &verbs.Info{PKeys: []mad.PKey{0xffff, 0, 0x8002}}

func TestFrameRequest(t *testing.T) {
	m := mad.New(mad.ClassPerf, mad.MethodGet, 0x12, 0)
	r, err := FrameRequest(frameOf(umad.Header{TimeoutMS: 50, Retries: 3, PKeySlot: 2, Address: mad.Address{LID: 7, QP: 1}}, m), framePort)
	if err != nil || r.Timeout != 50*time.Millisecond || r.Retries != 3 || !bytes.Equal(r.Raw, m) ||
		*r.Address != (mad.Address{LID: 7, QP: 1, PKey: 0x8002}) {
		t.Errorf("got %+v, %v", r, err)
	}
	for want, frame := range map[string][]byte{
		"empty slot": frameOf(umad.Header{PKeySlot: 1}, m), "limited": frameOf(umad.Header{Retries: 1 << 16}, m),
		"ends early": frameOf(umad.Header{}, m)[:100],
	} {
		if _, err := FrameRequest(frame, framePort); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFramesCarryAnErrno(t *testing.T) {
	for status, want := range map[query.Status]syscall.Errno{
		query.StatusOK: 0, query.StatusError: 0, query.StatusRequest: 0,
		query.StatusTimeout: syscall.ETIMEDOUT, query.StatusCancelled: syscall.ECANCELED, query.StatusFailed: syscall.EIO,
	} {
		frame := AppendFrame(nil, &query.Result{Status: status, MAD: make(mad.MAD, 24), Peer: mad.Address{LID: 7, PKey: 0x8002}}, framePort)
		if h := umad.ParseHeader(frame); h.Status != uint32(want) || h.Length != 88 || len(frame) != 88 || h.PKeySlot != 2 || h.Address.LID != 7 {
			t.Errorf("%s gives %+v", status, h)
		}
	}
	if h := umad.ParseHeader(AppendOverrunFrame(nil, 9)); h.Status != uint32(syscall.ENOBUFS) || h.Retries != 9 || h.Length != 64 {
		t.Errorf("an overrun gives %+v", h)
	}
}

func checkCutAnywhere[S any, P interface {
	*S
	Splitter
}](t *testing.T, stream, sizes []byte) []unit {
	want, wantErr := split(P(new(S)), stream, nil)
	if got, err := split(P(new(S)), stream, sizes); !slices.Equal(got, want) || (err == nil) != (wantErr == nil) {
		t.Fatalf("in pieces %q, %v; whole %q, %v", got, err, want, wantErr)
	}
	return want
}

func FuzzLines(f *testing.F) {
	for _, seed := range []string{"a\r\nb\rc\n\nd", "\xff\xfea\x00\n\x00\x0a\x01", "\xfe\xff\x00\r\x00\n\x00", "\n\xff\xfe\n"} {
		f.Add([]byte(seed), []byte{0, 0, 1, 0})
	}
	f.Fuzz(func(t *testing.T, stream, sizes []byte) { checkCutAnywhere[Lines](t, stream, sizes) })
}

func FuzzFrames(f *testing.F) {
	frame := frameOf(umad.Header{TimeoutMS: 9, PKeySlot: 2}, mad.New(mad.ClassSubn, mad.MethodGet, 0x11, 0)[:mad.HeaderSize])
	f.Add(slices.Concat(frame, frame, frame[:70]), []byte{16, 0, 45, 200})
	f.Add(make([]byte, 64), []byte{62})
	f.Fuzz(func(t *testing.T, stream, sizes []byte) {
		for _, u := range checkCutAnywhere[Frames](t, stream, sizes) {
			r, err := FrameRequest([]byte(u.content), framePort)
			if err == nil && (string(r.Raw) != u.content[umad.HeaderSize:] || r.Timeout > maxTimeout || r.Retries > maxRetries) {
				t.Fatalf("%x gives %+v", u.content, r)
			}
		}
	})
}
