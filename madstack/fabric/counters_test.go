package fabric

import (
	"fmt"
	"slices"
	"testing"

	"madfs/madstack/query"
	"madfs/verbs/mad"
	"madfs/verbs/sim"
)

func errorsIn(survey *Survey) (lines []string) {
	for _, r := range survey.Readings {
		for _, c := range AllCounters() {
			if value, _ := r.Value(c); c.IsError && value != 0 {
				lines = append(lines, fmt.Sprintf("%s[%d] %s=%d", r.Port.Node.Name, r.Port.Number, c.Name, value))
			}
		}
	}
	return lines
}

func TestErrorsAreFoundOnEveryKindOfPort(t *testing.T) {
	r := newRig(t, sim.BuiltIn(), Config{})
	r.control("counter lid:5 1 SymbolErrorCounter=5000000000")
	r.control("counter lid:9 0 VL15Dropped=1")
	r.control("counter lid:9 4 PortXmitWait=2 QP1Dropped=9")
	r.control("counter lid:9 6 LinkDownedCounter=3") // it is down
	survey := r.whole(Errors)
	want := []string{
		"host05 mlx5_0[1] SymbolErrorCounter=5000000000",
		"leaf 03[0] VL15Dropped=1", "leaf 03[4] PortXmitWait=2", "leaf 03[6] LinkDownedCounter=3",
	}
	if got := errorsIn(survey); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if name := survey.port("leaf 03", 4).Peer.Node.Name; name != "spine 01" {
		t.Errorf("the far end is named %q", name)
	}
	// Hosts are read one by one, and of the switches only the one whose sum is not 0.
	if len(survey.Readings) != 12+7 {
		t.Errorf("%d ports were read", len(survey.Readings))
	}
}

func TestCountersAreReadForEachPortThatIsUp(t *testing.T) {
	r := newRig(t, sim.BuiltIn(), Config{})
	r.control("busy lid:9 3")
	if got := len(r.whole(Counters).Readings); got != 40 {
		t.Errorf("%d ports were read", got)
	}
}

func TestCountersBehindASharedLIDAreLeftOut(t *testing.T) {
	r := newRig(t, sim.BuiltIn(), Config{})
	set := query.Request{
		Method: mad.MethodSet, Attr: mad.PortInfo, Target: query.ToRoute("\x01\x02"), Select: mad.Selection{Port: 1, Given: mad.SelectPort},
	}
	if err := set.Put(portLID, "3"); err != nil {
		t.Fatal(err)
	}
	must(must(r.port.Open(nil)).Do(t.Context(), set))
	survey := r.sweep(Counters)
	expectProblems(t, survey, `duplicate "host02 mlx5_0" at leaf 01[2]`, `duplicate "host03 mlx5_0" at leaf 01[3]`)
	if len(survey.Readings) != 38 {
		t.Errorf("%d ports were read", len(survey.Readings))
	}
}

func TestEachCounterComesFromItsWidestSource(t *testing.T) {
	basic, extended := make([]byte, mad.PortCounters.Size), make([]byte, mad.PortCountersExtended.Size)
	for _, name := range []string{"SymbolErrorCounter", "PortXmitData"} {
		mad.PortCounters.MustField(name).Set(basic, 0xffff)
		mad.PortCountersExtended.MustField(name).Set(extended, 1<<40)
	}
	for _, c := range []struct {
		agent agent
		want  string
	}{
		{agent{}, "SymbolErrorCounter=65535! PortXmitData=65535 "},
		{agent{extended: true}, "SymbolErrorCounter=65535! PortXmitData=1099511627776 "},
		{
			agent{extended: true, allExtended: true, capabilities: mad.Capabilities{Known: true, Mask: 1<<9 | 1<<12, Mask2: 2}},
			"SymbolErrorCounter=1099511627776 PortXmitData=1099511627776 PortXmitWait=0 PortUnicastRcvPkts=0 ",
		},
	} {
		var r Reading
		r.take(mad.PortCounters, basic, &c.agent)
		r.take(mad.PortCountersExtended, extended, &c.agent)
		got := ""
		for _, counter := range AllCounters() {
			if value, present := r.Value(counter); present && (value != 0 || counter.Name == "PortXmitWait" || counter.Name == "PortUnicastRcvPkts") {
				got += fmt.Sprint(counter.Name, "=", value, map[bool]string{true: "! ", false: " "}[r.Saturated(counter)])
			}
		}
		if got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
	if len(AllCounters()) != counterCount {
		t.Errorf("there are %d counters, and room for %d", len(AllCounters()), counterCount)
	}
}
