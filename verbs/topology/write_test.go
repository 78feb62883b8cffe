package topology_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"madfs/verbs/mad"
	"madfs/verbs/topology"
	"madfs/verbs/topology/topologytest"
)

func TestRandomFabricsSurviveWritingAndReading(t *testing.T) {
	for seed := range uint64(300) {
		want := topologytest.Random(seed)
		got := read(t, write(want))
		if !slices.Equal(topologytest.Facts(got), topologytest.Facts(want)) || got.Origin.GUID != want.Origin.GUID {
			t.Fatalf("seed %d: got\n%s\nwant\n%s", seed, write(got), write(want))
		}
	}
}

func TestNoTextBreaksOrForgesALine(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\n", "\r", `"`, "”", "\x1b[0m", "\x00", "\xff", "\u2028", "é", " lid 7 ", `Ca 1 "x"`, "[5]", "#", "w=0", `\`})
	rapid.Check(t, func(rt *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 0, 80).Draw(rt, "text"), "")
		fabric, want := read(t, sample), topologytest.Facts(read(t, sample))
		fabric.Nodes[0].Description, fabric.Nodes[1].Description = text, text
		written := string(fabric.AppendTo(nil, topology.Heading{
			Comments: []string{text}, Names: map[mad.GUID]string{fabric.Nodes[2].GUID: text},
		}))
		lines := strings.Split(written, "\n")
		if len(lines) != strings.Count(sample, "\n")+2 || slices.ContainsFunc(lines, func(line string) bool { return len(line) > 250 }) {
			rt.Fatalf("broken lines in\n%s", written)
		}
		got := read(t, written)
		got.Nodes[0].Description, got.Nodes[1].Description = "rack=1 #2", "lid 5 host"
		if !slices.Equal(topologytest.Facts(got), want) {
			rt.Fatalf("another fabric in\n%s", written)
		}
	})
}

func TestWriteSpellsText(t *testing.T) {
	fabric := read(t, sample)
	fabric.Nodes[1].Description = "a\"b\té row=b row=3"
	got := string(fabric.AppendTo(nil, topology.Heading{
		Comments: []string{`incomplete "x"`}, Names: map[mad.GUID]string{fabric.Nodes[0].GUID: "côté"},
	}))
	for _, want := range []string{
		"#\n# incomplete \"x\"\n# Initiated", `# "côté" enhanced`, `lmc 2 "côté" lid 3`,
		"# \"a'b    row=b row=3\"\n", `# "a'b    row b row=3" lid 8`,
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}

func TestFatTree(t *testing.T) {
	for _, c := range []struct{ levels, radix, hosts, nodes int }{{2, 6, 12, 19}, {2, 36, 648, 702}, {3, 20, 1600, 2020}, {2, 2, 1, 3}} {
		tree, err := topology.FatTree(c.levels, c.radix, c.hosts)
		if err != nil || len(tree.Nodes) != c.nodes || tree.Nodes[0].Name != "host0" {
			t.Fatalf("%+v: %v", c, err)
		}
		if !slices.Equal(topologytest.Facts(read(t, write(tree))), topologytest.Facts(tree)) {
			t.Errorf("%+v changes when written and read", c)
		}
	}
	for _, c := range [][3]int{{1, 4, 1}, {2, 5, 1}, {2, 256, 1}, {2, 4, 0}, {2, 4, 9}, {3, 4, 17}} {
		if _, err := topology.FatTree(c[0], c[1], c[2]); err == nil {
			t.Errorf("%v was accepted", c)
		}
	}
}

func BenchmarkWriteSelene(b *testing.B) {
	fabric := read(b, string(sharedFile(b, "selene-compute-hdr.topo")))
	var text []byte
	for b.Loop() {
		text = fabric.AppendTo(text[:0], topology.Heading{})
	}
}
