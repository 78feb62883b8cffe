package view

import (
	"bytes"
	"encoding/xml"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"madfs/madstack/fabric"
	"madfs/verbs/mad"
	"madfs/verbs/sim"
	"madfs/verbs/topology"
	"madfs/verbs/topology/topologytest"
)

// drawnText has Graphviz draw a map, and returns its lines of text, those in red with "red " before them.
func drawnText(t *testing.T, source string) (lines []string) {
	t.Helper()
	if _, err := exec.LookPath("dot"); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	var complaints bytes.Buffer
	dot := exec.Command("dot", "-Tsvg")
	dot.Stdin, dot.Stderr = strings.NewReader(source), &complaints
	svg, err := dot.Output()
	if err != nil || regexp.MustCompile(`(?m)^(Error|Warning)`).Match(complaints.Bytes()) {
		t.Fatalf("%v: %s\n%.3000s", err, &complaints, source)
	}
	for _, element := range regexp.MustCompile(`<text.*</text>`).FindAll(svg, -1) {
		var text struct {
			Fill string `xml:"fill,attr"`
			Body string `xml:",chardata"`
		}
		if err := xml.Unmarshal(element, &text); err != nil {
			t.Fatalf("%v: %s", err, element)
		}
		lines = append(lines, map[string]string{red: "red "}[text.Fill]+text.Body)
	}
	return lines
}

func expectDrawn(t *testing.T, source string, want ...string) {
	t.Helper()
	expectLines(t, strings.Join(drawnText(t, source), "\n"), want...)
}

func TestASmallMapShowsEveryNodeAndWhatIsWrong(t *testing.T) {
	var source string
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sim.BuiltIn(), nil)
		r.control("drop lid:3 100")
		source = r.edited("map.dot", degrade)
	})
	expectDrawn(t, source, "host12", "leaf 04", "spine 02", "red 1xHDR, could be 4xHDR",
		"red host03 mlx5_0 on port 3: timeout", "red incomplete: trouble with 1 node")
}

func TestALargeMapFoldsAllButWhatIsWrong(t *testing.T) {
	for levels, boxes := range map[int]string{2: "spine5", 3: "36 switches"} {
		source := newRig(t, must(topology.FatTree(levels, 12, []int{2: 72, 3: 432}[levels])), nil).edited("map.dot", func(survey *fabric.Survey) {
			survey.Nodes[slices.IndexFunc(survey.Nodes, func(n *fabric.Node) bool { return n.Name == "host7" })].Ports[1].State = mad.PortInit
		})
		expectDrawn(t, source, boxes, "leaf2 (6 hosts)", "red leaf1[2] to host7[1]: Initialize")
		if strings.Contains(source, "host8") {
			t.Errorf("a healthy host is drawn")
		}
	}
}

func TestBadLinksWithinATierAreDrawn(t *testing.T) {
	for _, seed := range []uint64{28, 112, 126} {
		source := newRig(t, topologytest.Random(seed), nil).edited("map.dot", func(survey *fabric.Survey) {
			random := rand.New(rand.NewPCG(seed, 1))
			for port := range linkPorts(survey) {
				if port.Peer != nil && random.IntN(15) == 0 {
					port.State = mad.PortInit
				}
			}
		})
		expectDrawn(t, source, "red Initialize")
	}
}

func TestGraphvizShowsHostileNamesAsTheyAre(t *testing.T) {
	topo := sim.BuiltIn()
	names := slices.Clone(hostileNames)
	for _, node := range topo.Nodes {
		if node.IsSwitch() {
			node.Description, names = names[0], names[1:]
		} else {
			node.Description = ""
		}
	}
	source := newRig(t, topo, nil).read("map.dot")
	for _, name := range hostileNames[:6] {
		expectDrawn(t, source, printable(name))
	}
	expectDrawn(t, source, "0x0002c90300010010")
}
