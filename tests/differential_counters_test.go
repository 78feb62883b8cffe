package tests

import (
	"fmt"
	"strings"
	"testing"

	"madfs/verbs/mad"
)

// ibsimCounters maps perfquery's option to each set of counters that ibsim keeps.
var ibsimCounters = map[string]string{
	"": "PortCounters", "--extended": "PortCountersExtended", "--rcverr": "PortRcvErrorDetails",
	"--xmtdisc": "PortXmitDiscardDetails", "--oprcvcounters": "PortOpRcvCounters", "--flowctlcounters": "PortFlowCtlCounters",
	"--vloppackets": "PortVLOpPackets", "--vlopdata": "PortVLOpData",
	"--vlxmitflowctlerrors": "PortVLXmitFlowCtlUpdateErrors", "--vlxmitcounters": "PortVLXmitWaitCounters",
}

// plantCounters gives a value to each counter that ibsim has, on a port that no MAD
// crosses, and returns them. Values fill their widths, and differ as far as those allow.
func (w twins) plantCounters(t *testing.T, attr string) map[string]uint64 {
	planted := map[string]uint64{}
	for i, field := range mad.AttributeNamed(attr).Fields {
		if !field.Counter || field.Offset >= 64*8 || field.Name == "QP1Dropped" {
			continue // ibsim returns 64 bytes of payload, and lacks this one
		}
		value := max(1, uint64(i+1)*0x1b2c3d4e5f607183>>1>>(63-min(field.Bits, 63)))
		consoleName := strings.Replace(field.Name, "PortVLXmitWait", attr, 1)
		reply := w.fabric.Console(t, fmt.Sprintf(`PerformanceSet "leaf0"[7] %s.%s=%d`, attr, consoleName, value))
		if !strings.HasSuffix(reply, fmt.Sprint("has been set to ", value)) {
			t.Fatalf("setting %s to %d: %s", field.Name, value, reply)
		}
		planted[field.Name] = value
	}
	return planted
}

func TestCountersMatchPerfquery(t *testing.T) {
	t.Parallel()
	w := startTwins(t)
	var comparisons []comparison
	for option, attr := range ibsimCounters {
		planted := w.plantCounters(t, attr)
		c := comparison{
			ours: "get " + attr + " lid:41 port=7", stock: "perfquery " + option + " 41 7",
			unpaired: map[string]string{"QP1Dropped": "ibsim lacks it, and libibmad 44 prints VL15Dropped in its place"},
		}
		comparisons = append(comparisons, c)
		record := askOK(t, w.Mount, c.ours)
		for name, value := range planted {
			record.Expect(t, fmt.Sprint(name, "=", value))
		}
		if _, shown := record["QP1Dropped"]; shown {
			t.Errorf("a counter that the device lacks is shown: %v", record)
		}
	}
	// perfquery gives the capability masks in a heading.
	comparisons = append(comparisons, comparison{
		ours: "get ClassPortInfo lid:41 class=perf", stock: "perfquery -x 41 7",
		layout: stockLayout{"CapMask": `CapMask: (\w+)`, "CapMask2": `CapMask2: (\w+)`, "": `^\w`},
	})
	w.compare(t, tally{126, 112}, comparisons...)
}
