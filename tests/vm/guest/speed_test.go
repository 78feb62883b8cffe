//go:build vm

package guest

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"madfs/verbs/mad"
)

var requests = flag.Int("requests", 20_000, "requests in each round of TestSpeed")

const rounds = 3

var countedCalls = []string{
	allCalls, "read", "readv", "write", "writev", "poll", "epoll_wait", "epoll_pwait", "futex", "nanosleep",
}

// contender readies one way to ask for PortCounters. The function that it returns
// asks, and leaves a line for each response in /tmp/records.
type contender func(t *testing.T, window int) (ask func())

func throughMount(t *testing.T, window int) func() {
	m := startMount(t, "--gmp-window", strconv.Itoa(window))
	list := writeList(t, *requests, "get PortCounters gid:%[2]s port=1 id=%[1]d")
	return func() { m.sh("cat " + list + " > send & cat recv > /tmp/records; wait") }
}

func throughLibibumad(t *testing.T, window int) func() {
	return func() {
		records, err := os.Create("/tmp/records")
		check(t, err)
		defer records.Close()
		peer := askPeer(int(mad.ClassPerf), *requests, window, 4, manyGIDs()...)
		peer.Stdout, peer.Stderr = records, os.Stderr
		check(t, peer.Run())
	}
}

func checkAnswered(t *testing.T) {
	records, err := os.ReadFile("/tmp/records")
	check(t, err)
	if got := strings.Count(string(records), " status=ok"); got != *requests {
		t.Fatalf("%d of %d requests were answered:\n%.500s", got, *requests, records)
	}
}

// TestSpeed sets madfs beside a pipelined program on libibumad. The times are the
// guest's, so they count instructions, and include the kernel's and the server's.
func TestSpeed(t *testing.T) {
	plug(t)
	servePeer(t, int(mad.ClassPerf))
	var report strings.Builder
	for _, window := range []int{64, 4} {
		var times [2][]time.Duration
		t.Run(fmt.Sprint("Time", window), func(t *testing.T) {
			asks := []func(){throughMount(t, window), throughLibibumad(t, window)}
			for range rounds {
				for i, ask := range asks {
					start := time.Now()
					ask()
					times[i] = append(times[i], time.Since(start))
					checkAnswered(t)
				}
			}
		})
		if t.Failed() {
			return
		}
		ours, theirs := median(times[0]), median(times[1])
		fmt.Fprintf(&report, "%d PortCounters, window %d, median of %d: madfs %.3fs, libibumad %.3fs, ratio %.2fx\n",
			*requests, window, rounds, ours.Seconds(), theirs.Seconds(), theirs.Seconds()/ours.Seconds())
		// Counting slows each call, so it has rounds of its own.
		for i, ready := range []contender{throughMount, throughLibibumad} {
			name := []string{"madfs", "libibumad"}[i]
			t.Run(fmt.Sprint("Calls", window, name), func(t *testing.T) {
				fmt.Fprintf(&report, "  %-9s system calls a request:%s\n", name, callsPerRequest(t, ready, window))
			})
		}
	}
	fmt.Print(report.String())
}

// callsPerRequest counts the daemon's calls together with the shell's and cat's.
func callsPerRequest(t *testing.T, ready contender, window int) (text string) {
	counts := countCalls(t, countedCalls)
	ask := ready(t, window)
	before := counts()
	ask()
	after := counts()
	checkAnswered(t)
	for _, name := range countedCalls {
		if each := float64(after[name]-before[name]) / float64(*requests); each >= 0.005 {
			text += fmt.Sprintf(" %s=%.2f", name, each)
		}
	}
	return text
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
