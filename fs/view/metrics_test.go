package view

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"madfs/verbs/sim"
)

// parseMetrics holds text to Prometheus' parser and lint, and returns the name labels.
func parseMetrics(t tester, text string) (names []string) {
	t.Helper()
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Fatalf("%v %v", err, problems)
	}
	// The parser lets a repeated series pass, but a scrape does not.
	series := map[string]bool{}
	for line := range strings.Lines(text) {
		key := line[:strings.LastIndexByte(line, ' ')]
		if series[key] {
			t.Errorf("twice: %s", key)
		}
		series[key] = true
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	for _, metric := range must(parser.TextToMetricFamilies(strings.NewReader(text)))["madfs_port_state"].GetMetric() {
		for _, pair := range metric.GetLabel() {
			if pair.GetName() == "name" {
				names = append(names, pair.GetValue())
			}
		}
	}
	return names
}

func TestMetrics(t *testing.T) {
	r := newRig(t, sim.BuiltIn(), nil)
	r.control("unlink lid:12 4", "counter lid:18 1 PortRcvErrors=9 PortXmitWait=0xffffffffffffffff")
	text := r.edited("metrics", degrade)
	parseMetrics(t, text)
	const leaf, host = `{guid="0x0002c90300020010",port="4",name="leaf 01"`, `{guid="0x0002c903000100c0",port="1",name="host12 mlx5_0"`
	expectLines(t, text, "madfs_sweep_complete 1", "madfs_sweep_failures 0", `madfs_nodes{type="CA"} 12`,
		"madfs_port_state"+leaf+"} 4", "madfs_port_degraded"+leaf+"} 1", "madfs_port_degraded"+host+"} 0",
		"madfs_port_rate_bytes_per_second"+host+"} 25000000000",
		`madfs_port_state{guid="0x0002c90300030020",port="4",name="spine 02"} 1`,
		"madfs_port_link_info"+leaf+`,peer_guid="0x0002c90300030010",peer_port="1",peer_name="spine 01"} 1`,
		"madfs_port_errors_total"+host+`,counter="PortRcvErrors"} 9`, "madfs_port_saturated"+host+`,counter="PortXmitWait"} 1`)
}

func TestDataIsCountedInBytes(t *testing.T) {
	r := newRig(t, sim.BuiltIn(), nil)
	r.control("counter lid:18 1 PortXmitData=250000000000 PortRcvData=0x8000000000000000")
	text := r.read("metrics")
	// The sweep's own MADs add a little.
	const host = `_bytes_total{guid="0x0002c903000100c0",port="1",name="host12 mlx5_0"} `
	for _, want := range []string{"transmit" + host + `100000000\d{4}`, "receive" + host + `3689348814741910\d{4}`} {
		if !regexp.MustCompile(`(?m)^madfs_port_` + want + "$").MatchString(text) {
			t.Errorf("no %s", want)
		}
	}
}

func TestPrometheusReadsHostileNamesBack(t *testing.T) {
	names := parseMetrics(t, hostileRig(t).read("metrics"))
	for _, name := range hostileNames {
		if !slices.Contains(names, printable(name)) {
			t.Errorf("%q is not among %q", name, names)
		}
	}
}
