//go:build vm

package guest

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"madfs/verbs/mad"
)

var requests = flag.Int("requests", 5000, "requests in each round of TestSpeed")

var countedCalls = []string{
	allCalls, "read", "readv", "write", "writev", "poll", "epoll_ctl", "epoll_wait", "epoll_pwait", "futex", "nanosleep",
}

// contender readies one way to ask for PortCounters. The function that it returns
// asks, and leaves a short line for each response in /tmp/records.
type contender func(t *testing.T, window int) (ask func())

func throughMount(t *testing.T, window int) func() {
	m := startMount(t, "--gmp-window", strconv.Itoa(window))
	list := writeList(t, *requests, "get PortCounters gid:%[2]s port=1 id=%[1]d fields=PortXmitData")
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
	server := servePeer(t, int(mad.ClassPerf)).pid
	var report strings.Builder
	// A server that waits its turn for the one CPU answers in a trickle, as a slow fabric
	// would. One that goes first answers as fast as it is asked.
	trickle, prompt := unix.SchedAttr{Policy: unix.SCHED_NORMAL}, unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1}
	for _, c := range []struct {
		answers    string
		scheduling unix.SchedAttr
		window     int
	}{{"trickling", trickle, 64}, {"prompt", prompt, 64}, {"prompt", prompt, 4}} {
		check(t, unix.SchedSetAttr(server, &c.scheduling, 0))
		window := c.window
		var ours, theirs time.Duration
		t.Run(fmt.Sprint("Time", window), func(t *testing.T) {
			ours, theirs = timeOf(t, throughMount, window), timeOf(t, throughLibibumad, window)
		})
		if t.Failed() {
			return
		}
		fmt.Fprintf(&report, "%d PortCounters, %s answers, window %d: madfs %.3fs, libibumad %.3fs, ratio %.2fx\n",
			*requests, c.answers, window, ours.Seconds(), theirs.Seconds(), theirs.Seconds()/ours.Seconds())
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

// timeOf needs only one round, since the guest's clock does not see the host's load.
func timeOf(t *testing.T, ready contender, window int) time.Duration {
	ask := ready(t, window)
	start := time.Now()
	ask()
	took := time.Since(start)
	checkAnswered(t)
	return took
}
