package layout

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"madfs/verbs/mad"
)

const openSMHeaders = "/usr/include/infiniband"

var buildDir string

func TestMain(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "madfs-layout"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

func cc(stdin string, args ...string) error {
	cmd := exec.Command("cc", append([]string{"-I" + openSMHeaders}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}

var findTools = sync.OnceValue(func() error {
	return cc("#include <infiniband/mad.h>\n#include <iba/ib_types.h>\n", "-E", "-w", "-o", os.DevNull, "-")
})

var compile = sync.OnceValue(func() error {
	return cc("", "-fno-strict-aliasing", "-o", filepath.Join(buildDir, "oracle"), "testdata/libibmad.c", "testdata/opensm.c", "-libmad")
})

// oracle runs the C program and returns what it writes.
func oracle(t *testing.T, stdin []byte, args ...string) []byte {
	t.Helper()
	if err := findTools(); err != nil {
		if os.Getenv("CI") != "true" {
			t.Skipf("needs cc, libibmad-dev and libopensm-dev: %v", err)
		}
		t.Fatal(err)
	}
	if err := compile(); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(filepath.Join(buildDir, "oracle"), args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return output
}

// A reading is what the oracle says of one block; see testdata/oracle.h.
type reading struct {
	block     []byte
	sections  []*section
	constants map[string]uint64
}

type section struct {
	name       string
	class      mad.Class
	id         mad.AttrID
	size       int
	fields     []fieldValue
	components map[string]mad.ComponentMask
	values     []namedValue
}

type fieldValue struct {
	name   string
	index  int
	digits string
}

type namedValue struct {
	field, word string
	number      uint64
}

func randomBlocks(count int) [][]byte {
	random := rand.NewChaCha8([32]byte{})
	blocks := make([][]byte, count)
	for i := range blocks {
		blocks[i] = make([]byte, mad.Size)
		_, _ = random.Read(blocks[i])
	}
	return blocks
}

func decode(t *testing.T, blocks ...[]byte) []reading {
	t.Helper()
	number := func(digits string) uint64 {
		n, err := strconv.ParseUint(digits, 16, 64)
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	var readings []reading
	var s *section
	r := reading{constants: map[string]uint64{}}
	for line := range strings.Lines(string(oracle(t, bytes.Join(blocks, nil)))) {
		switch w := strings.Fields(line); w[0] {
		case "attribute":
			s = &section{
				name: w[1], class: mad.Class(number(w[2])), id: mad.AttrID(number(w[3])), size: int(number(w[4])),
				components: map[string]mad.ComponentMask{},
			}
			r.sections = append(r.sections, s)
		case "field":
			s.fields = append(s.fields, fieldValue{w[1], int(number(w[2])), w[3]})
		case "component":
			s.components[w[1]] = mad.ComponentMask(number(w[2]))
		case "value":
			s.values = append(s.values, namedValue{w[1], w[2], number(w[3])})
		case "constant":
			r.constants[w[1]] = number(w[2])
		case "end":
			r.block = blocks[len(readings)]
			readings, r = append(readings, r), reading{constants: map[string]uint64{}}
		default:
			t.Fatalf("the oracle says %q", line)
		}
	}
	if len(readings) != len(blocks) {
		t.Fatalf("the oracle read %d blocks of %d", len(readings), len(blocks))
	}
	return readings
}
