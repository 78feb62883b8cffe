package view

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"madfs/madstack/fabric"
	"madfs/verbs/mad"
)

// The text is written here and not by Prometheus' expfmt, which needs several objects
// for each sample and escapes a port's labels anew for each: a large fabric has over half
// a million samples. The tests hold it to Prometheus' parser and lint.

// trafficMetrics gives a family to each counter that is not counted as an error.
var trafficMetrics = map[string]struct {
	name, help string
	scale      uint64
}{
	"PortXmitData":          {"transmit_bytes", "Data sent.", 4},
	"PortRcvData":           {"receive_bytes", "Data received.", 4},
	"PortXmitPkts":          {"transmit_packets", "Packets sent.", 1},
	"PortRcvPkts":           {"receive_packets", "Packets received.", 1},
	"PortUnicastXmitPkts":   {"transmit_unicast_packets", "Unicast packets sent.", 1},
	"PortUnicastRcvPkts":    {"receive_unicast_packets", "Unicast packets received.", 1},
	"PortMulticastXmitPkts": {"transmit_multicast_packets", "Multicast packets sent.", 1},
	"PortMulticastRcvPkts":  {"receive_multicast_packets", "Multicast packets received.", 1},
	"PortXmitWait":          {"transmit_wait_ticks", "Ticks in which the port had data to send and sent none.", 1},
}

// exposition is Prometheus text in the making.
type exposition struct {
	buf []byte
	// The current family's heading is written with its first sample, if it has one.
	name, heading string
}

func (e *exposition) family(name, help string) {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	e.name, e.heading = name, fmt.Sprintf("# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

// begin writes a sample up to its value. Each group of labels but the first starts with a comma.
func (e *exposition) begin(labels ...string) {
	e.buf, e.heading = append(append(e.buf, e.heading...), e.name...), ""
	if len(labels) > 0 {
		e.buf = append(e.buf, '{')
		for _, group := range labels {
			e.buf = append(e.buf, group...)
		}
		e.buf = append(e.buf, '}')
	}
	e.buf = append(e.buf, ' ')
}

func (e *exposition) count(value uint64, labels ...string) {
	e.begin(labels...)
	e.buf = append(strconv.AppendUint(e.buf, value, 10), '\n')
}

func (e *exposition) measure(value float64, labels ...string) {
	e.begin(labels...)
	e.buf = append(strconv.AppendFloat(e.buf, value, 'f', -1, 64), '\n')
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func label(name, text string) string {
	return name + `="` + labelEscaper.Replace(printable(text)) + `"`
}

func (k *portKeys) labels(port *fabric.Port) string {
	return label(k.guid, port.Node.GUID.String()) + "," + label(k.port, strconv.Itoa(int(port.Number))) + "," + label(k.name, port.Node.Name)
}

func one(is bool) uint64 {
	if is {
		return 1
	}
	return 0
}

func writeMetrics(_ *fabric.Fabric, survey *fabric.Survey) []byte {
	const portSamples, sampleBytes = 28, 72 // less the labels
	ports, size := slices.Collect(linkPorts(survey)), 0
	labels := make(map[*fabric.Port]string, len(ports))
	for _, port := range ports {
		if labels[port] = nearKeys.labels(port); port.Up() {
			size += portSamples * (sampleBytes + len(labels[port]))
		}
	}
	e := &exposition{buf: make([]byte, 0, size)}
	e.addSweep(survey)
	e.addLinks(ports, labels)
	e.addCounters(survey.Readings, labels)
	return e.buf
}

func (e *exposition) addSweep(survey *fabric.Survey) {
	e.family("madfs_sweep_complete", "1 if nothing is missing or in doubt.")
	e.count(one(len(survey.Problems) == 0))
	e.family("madfs_sweep_timestamp_seconds", "When the sweep began.")
	e.count(uint64(survey.Started.Unix()))
	e.family("madfs_sweep_duration_seconds", "How long the sweep took.")
	e.measure(survey.Duration.Round(time.Microsecond).Seconds())
	e.family("madfs_sweep_map_age_seconds", "How old the map, with its link states, was when the sweep began.")
	e.measure(survey.Started.Sub(survey.Made).Round(time.Millisecond).Seconds())
	e.family("madfs_sweep_mads", "MADs sent, with retries.")
	e.count(survey.MADs)
	e.family("madfs_sweep_retries", "MADs sent again after a timeout.")
	e.count(survey.Retries)
	e.family("madfs_sweep_failures", "Nodes about which something is missing or in doubt.")
	e.count(uint64(len(survey.Problems)))

	e.family("madfs_sweep_failure_info", "Each such node, and the port that it is plugged into.")
	for _, p := range survey.Problems {
		labels := []string{label("status", string(p.Cause))}
		if p.GUID != 0 {
			labels = append(labels, label("guid", p.GUID.String()), label("name", p.Name))
		}
		if p.At != nil {
			labels = append(labels, peerKeys.labels(p.At))
		}
		e.count(1, strings.Join(labels, ","))
	}

	var nodes [mad.NodeRouter + 1]uint64
	for _, node := range survey.Nodes {
		nodes[node.Type]++
	}
	e.family("madfs_nodes", "Nodes found.")
	for kind := mad.NodeCA; kind <= mad.NodeRouter; kind++ {
		e.count(nodes[kind], label("type", kind.String()))
	}
}

func (e *exposition) addLinks(ports []*fabric.Port, labels map[*fabric.Port]string) {
	gauge := func(name, help string, value func(*fabric.Port) (uint64, bool)) {
		e.family(name, help)
		for _, port := range ports {
			if v, known := value(port); known {
				e.count(v, labels[port])
			}
		}
	}
	gauge("madfs_port_state", "1 Down, 2 Initialize, 3 Armed, 4 Active.",
		func(p *fabric.Port) (uint64, bool) { return uint64(p.State), p.Read })
	gauge("madfs_port_physical_state", "1 Sleep, 2 Polling, 3 Disabled, 4 Training, 5 LinkUp, 6 LinkErrorRecovery, 7 PhyTest.",
		func(p *fabric.Port) (uint64, bool) { return uint64(p.PhysState), p.Read })
	gauge("madfs_port_rate_bytes_per_second", "The link's data rate.",
		func(p *fabric.Port) (uint64, bool) { return p.Rate.BitsPerSecond() / 8, p.Rate != mad.Rate{} })
	gauge("madfs_port_degraded", "1 if both ends of the link support a greater width or speed.",
		func(p *fabric.Port) (uint64, bool) { return one(p.Degraded()), p.Best != mad.Rate{} })

	e.family("madfs_port_link_info", "The other end of the cable.")
	for _, port := range ports {
		if port.Peer != nil {
			e.count(1, labels[port], ",", peerKeys.labels(port.Peer))
		}
	}
}

func (e *exposition) addCounters(readings []*fabric.Reading, byPort map[*fabric.Port]string) {
	readings = slices.DeleteFunc(slices.Clone(readings), func(r *fabric.Reading) bool { return !r.Port.Up() })
	labels := make([]string, len(readings))
	for i, reading := range readings {
		labels[i] = byPort[reading.Port]
	}
	samples := func(counter *fabric.Counter, scale uint64, more string) {
		for i, reading := range readings {
			if value, present := reading.Value(counter); present && value > math.MaxUint64/scale {
				e.measure(float64(value)*float64(scale), labels[i], more)
			} else if present {
				e.count(value*scale, labels[i], more)
			}
		}
	}

	for _, counter := range fabric.AllCounters() {
		if metric, ok := trafficMetrics[counter.Name]; ok {
			e.family("madfs_port_"+metric.name+"_total", metric.help)
			samples(counter, metric.scale, "")
		}
	}
	e.family("madfs_port_errors_total", "Errors and discards, by their counter's name in the specification.")
	for _, counter := range fabric.AllCounters() {
		if _, ok := trafficMetrics[counter.Name]; !ok {
			samples(counter, 1, ","+label("counter", counter.Name))
		}
	}
	e.family("madfs_port_saturated", "1 for each counter that has stopped at its maximum.")
	for _, counter := range fabric.AllCounters() {
		for i, reading := range readings {
			if reading.Saturated(counter) {
				e.count(1, labels[i], ",", label("counter", counter.Name))
			}
		}
	}
}
