package tests

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"madfs/tests/harness"
)

// umadFrame is the kernel's ib_user_mad, written here apart from the product's own code.
type umadFrame []byte

func (f umadFrame) status() syscall.Errno { return syscall.Errno(binary.NativeEndian.Uint32(f[4:])) }
func (f umadFrame) lid() uint16           { return binary.BigEndian.Uint16(f[28:]) }
func (f umadFrame) mad() []byte           { return f[64:] }
func (f umadFrame) tid() uint64           { return binary.BigEndian.Uint64(f.mad()[8:]) }

func (f umadFrame) withTimeout(ms uint32) umadFrame {
	binary.NativeEndian.PutUint32(f[8:], ms)
	return f
}

// newUmadFrame makes a request, given the MAD's class, version and method.
func newUmadFrame(lid uint16, kind [3]byte, attr uint16, tid uint64) umadFrame {
	f := make(umadFrame, 64+256)
	binary.NativeEndian.PutUint32(f[16:], uint32(len(f)))
	if kind[0] != 1 {
		binary.BigEndian.PutUint64(f[20:], 1<<32|0x80010000) // QP and Q_Key
	}
	binary.BigEndian.PutUint16(f[28:], lid)
	copy(f.mad(), []byte{1, kind[0], kind[1], kind[2]})
	binary.BigEndian.PutUint64(f.mad()[8:], tid)
	binary.BigEndian.PutUint16(f.mad()[16:], attr)
	return f.withTimeout(60_000)
}

func nodeDescriptionFrame(lid uint16, tid uint64) umadFrame {
	return newUmadFrame(lid, [3]byte{1, 1, 1}, 0x10, tid)
}

// rawAgent is an agent's directory.
type rawAgent string

func newRawAgent(t *testing.T, port, name string) rawAgent {
	dir := filepath.Join(port, name)
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return rawAgent(dir)
}

// write makes one write of each piece, on one open file.
func (a rawAgent) write(name string, pieces ...[]byte) error {
	file, err := os.OpenFile(filepath.Join(string(a), name), os.O_WRONLY, 0)
	for _, piece := range pieces {
		if err == nil {
			_, err = file.Write(piece)
		}
	}
	return errors.Join(err, file.Close())
}

func (a rawAgent) send(t *testing.T, pieces ...[]byte) {
	t.Helper()
	if err := a.write("send.raw", pieces...); err != nil {
		t.Fatal(err)
	}
}

func splitUmadFrames(t *testing.T, stream []byte) (frames []umadFrame) {
	t.Helper()
	for len(stream) > 0 {
		length := int(binary.NativeEndian.Uint32(stream[16:]))
		if length < 64 || length > len(stream) {
			t.Fatalf("a frame of %d bytes in the last %d", length, len(stream))
		}
		frames, stream = append(frames, stream[:length]), stream[length:]
	}
	return frames
}

// receive reads all that is owed, which must be count frames.
func (a rawAgent) receive(t *testing.T, count int) []umadFrame {
	t.Helper()
	stream, err := os.ReadFile(filepath.Join(string(a), "recv.raw"))
	frames := splitUmadFrames(t, stream)
	if err != nil || len(frames) != count {
		t.Fatalf("%v: got %d frames, want %d", err, len(frames), count)
	}
	return frames
}

func TestRawFramesMaySplitAnywhere(t *testing.T) {
	t.Parallel()
	agent := newRawAgent(t, harness.Start(t, "--sim").Port, "me")
	// One stream, cut at each offset of a frame in turn, then byte by byte, then not at all.
	const size, tidBase = 64 + 256, 0xfedc_ba98_0000_0000
	var stream []byte
	const count = size + 2 + 100
	for i := range count {
		stream = append(stream, nodeDescriptionFrame(uint16(7+i%4), tidBase+uint64(i)<<32|uint64(i))...)
	}
	pieces := slices.Collect(slices.Chunk(stream[:size*(size+1)], size+1))
	pieces = slices.AppendSeq(pieces, slices.Chunk(stream[size*(size+1):size*(size+2)], 1))
	agent.send(t, append(pieces, stream[size*(size+2):])...)

	seen := map[uint32]bool{}
	for _, frame := range agent.receive(t, count) {
		i := uint32(frame.tid())
		name := fmt.Sprintf("leaf %02d\x00", 1+i%4)
		if seen[i] || frame.tid() != tidBase+uint64(i)<<32|uint64(i) || frame.status() != 0 || frame.lid() != uint16(7+i%4) ||
			len(frame) != size || frame.mad()[3] != 0x81 || !bytes.HasPrefix(frame.mad()[64:], []byte(name)) {
			t.Fatalf("frame %d: %x", i, frame)
		}
		seen[i] = true
	}
}

func TestRawRequestsMayShareATID(t *testing.T) {
	t.Parallel()
	m := harness.Start(t, "--sim")
	m.Shell(t, "echo 'delay all 20ms' > $MADFS/simctl")
	agents := []rawAgent{newRawAgent(t, m.Port, "a"), newRawAgent(t, m.Port, "b")}
	for i, agent := range agents {
		agent.send(t, nodeDescriptionFrame(uint16(7+i), 5))
	}
	for i, agent := range agents {
		if frame := agent.receive(t, 1)[0]; frame.tid() != 5 || frame.lid() != uint16(7+i) || frame.status() != 0 {
			t.Errorf("agent %d got %x", i, frame)
		}
	}
}

func TestRawFailuresAreErrnos(t *testing.T) {
	t.Parallel()
	m := harness.Start(t, "--sim")
	agent := newRawAgent(t, m.Port, "me")
	for i, c := range []struct {
		before, after string
		timeout       uint32
		want          syscall.Errno
	}{
		{"echo 'senderror sim0' > $MADFS/simctl", "", 60_000, syscall.EIO},
		{"echo 'drop lid:7 100' > $MADFS/simctl", "", 10, syscall.ETIMEDOUT},
		{"", "echo 'cancel all' > me/ctl", 60_000, syscall.ECANCELED},
	} {
		request := nodeDescriptionFrame(7, 0xabcd_0000_0000_0001+uint64(i)).withTimeout(c.timeout)
		m.Shell(t, c.before)
		agent.send(t, request)
		m.Shell(t, c.after)
		if frame := agent.receive(t, 1)[0]; frame.status() != c.want || !bytes.HasPrefix(frame.mad(), request.mad()[:24]) {
			t.Errorf("want %v and the request's header, got %v: %x", c.want, frame.status(), frame)
		}
	}

	// A node's refusal is a response like any other.
	agent.send(t, newUmadFrame(8, [3]byte{1, 1, 1}, 0x7777, 9))
	if frame := agent.receive(t, 1)[0]; frame.status() != 0 || binary.BigEndian.Uint16(frame.mad()[4:]) != 0x000c {
		t.Errorf("an unknown attribute gave %x", frame)
	}

	// A bad frame fails its write, and those before it stand.
	err := agent.write("send.raw", slices.Concat(nodeDescriptionFrame(8, 1), make(umadFrame, 64), nodeDescriptionFrame(8, 2)))
	if why := m.Shell(t, "cat me/error"); !errors.Is(err, syscall.EINVAL) || !strings.Contains(why, "frame 2") {
		t.Errorf("a frame of length 0 gave %v: %s", err, why)
	}
	if frame := agent.receive(t, 1)[0]; frame.tid() != 1 {
		t.Errorf("got %x", frame)
	}

	// One that is cut short shows only at the close.
	_ = agent.write("send.raw", nodeDescriptionFrame(8, 3)[:100])
	if frame := agent.receive(t, 1)[0]; frame.status() == 0 {
		t.Errorf("half a frame gave %x", frame)
	}
}

func TestRawTableIsOneFrame(t *testing.T) {
	t.Parallel()
	m := harness.Start(t, "--sim")
	agent := newRawAgent(t, m.Port, "me")
	agent.send(t, newUmadFrame(11, [3]byte{3, 2, 0x12}, 0x11, 0x1111_2222_3333_4444))
	frame, records := agent.receive(t, 1)[0], m.Ask(t, "gettable NodeRecord")
	const headers, rowSize, rows = 56, 112, 18
	if frame.tid() != 0x1111_2222_3333_4444 || len(frame.mad()) != headers+rows*rowSize {
		t.Fatalf("got %x", frame)
	}
	for i := range rows {
		row := frame.mad()[headers+i*rowSize:]
		records[i].Expect(t, fmt.Sprintf("LID=%d NodeGUID=%#x", binary.BigEndian.Uint16(row), row[16:24]))
	}
}

func TestRawResponseLeavesUntouched(t *testing.T) {
	t.Parallel()
	m := harness.Start(t, "--sim")
	client, server := newRawAgent(t, m.Port, "client"), newRawAgent(t, filepath.Join(m.Dir, "sim1", "1"), "server")
	if err := server.write("ctl", []byte("listen class=0x09\n")); err != nil {
		t.Fatal(err)
	}
	client.send(t, newUmadFrame(2, [3]byte{9, 1, 1}, 0x40, 77))
	request := splitUmadFrames(t, []byte(m.Shell(t, fmt.Sprintf("head -c 320 %s/recv.raw", server))))[0]
	if request.lid() != 1 {
		t.Errorf("the request is from LID %d", request.lid())
	}
	// As with libibumad, the frame goes back with its address and TID as they came.
	request.mad()[3] = 0x81
	copy(request.mad()[24:], "an answer")
	server.send(t, request.withTimeout(0))
	if frame := client.receive(t, 1)[0]; frame.tid() != 77 || !bytes.Equal(frame.mad()[16:], request.mad()[16:]) {
		t.Errorf("got %x", frame)
	}
}

// jsonAsRecord reads one JSON object, with its keys in order and its arrays joined by commas.
func jsonAsRecord(t *testing.T, line string) (keys []string, record harness.Record) {
	record = harness.Record{}
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		var value any
		key, _ := decoder.Token()
		err = decoder.Decode(&value)
		text := fmt.Sprint(value)
		if _, isArray := value.([]any); isArray {
			text = strings.ReplaceAll(strings.Trim(text, "[]"), " ", ",")
		}
		keys, record[fmt.Sprint(key)] = append(keys, fmt.Sprint(key)), text
	}
	if err != nil || !json.Valid([]byte(line)) {
		t.Fatalf("%v: %s", err, line)
	}
	return keys, record
}

func TestJSONHasTheKeysAndValuesOfText(t *testing.T) {
	t.Parallel()
	var script strings.Builder
	script.WriteString(`mkdir me; printf '%s\n' 'drop lid:9 100' 'counter lid:8 6 LinkDownedCounter=999' 'describe 3 "a \x22b\x22 $c=d"' > $MADFS/simctl`)
	for _, request := range []string{
		"get nd lid:3", `get ni name:"leaf 01"`, "get pi dr:0,1 port=3", "get pi lid:2 fields=M_Key,rate", "get si 7", "get gi 2",
		"get pkeys 2", "get vlarb 7 port=2 block=1", "get sl2vl 7 port=2 inport=1", "get pc 8 port=6", "get pce 8 port=6",
		"get SMInfo", "get PR SLID=1 DLID=7", "gettable NR", "gettable MCMR", "get 0x77 7 class=4", "get ni 9 timeout=5ms",
		"set pi 7 port=1 PortPhysicalState=Disabled", "raw 7 mad=0101010100000000000000000000000100100000000000000000",
	} {
		fmt.Fprintf(&script, "\necho '%s' > me/send; cat me/$recv", request)
	}
	// Two fresh simulators give the same answers.
	text := slices.Collect(strings.Lines(harness.Start(t, "--sim").Shell(t, "recv=recv; "+script.String())))
	objects := slices.Collect(strings.Lines(harness.Start(t, "--sim").Shell(t, "recv=recv.json; "+script.String())))
	if len(text) != len(objects) || len(text) < 38 {
		t.Fatalf("%d records and %d objects", len(text), len(objects))
	}
	for i, line := range text {
		keys, got := jsonAsRecord(t, objects[i])
		want, at := harness.Pairs(t, line), -1
		for _, key := range keys {
			next := strings.Index(" "+line, " "+key+"=")
			if next <= at || key != "time" && !slices.Equal(plainValues(got[key]), plainValues(want[key])) {
				t.Errorf("%s differs, or is out of order:\n%s%s", key, line, objects[i])
			}
			at = next
		}
		if len(keys) != len(want) {
			t.Errorf("the keys differ:\n%s%s", line, objects[i])
		}
	}
}
