package view

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"
	"unicode/utf8"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"madfs/fs/record"
	"madfs/madstack"
	"madfs/madstack/fabric"
	"madfs/madstack/query"
	"madfs/verbs"
	"madfs/verbs/mad"
	"madfs/verbs/sim"
	"madfs/verbs/topology"
	"madfs/verbs/topology/topologytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tester is what testing.T and rapid.T have in common.
type tester interface {
	rapid.TB
	Cleanup(func())
	Context() context.Context
}

// rig is a fabric on the embedded simulator.
type rig struct {
	t      tester
	fabric *fabric.Fabric
	sim    *sim.Fabric
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRig(t tester, topo *topology.Fabric, names map[mad.GUID]string) *rig {
	r := &rig{t: t, sim: must(sim.New(topo, sim.Config{}))}
	ports := r.sim.Ports()
	up := slices.IndexFunc(ports, func(p verbs.Port) bool { return p.Info().State == mad.PortActive })
	core := must(madstack.Open(ports[up], nil))
	r.fabric = fabric.New(must(query.NewPort(core, nil)), fabric.Config{Timeout: time.Minute, NameMap: names})
	t.Cleanup(func() {
		r.fabric.Close()
		_, _ = core.Close(), r.sim.Close()
	})
	return r
}

// control runs simctl commands, whose words are parted by single spaces.
func (r *rig) control(commands ...string) {
	for _, command := range commands {
		if err := r.sim.Control(strings.Split(command, " ")); err != nil {
			r.t.Fatalf("%s: %v", command, err)
		}
	}
}

func viewNamed(name string) View {
	return All()[slices.IndexFunc(All(), func(v View) bool { return v.Name == name })]
}

func (r *rig) read(name string) string {
	return string(must(viewNamed(name).Render(r.t.Context(), r.fabric)))
}

// edited writes a view of a survey that has been given what the simulator cannot do.
func (r *rig) edited(name string, edit func(*fabric.Survey)) string {
	v := viewNamed(name)
	survey := must(r.fabric.Sweep(r.t.Context(), v.facts))
	edit(survey)
	return string(v.write(r.fabric, survey))
}

// degrade makes the cable on port 4 of leaf 01 run at one lane.
func degrade(survey *fabric.Survey) {
	for _, node := range survey.Nodes {
		if node.Name == "leaf 01" {
			node.Ports[4].Rate.Width, node.Ports[4].Peer.Rate.Width = 1, 1
		}
	}
}

func expectLines(t tester, text string, want ...string) {
	t.Helper()
	lines := strings.Split(text, "\n")
	for _, line := range want {
		if !slices.Contains(lines, line) {
			t.Errorf("no line %s\nin:\n%.3000s", line, text)
		}
	}
}

func realTopologies(t testing.TB) map[string]*topology.Fabric {
	all := map[string]*topology.Fabric{}
	for _, path := range must(filepath.Glob("../../../shared/topologies/*.topo")) {
		all[filepath.Base(path)] = must(topology.Read(bytes.NewReader(must(os.ReadFile(path)))))
	}
	if len(all) == 0 {
		t.Skip("no real topologies")
	}
	return all
}

func expectRoundTrip(t tester, r *rig, topo *topology.Fabric) {
	again := must(topology.Read(strings.NewReader(r.read("topology"))))
	if got, want := topologytest.Facts(again), topologytest.Facts(topo); !slices.Equal(got, want) {
		t.Errorf("got %.2000s\nwant %.2000s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestRealFabricsComeBackAndCanBeDrawn(t *testing.T) {
	for name, topo := range realTopologies(t) {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, topo, nil)
			expectRoundTrip(t, r, topo)
			source := r.read("map.dot")
			if boxes := len(regexp.MustCompile(`(?m)^\t\tb\d+ `).FindAllString(source, -1)); boxes < 2 || boxes > 80 {
				t.Errorf("%d boxes", boxes)
			}
			drawnText(t, source)
		})
	}
}

func TestRandomFabricsComeBackAndReadTheSameTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topo := topologytest.Random(rapid.Uint64().Draw(t, "fabric"))
		if len(topo.Nodes) == 1 {
			t.Skip("a host alone")
		}
		r := newRig(t, topo, nil)
		expectRoundTrip(t, r, topo)
		for _, name := range []string{"nodes", "links.json", "routes", "map.dot"} {
			if first, second := r.read(name), r.read(name); first != second {
				t.Errorf("%s was\n%s\nand then\n%s", name, first, second)
			}
		}
	})
}

func TestRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.BuiltIn(), map[mad.GUID]string{0x0002c90300030010: "top"})
		if got := r.read("errors"); got != "" {
			t.Errorf("errors of a healthy fabric: %s", got)
		}
		r.control("counter lid:7 4 SymbolErrorCounter=5 PortXmitWait=0xffffffffffffffff PortXmitData=77", "drop lid:3 100")
		const silent = `status=timeout guid=0x0002c90300010030 name="host03 mlx5_0" ` +
			`peer_guid=0x0002c90300020010 peer_port=3 peer_name="leaf 01" peer_lid=7 reason="NodeInfo: no response"`
		want := silent + "\n" + `status=ok guid=0x0002c90300020010 port=4 name="leaf 01" lid=7 SymbolErrorCounter=5 ` +
			`PortXmitWait=18446744073709551615 saturated=PortXmitWait ` +
			`peer_guid=0x0002c90300030010 peer_port=1 peer_name="top" peer_lid=11 time=946684800.000000` + "\n"
		if got := r.read("errors"); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
		expectLines(t, r.read("nodes"), silent,
			`status=ok guid=0x0002c90300030010 name="top" type=Switch ports=6 cabled=4 port_guid=0x0002c90300030010 lid=11 lmc=0 `+
				`system_guid=0x0002c90300030010 vendor=0x0002c9 device=0xd2f0 revision=0x00000000 target=dr:0,1,4 description="spine 01"`)
		expectLines(t, r.edited("links", degrade), silent,
			`status=partial guid=0x0002c90300020010 port=3 name="leaf 01" lid=7 state=Active phys_state=LinkUp width=4x speed=HDR`,
			`status=ok guid=0x0002c90300020010 port=4 name="leaf 01" lid=7 state=Active phys_state=LinkUp width=1x speed=HDR degraded=4xHDR `+
				`peer_guid=0x0002c90300030010 peer_port=1 peer_name="top" peer_lid=11 peer_state=Active`,
			`status=ok guid=0x0002c90300020010 port=6 name="leaf 01" lid=7 state=Down phys_state=Polling`)
		for _, name := range []string{"topology", "routes", "map.dot", "metrics"} {
			if !strings.Contains(r.read(name), "top") || strings.Contains(r.read(name), "spine 01") {
				t.Errorf("%s does not use the name map", name)
			}
		}
	})
}

func TestJSONTwinsHaveTheSameKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.BuiltIn(), nil)
		r.control("counter lid:7 4 SymbolErrorCounter=5", "drop lid:3 100")
		for _, name := range []string{"nodes", "links", "errors", "counters"} {
			text, twin := slices.Collect(strings.Lines(r.read(name))), slices.Collect(strings.Lines(r.read(name+".json")))
			if len(text) != len(twin) || len(text) < 2 {
				t.Fatalf("%s has %d records, and its twin %d", name, len(text), len(twin))
			}
			for i := range text {
				var object map[string]any
				if err := json.Unmarshal([]byte(twin[i]), &object); err != nil || len(object) != strings.Count(text[i], "=") {
					t.Errorf("%v: %s%s", err, text[i], twin[i])
				}
			}
		}
	})
}

func TestAPartialViewNeverLooksWhole(t *testing.T) {
	marked := regexp.MustCompile(`(?m)^(# incomplete: .*host03|status=timeout|\{"status":"timeout"|madfs_sweep_complete 0$)`)
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.BuiltIn(), nil)
		for _, v := range All() {
			r.control("clear")
			if marked.MatchString(r.read(v.Name)) {
				t.Errorf("%s is marked with nothing wrong", v.Name)
			}
			if r.control("drop lid:3 100"); !marked.MatchString(r.read(v.Name)) {
				t.Errorf("%s is not marked", v.Name)
			}
		}
	})
}

func TestEveryViewCopesWithAnyLosses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topo := topologytest.Random(rapid.Uint64().Draw(t, "fabric"))
		if len(topo.Nodes) == 1 {
			t.Skip("a host alone")
		}
		rapid.SyncTest(t, func(t *rapid.T) {
			r, name := newRig(t, topo, nil), rapid.SampledFrom(All()).Draw(t, "view").Name
			whole := r.read(name)
			r.control(fmt.Sprint("seed ", rapid.Uint32().Draw(t, "seed")), "drop all 10")
			text, err := viewNamed(name).Render(t.Context(), r.fabric)
			switch {
			case err != nil: // the local port itself
			case name == "metrics":
				parseMetrics(t, string(text))
			case name == "links":
				for line := range strings.Lines(string(text)) {
					if strings.HasPrefix(line, "status=ok") && !strings.Contains(whole, line) {
						t.Errorf("wrong, and marked ok: %s", line)
					}
				}
			}
		})
	})
}

var hostileNames = []string{
	"a\"} 1\nmadfs_sweep_complete 0", `back\slash \N \n \`, "\xff\xfe\x1b[2J\r\u2028\u202e", `<b>&amp;</b> > ]; x -- y`,
	"):\n0x0001 009 \n# incomplete", "$(id) `id` status=timeout", " ",
}

func hostileRig(t *testing.T) *rig {
	topo := sim.BuiltIn()
	for i, node := range topo.Nodes {
		node.Description = hostileNames[i%len(hostileNames)]
	}
	return newRig(t, topo, nil)
}

func TestHostileNamesStayText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hostile, tame := hostileRig(t), newRig(t, sim.BuiltIn(), nil)
		for _, r := range []*rig{hostile, tame} {
			r.control("drop lid:3 100", "drop lid:10 100", "counter lid:1 1 PortRcvErrors=1")
		}
		for _, v := range All() {
			text := hostile.read(v.Name)
			if got, want := strings.Count(text, "\n"), strings.Count(tame.read(v.Name), "\n"); got != want {
				t.Errorf("%s has %d lines, and should have %d", v.Name, got, want)
			}
			if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' && r != '\t' }) {
				t.Errorf("%s holds control characters", v.Name)
			}
		}
		parseMetrics(t, hostile.read("metrics"))
		must(topology.Read(strings.NewReader(hostile.read("topology"))))
	})
}

func TestStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.BuiltIn(), nil)
		expect := func(format record.Format, pattern string) {
			t.Helper()
			if got := Status(r.fabric, format); !regexp.MustCompile("^" + pattern + "\n$").Match(got) {
				t.Errorf("got %s, want %s", got, pattern)
			}
		}
		expect(record.JSON, `{"state":"idle"}`)
		r.read("nodes")
		expect(record.Text, `state=complete sweep=1 collects=cables,names,lids started=946684800.000000 duration_ms=0 nodes=18 mads=\d+ retries=0 failures=0`)

		r.control("drop lid:3 100")
		ctx, cancel := context.WithCancel(t.Context())
		go func() { _, _ = viewNamed("errors").Render(ctx, r.fabric) }()
		time.Sleep(time.Second)
		expect(record.Text, `state=running sweep=2 .* duration_ms=1000 nodes=17 .*\nstate=complete sweep=1 .*`)
		cancel()
		synctest.Wait()
		expect(record.Text, `state=cancelled sweep=2 .*`)
		r.read("nodes")
		expect(record.Text, `state=incomplete sweep=3 .* failures=1`)

		r.control("unlink lid:1 1")
		if _, err := viewNamed("nodes").Render(t.Context(), r.fabric); err == nil {
			t.Error("a view through a dead port")
		}
		expect(record.Text, `state=failed sweep=4 .* reason="port down: the local port has no link.*"`)
	})
}

func BenchmarkWrite(b *testing.B) {
	r := newRig(b, realTopologies(b)["selene-compute-hdr.topo"], nil)
	for _, v := range All() {
		b.Run(v.Name, func(b *testing.B) {
			survey := must(r.fabric.Sweep(b.Context(), v.facts))
			b.ReportAllocs()
			for b.Loop() {
				b.SetBytes(int64(len(v.write(r.fabric, survey))))
			}
		})
	}
}
