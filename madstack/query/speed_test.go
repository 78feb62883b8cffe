package query_test

import (
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"madfs/madstack/internal/fake"
	"madfs/madstack/query"
	"madfs/verbs"
	"madfs/verbs/sim"
)

var batches = map[string]string{
	"counters":              "get PortCounters lid:8 port=1",
	"counters with no port": "get PortCounters lid:8",
	"counters by route":     "get PortCounters dr:0,1,4,2 port=1",
	"SMP by route":          "get PortInfo dr:0,1,4,2 port=1",
	"by name":               "get NodeInfo name:leaf~02",
	"path":                  "get PathRecord SLID=1 DLID=8",
	"clearing":              "set PortCounters lid:8 port=1 SymbolErrorCounter=0",
	"setting":               "set PortInfo lid:8 port=1 HOQLife=3",
	"setting by route":      "set PortInfo dr:0,1,4,2 port=1 HOQLife=3",
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// queuedSize returns the live heap of each of count requests that the device never answers.
func queuedSize(tb testing.TB, line string, count int) float64 {
	device := fake.New(verbs.Traits{})
	device.OnPost = func(*verbs.Send) error { return nil }
	session, err := openPort(tb, device, nil).Open(nil)
	must(tb, err)
	defer session.Close()
	request := parse(tb, line)
	request.Timeout *= 1000
	submit := func(count int) {
		for range count {
			must(tb, session.Submit(request))
		}
	}
	submit(5000) // the first few thousand may have children
	before := liveHeap()
	submit(count)
	return float64(liveHeap()-before) / float64(count)
}

func TestQueuedRequestTakesAtMost512Bytes(t *testing.T) {
	limit := 512.0
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		limit += 8 // the race detector's allocator pads each id
	}
	for name, line := range batches {
		if size := queuedSize(t, line, 10_000); size > limit {
			t.Errorf("%s: %.0f bytes", name, size)
		}
	}
}

func BenchmarkQueuedRequest(b *testing.B) {
	for name, line := range batches {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(queuedSize(b, line, 200_000), "live-B/request")
			}
		})
	}
}

func BenchmarkRequestOnTheSimulator(b *testing.B) {
	fabric, err := sim.New(sim.BuiltIn(), sim.Config{})
	must(b, err)
	const lap = 1000
	ended := make(chan query.Status, lap)
	session, err := openPort(b, fabric.Ports()[0], nil).Open(&query.Config{OnResult: func(r *query.Result) { ended <- r.Status }})
	must(b, err)
	request := parse(b, batches["counters"])
	for b.Loop() {
		for range lap {
			must(b, session.Submit(request))
		}
		for range lap {
			equal(b, "status", <-ended, query.StatusOK)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*lap), "ns/request")
}
