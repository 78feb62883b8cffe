package fabric

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"madfs/madstack"
	"madfs/verbs/mad"
	"madfs/verbs/sim"
	"madfs/verbs/topology"
	"madfs/verbs/topology/topologytest"
)

// checkRandom runs a property on random fabrics whose local port has a link.
func checkRandom(t *testing.T, property func(*rapid.T, *topology.Fabric, *rig)) {
	rapid.Check(t, func(t *rapid.T) {
		topo := topologytest.Random(rapid.Uint64().Draw(t, "fabric"))
		if len(topo.Nodes) == 1 {
			t.Skip("a host alone")
		}
		rapid.SyncTest(t, func(t *rapid.T) { property(t, topo, newRig(t, topo, Config{})) })
	})
}

func TestRandomFabricsComeBackWithNoMADSentTwice(t *testing.T) {
	checkRandom(t, func(t *rapid.T, topo *topology.Fabric, r *rig) {
		snooper := r.core.Snoop()
		defer snooper.Close()
		more := rapid.SampledFrom([]Facts{0, BothEnds, Errors, Counters, Tables}).Draw(t, "facts")
		expectTopology(t, r.whole(topologyFacts|more), topo)
		sent, distinct := requests(snooper)
		if len(sent) == 0 || len(sent) != len(distinct) {
			t.Errorf("%d requests, of which %d differ", len(sent), len(distinct))
		}
		if slices.ContainsFunc(sent, func(m mad.MAD) bool { return m.Method() != mad.MethodGet }) {
			t.Errorf("a request is not a Get")
		}
	})
}

func TestRealFabricsComeBackForTheFewestSMPs(t *testing.T) {
	paths, _ := filepath.Glob("../../../shared/topologies/*.topo")
	if len(paths) == 0 {
		t.Skip("no real topologies")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			topo := realTopology(t, filepath.Base(path))
			survey := newRig(t, topo, Config{Timeout: time.Minute}).whole(topologyFacts)
			expectTopology(t, survey, topo)

			// For each node its description, and for a switch SwitchInfo and port 0. For each
			// cable NodeInfo, and PortInfo of each end but the second switch's.
			least := 1
			for _, node := range survey.Nodes {
				if least++; node.IsSwitch() {
					least += 2
				}
				for i := 1; i < len(node.Ports); i++ {
					if port := &node.Ports[i]; port.Peer != nil || node.IsSwitch() {
						least++
						if port.Peer != nil && !node.IsSwitch() {
							least++
						}
					}
				}
			}
			// Both ends of a cable are sometimes asked at once.
			if int(survey.MADs) > least+least/200+10 {
				t.Errorf("%d MADs, where %d hold the facts", survey.MADs, least)
			}
		})
	}
}

func TestRoutesDoNotDependOnTheOrderOfAnswers(t *testing.T) {
	checkRandom(t, func(t *rapid.T, topo *topology.Fabric, r *rig) {
		routes := func() (all []string) {
			for _, node := range r.whole(0).Nodes {
				route, _ := node.Endpoint().Route()
				all = append(all, fmt.Sprint(node.GUID, route))
			}
			return all
		}
		first := routes()
		for _, node := range topo.Nodes {
			r.control("delay guid:%s %d", node.GUID, rapid.IntRange(0, 9).Draw(t, "delay"))
		}
		if second := routes(); !slices.Equal(first, second) {
			t.Errorf("first %v\nthen %v", first, second)
		}
	})
}

func TestWithLossesASurveyIsRightOrSaysSo(t *testing.T) {
	checkRandom(t, func(t *rapid.T, topo *topology.Fabric, r *rig) {
		const facts = topologyFacts | BothEnds | Counters | Tables
		truth := r.whole(facts)
		r.control("seed %d", rapid.Uint32().Draw(t, "seed"))
		r.control("drop all %d", rapid.SampledFrom([]int{10, 30}).Draw(t, "percent"))
		survey, err := r.Sweep(context.Background(), facts)
		if errors.Is(err, madstack.ErrTimeout) {
			return // the local port itself
		} else if err != nil {
			t.Fatalf("%v", err)
		}
		if len(survey.Problems) > 0 {
			if invented := lacking(cables(topo), cables(survey.Topology())); len(invented) > 0 {
				t.Errorf("cables that do not exist: %q", invented)
			}
			return
		}
		expectTopology(t, survey, topo)
		sameTable := func(a, b *Table) bool { return slices.Equal(a.Ports, b.Ports) }
		if len(survey.Readings) != len(truth.Readings) || !slices.EqualFunc(survey.Tables, truth.Tables, sameTable) {
			t.Errorf("readings or tables differ, and no problem says so")
		}
	})
}

func cables(topo *topology.Fabric) (lines []string) {
	for _, node := range topo.Nodes {
		for i, port := range node.Ports {
			if port.Peer != nil {
				lines = append(lines, fmt.Sprint(node.GUID, i, port.Peer.Node.GUID, port.Peer.Number))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func TestACableThatChangesMidSweepCostsOnlyItself(t *testing.T) {
	checkRandom(t, func(t *rapid.T, topo *topology.Fabric, r *rig) {
		var ports []*topology.Port
		for _, node := range topo.Nodes {
			for i := range node.Ports {
				if port := &node.Ports[i]; port.Peer != nil && port != topo.Origin && port.Peer != topo.Origin {
					ports = append(ports, port)
				}
			}
		}
		if len(ports) == 0 {
			return
		}
		port := ports[rapid.IntRange(0, len(ports)-1).Draw(t, "cable")]
		link := func(verb string) { r.control("%s guid:%s %d", verb, port.Node.GUID, port.Number) }
		link("unlink")
		without := cables(r.whole(0).Topology())
		change := rapid.SampledFrom([]string{"unlink", "relink"}).Draw(t, "change")
		if change == "unlink" {
			link("relink")
		}
		facts := topologyFacts | rapid.SampledFrom([]Facts{0, BothEnds, Tables}).Draw(t, "facts")
		survey, err := r.sweepWhile(facts, time.Duration(rapid.IntRange(0, 60).Draw(t, "when"))*time.Millisecond+time.Microsecond, func() { link(change) })
		if err != nil {
			t.Fatalf("%v", err)
		}
		got := cables(survey.Topology())
		if missing, invented := lacking(got, without), lacking(cables(topo), got); len(missing)+len(invented) > 0 {
			t.Errorf("missing %q, invented %q, problems %+v", missing, invented, survey.Problems)
		}
		if slices.ContainsFunc(survey.Problems, func(p Problem) bool { return p.Cause == Duplicate }) {
			t.Errorf("taken for a duplicate: %+v", survey.Problems)
		}
	})
}

func TestACutNearTheLocalPortCostsAFewTimeouts(t *testing.T) {
	topo := must(topology.FatTree(3, 12, 432))
	for _, after := range []time.Duration{10, 40, 150, 400} {
		inBubble(t, topo, Config{}, func(t *testing.T, r *rig) {
			survey := must(r.sweepWhile(Names|Tables, after*time.Millisecond, func() { r.control("unlink name:leaf0 7") }))
			expectProblems(t, survey)
			if len(survey.Nodes) != len(topo.Nodes) || survey.Duration > 20*time.Second {
				t.Errorf("cut after %d ms: %d nodes of %d, in %v", after, len(survey.Nodes), len(topo.Nodes), survey.Duration)
			}
		})
	}
}

func TestASwitchThatFallsSilentMidSweepIsTheOnlyProblem(t *testing.T) {
	topo := must(topology.FatTree(2, 36, 200))
	inBubble(t, topo, Config{}, func(t *testing.T, r *rig) {
		r.whole(Names)
		survey := must(r.sweepWhile(Names|Tables, 60*time.Millisecond, func() { r.control("drop name:spine9 100") }))
		if got := describeProblems(survey); len(got) != 1 || !strings.HasPrefix(got[0], `timeout "spine9" at leaf`) {
			t.Errorf("problems: %q", got)
		}
		if len(survey.Nodes) != len(topo.Nodes) || survey.Duration > 30*time.Second {
			t.Errorf("%d nodes of %d, in %v", len(survey.Nodes), len(topo.Nodes), survey.Duration)
		}
	})
}

func TestSilentNodesAreNamedOnceAndWaitedForTogether(t *testing.T) {
	inBubble(t, sim.BuiltIn(), Config{}, func(t *testing.T, r *rig) {
		for _, lid := range []int{3, 12, 18} {
			r.control("drop lid:%d 100", lid)
		}
		survey := r.sweep(Errors)
		expectProblems(t, survey,
			`timeout "host03 mlx5_0" at leaf 01[3]`, `timeout "host12 mlx5_0" at leaf 04[3]`, `timeout "spine 02" at leaf 01[5]`)
		if len(survey.Nodes) != 15 || survey.Duration > 4*time.Second {
			t.Errorf("%d nodes in %v", len(survey.Nodes), survey.Duration)
		}
	})
}

func TestASilentNodeIsRememberedUntilItsPortGoesDown(t *testing.T) {
	topo := sim.BuiltIn()
	inBubble(t, topo, Config{}, func(t *testing.T, r *rig) {
		r.whole(Names)
		r.control("drop lid:5 100")
		r.control("describe lid:5 renamed") // only the SA knows this
		for range 2 {
			expectProblems(t, r.sweep(Errors), `timeout "host05 mlx5_0" at leaf 02[2]`)
		}
		r.control("unlink lid:8 2")
		r.whole(0)
		r.control("relink lid:8 2")
		expectProblems(t, r.sweep(0), `timeout "renamed" at leaf 02[2]`)
	})
}

func TestDuplicateGUIDsAreReportedOnce(t *testing.T) {
	for _, c := range []struct{ first, second, want string }{
		{"host02", "host09", `duplicate "host02 mlx5_0" at leaf 03[3]`},
		{"host01", "host09", `duplicate "host01 mlx5_0" at leaf 03[3]`},
		{"leaf02", "leaf04", `duplicate "leaf 02" at spine 01[4]`},
		{"spine01", "spine02", `duplicate "spine 01" at leaf 01[5]`},
		{"leaf01", "host09", `duplicate "leaf 01" at leaf 03[3]`},
	} {
		topo := sim.BuiltIn()
		first, second := nodeNamed(topo, c.first), nodeNamed(topo, c.second)
		second.GUID, second.SystemGUID, second.Endpoints()[0].GUID = first.GUID, first.GUID, first.GUID
		inBubble(t, topo, Config{}, func(t *testing.T, r *rig) { expectProblems(t, r.sweep(topologyFacts), c.want) })
	}
}

func TestATwinThatArrivesAtADownPortIsReported(t *testing.T) {
	topo := sim.BuiltIn()
	leaf, twin := nodeNamed(topo, "leaf01"), topo.Add(mad.NodeSwitch, 0, 6)
	twin.GUID, twin.SystemGUID, twin.DeviceID, twin.Ports[0].GUID = leaf.GUID, leaf.GUID, leaf.DeviceID, leaf.GUID
	topology.Connect(&twin.Ports[6], &nodeNamed(topo, "leaf04").Ports[6], leaf.Ports[1].Rate)
	expectProblems(t, newRig(t, topo, Config{}).sweep(Names), `duplicate "leaf 01" at leaf 04[6]`)
}

func TestACableCutBetweenItsTwoEndsIsReported(t *testing.T) {
	reported := 0
	for after := range 40 {
		inBubble(t, sim.BuiltIn(), Config{}, func(t *testing.T, r *rig) {
			survey := must(r.sweepWhile(Names|BothEnds, time.Duration(after)*time.Millisecond+time.Microsecond, func() { r.control("unlink lid:10 5") }))
			if port := survey.port("leaf 04", 5); len(survey.Problems) > 0 {
				expectProblems(t, survey, `failed "leaf 04" at spine 01[4]`)
				reported++
			} else if port.Up() != (port.State == mad.PortActive) || port.Up() != survey.port("spine 02", 4).Up() {
				t.Errorf("cut after %d ms: the ends disagree, and no problem says so", after)
			}
		})
	}
	if reported == 0 {
		t.Error("no cut fell between the two ends")
	}
}

func TestADuplicatePortGUIDIsReportedAtBothNodes(t *testing.T) {
	topo := sim.BuiltIn()
	nodeNamed(topo, "host09").Ports[1].GUID = nodeNamed(topo, "host02").GUID
	expectProblems(t, newRig(t, topo, Config{}).sweep(0),
		`duplicate "host02 mlx5_0" at leaf 01[2]`, `duplicate "host09 mlx5_0" at leaf 03[3]`)
}

func TestAChainEndsAt63Hops(t *testing.T) {
	topo := &topology.Fabric{}
	for i := range mad.MaxHops + 3 {
		node := topo.Add(mad.NodeSwitch, mad.GUID(i+1), 2)
		node.Description, node.Ports[0].GUID = fmt.Sprint("hop", i), node.GUID
		if i > 0 {
			topology.Connect(&topo.Nodes[i-1].Ports[2], &node.Ports[1], mad.Rate{Width: 4, Speed: mad.SpeedEDR})
		}
	}
	topo.Origin = &topo.Nodes[0].Ports[0]
	survey := newRig(t, topo, Config{}).sweep(Names)
	expectProblems(t, survey, `failed "" at hop63[2]`)
	if len(survey.Nodes) != mad.MaxHops+1 {
		t.Errorf("%d nodes", len(survey.Nodes))
	}
}

func TestImpossibleNodeInfoIsRefused(t *testing.T) {
	for _, c := range []struct{ kind, ports, port uint64 }{{0, 1, 1}, {4, 1, 1}, {1, 1, 2}, {2, 255, 1}, {2, 8, 0}} {
		info := make([]byte, mad.NodeInfo.Size)
		nodeType.Set(info, c.kind)
		nodePorts.Set(info, c.ports)
		nodeLocalPort.Set(info, c.port)
		if checkNodeInfo(info, 1) == nil {
			t.Errorf("%+v is accepted", c)
		}
	}
}

func TestALinkIsDegradedWhereBothEndsCouldDoBetter(t *testing.T) {
	hdr := mad.Rate{Width: 4, Speed: mad.SpeedHDR}
	for _, c := range []struct{ active, near, far, want mad.Rate }{
		{hdr, hdr, hdr, hdr},
		{mad.Rate{Width: 1, Speed: mad.SpeedHDR}, hdr, hdr, hdr},
		{mad.Rate{Width: 4, Speed: mad.SpeedSDR}, hdr, mad.Rate{Width: 4, Speed: mad.SpeedEDR}, mad.Rate{Width: 4, Speed: mad.SpeedEDR}},
		{mad.Rate{Width: 4, Speed: mad.SpeedEDR}, hdr, mad.Rate{Width: 4, Speed: mad.SpeedEDR}, mad.Rate{Width: 4, Speed: mad.SpeedEDR}},
	} {
		s, a, b := &sweep{facts: BothEnds}, &Port{Node: &Node{}}, &Port{Node: &Node{}}
		a.Peer, b.Peer = b, a
		for port, best := range map[*Port]mad.Rate{a: c.near, b: c.far} {
			info := make([]byte, mad.PortInfo.Size)
			mad.SetRate(info, nil, c.active, best)
			s.noteRate(port, info)
		}
		if s.rateCable(a); b.Rate != c.active || b.Best != c.want || b.Degraded() != (c.want != c.active) {
			t.Errorf("%+v: rate %v, best %v", c, b.Rate, b.Best)
		}
	}
}
