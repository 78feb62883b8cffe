package tests

import (
	"fmt"
	"strings"
	"testing"

	"madfs/tests/harness"
	"madfs/tests/ibsimtest"
)

// lifetimeTools start a server on m, whose process is $server, and end it with the script.
const lifetimeTools = habitTools + `
SCRATCH=$PWD; mkdir m
mounts() { grep -c " $SCRATCH/m " /proc/self/mountinfo; }
serve() { env --default-signal=HUP madfs --sim -f m & server=$!; until test -e m/help; do sleep 0.01; done; }
trap 'while fusermount3 -uzq $SCRATCH/m; do :; done' EXIT
`

func TestStoppingAndRestarting(t *testing.T) {
	t.Parallel()
	for _, h := range []habit{
		{"signals report and unmount", `for signal in TERM INT HUP; do
				serve; cd m/sim0/1; mkdir busy idle; unanswered 500 > busy/send
				exec 3< busy/recv 4< idle/recv 5< snoop 6< idle/recv 7> idle/send
				statuses <&3 > $SCRATCH/out & cat <&4 & cat <&5 > /dev/null &
				kill -$signal $server; wait $server; echo $?; wait; cd $SCRATCH; cat out; mounts
			done`, strings.Repeat("0 500 status=cancelled 0 ", 3)},
		{"a killed server is cleared", `serve; mkdir m/sim0/1/a; exec 3< m/sim0/1/a/recv
			{ cat <&3 2> /dev/null || echo failed; } &
			{ kill -KILL $server; wait; } 2> /dev/null; refused ls m
			madfs --sim m/ -- sh -c 'ls m/sim0/1 | grep -cx a'; mounts`, "failed Transport endpoint is not connected 0 0"},
		{"a server that is still dying is cleared", `serve; kill -STOP $server
			madfs --sim m -- ls m/sim1 & sleep 0.5; { kill -KILL $server; wait; } 2> /dev/null; mounts`, "1 0"},
		{"a live mount is refused", `serve; mkdir m/sim0/1/a; ln -s m link
			for dir in m link $PWD/m/; do madfs --sim $dir 2>&1 | grep -c 'already mounted'; done
			mounts; ls -d m/sim0/1/a; fusermount3 -u m; wait $server; echo $?`, "1 1 1 1 m/sim0/1/a 0"},
		{"a successor is left alone", `serve; old=$server; exec 3< m/help; fusermount3 -uz m; serve
			kill $old; wait $old; ls m/sim1; kill $server; wait`, "1"},
		{"a signal ends a slow start", `mkfifo topology; madfs --sim=topology -f m & exec 3> topology
			{ kill $!; wait $!; } 2> /dev/null; echo $?; mounts`, "143 0"},
		{"a lost log or notice is no reason to stop", `mkfifo log; NOTIFY_SOCKET=$PWD/none madfs --sim -f m 2> log & : < log
			until test -e m/help; do sleep 0.01; done; kill -PIPE $!; ls m/sim1; kill $!; wait $!; echo $?`, "1 0"},
		{"a command gets the signal", `madfs --sim m -- sh -c 'trap "exit 9" TERM; : > ready; while :; do sleep 0.01; done' &
			until test -e ready; do sleep 0.01; done; kill $!; wait $!; echo $?; mounts`, "9 0"},
	} {
		t.Run(h.name, func(t *testing.T) {
			out, _ := runScript(t, lifetimeTools+h.script)
			if got := strings.Join(strings.Fields(out), " "); got != strings.TrimSpace(h.want) {
				t.Errorf("got %q, want %q", got, h.want)
			}
		})
	}
}

// stopWhenFull is a script that stops a server with a million requests outstanding,
// a reader and a writer blocked, and a reader that never reads. It leaves the
// milliseconds that took in $T/took.
func stopWhenFull(m *harness.Mount) habit {
	return habit{"full", fmt.Sprintf(`unanswered 1048576 > send; exec 3< recv 4< recv
		{ cat <&3 > $T/records; echo $? > $T/status; } 2> /dev/null &
		put send 'get nd 7' 2> /dev/null && echo accepted &
		sleep 0.1; start=$(date +%%s%%N); kill %d
		while test -e /proc/%[1]d; do sleep 0.005; done
		echo $((($(date +%%s%%N) - start) / 1000000)) > $T/took; wait
		grep -c " $MADFS " /proc/self/mountinfo; grep -vc status=cancelled $T/records
		# A reader that has not had every record must not see a clean end.
		test $(wc -l < $T/records) = 1048576 || test $(< $T/status) != 0`, m.Process.Pid), "0 0"}
}

func TestSigtermEndsAFullMount(t *testing.T) {
	t.Parallel()
	m := harness.StartCommand(t, harness.PlainBinary(t), "--sim")
	stopWhenFull(m).check(t, m, "bash")
}

func TestIbsimGoingAndComingIsAPortStoppingAndStarting(t *testing.T) {
	t.Parallel()
	fabric := ibsimtest.Start(t, ibsimtest.Small)
	m := harness.Start(t, "--ibsim="+fabric.Name)
	const ask = "echo 'get NodeDescription dr:0,1' > me/send; cat me/recv"
	harness.Pairs(t, m.Shell(t, "mkdir me; "+ask)).Expect(t, "id=1 status=ok")

	fabric.Stop()
	harness.Pairs(t, m.Shell(t, ask)).Expect(t, "id=2 status=failed")
	if out := m.Shell(t, "cat fabric/nodes 2>&1 || cat error"); !strings.Contains(out, "Input/output error\nfabric/nodes: ") {
		t.Errorf("a view of a stopped port gave %q", out)
	}

	fabric.Restart(t)
	harness.Pairs(t, m.Shell(t, "until { "+ask+"; } | grep status=ok; do sleep 0.05; done")).Expect(t, "NodeString=leaf0")
}
