//go:build vm

package guest

import (
	"encoding/binary"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// tracing mounts tracefs, and returns the path of a file there.
func tracing(t *testing.T, name string) string {
	const dir = "/sys/kernel/tracing/"
	if _, err := os.Stat(dir + "events"); err != nil {
		check(t, unix.Mount("tracefs", dir, "tracefs", 0, ""))
	}
	return dir + name
}

// traceWrites returns a function that gives the kernel's account of the first
// write to umad since it was last called.
func traceWrites(t *testing.T) func() string {
	enable, trace := tracing(t, "events/ib_umad/ib_umad_write/enable"), tracing(t, "trace")
	check(t, os.WriteFile(enable, []byte("1"), 0))
	t.Cleanup(func() { check(t, os.WriteFile(enable, []byte("0"), 0)) })
	return func() string {
		text, err := os.ReadFile(trace)
		check(t, err)
		check(t, os.WriteFile(trace, nil, 0))
		_, writes, _ := strings.Cut(string(text), "ib_umad_write:")
		first, _, _ := strings.Cut(writes, "\n")
		return first
	}
}

// allCalls stands for every system call in [countCalls].
const allCalls = "all"

// countCalls counts the system calls of all programs that the test's goroutine
// starts from now on. The function that it returns gives the counts so far.
func countCalls(t *testing.T, names []string) func() map[string]uint64 {
	// The counters belong to this thread, and are inherited by its children.
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	counters := map[string]int{}
	for _, name := range names {
		event := "syscalls/sys_enter_" + name
		if name == allCalls {
			event = "raw_syscalls/sys_enter"
		}
		text, err := os.ReadFile(tracing(t, "events/"+event+"/id"))
		check(t, err)
		id, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
		check(t, err)
		fd, err := unix.PerfEventOpen(&unix.PerfEventAttr{
			Type: unix.PERF_TYPE_TRACEPOINT, Config: id,
			Bits: unix.PerfBitDisabled | unix.PerfBitInherit | unix.PerfBitEnableOnExec,
		}, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
		check(t, err)
		t.Cleanup(func() { unix.Close(fd) })
		counters[name] = fd
	}
	return func() map[string]uint64 {
		counts := map[string]uint64{}
		for name, fd := range counters {
			var count [8]byte
			_, err := unix.Read(fd, count[:])
			check(t, err)
			counts[name] = binary.NativeEndian.Uint64(count[:])
		}
		return counts
	}
}
