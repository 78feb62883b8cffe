//go:build vm

package vm

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	guestTests = flag.String("guest", "", "run only the guest's tests that match `regexp`")
	speed      = flag.Int("speed", 0, "run TestSpeed, with this many `requests` a round")
)

func TestVM(t *testing.T) { runGuest(t, hostClock, "-test.run="+*guestTests, "-test.skip=Speed") }

func TestSpeed(t *testing.T) {
	if *speed == 0 {
		t.Skip("needs -speed")
	}
	runGuest(t, instructionClock, "-test.run=Speed", fmt.Sprint("-requests=", *speed))
}

var kernelTrouble = regexp.MustCompile(`Kernel panic|BUG:|Oops|general protection|Out of memory`)

// runGuest boots once, and repeats each of the guest's tests as a subtest of t.
func runGuest(t *testing.T, guestTime clock, args ...string) {
	output, console := boot(t, guestTime, args...)
	results := parseResults(t, output)
	if len(results.children) == 0 || kernelTrouble.MatchString(console) {
		t.Error("the guest ran no test, or its kernel failed")
	}
	defer func() {
		if t.Failed() {
			t.Logf("the guest's console:\n%s", console)
		}
	}()
	results.replay(t)
}

// result is how one test of the guest went; at the root, all of them.
type result struct {
	name     string
	verdict  string // "pass", "fail" or "skip"; empty if it never ended
	seconds  float64
	output   strings.Builder
	children []*result
}

func parseResults(t *testing.T, output string) *result {
	convert := exec.Command("go", "tool", "test2json", "-t")
	convert.Stdin = strings.NewReader(output)
	events, err := convert.Output()
	check(t, err)
	byName := map[string]*result{".": {}}
	for line := range bytes.Lines(events) {
		var event struct {
			Action, Test, Output string
			Elapsed              float64
		}
		check(t, json.Unmarshal(line, &event))
		name := path.Clean(event.Test)
		if byName[name] == nil {
			byName[name] = &result{name: strings.TrimPrefix(path.Base(name), "Test")}
			parent := byName[path.Dir(name)]
			parent.children = append(parent.children, byName[name])
		}
		switch r := byName[name]; event.Action {
		case "pass", "fail", "skip":
			r.verdict, r.seconds = event.Action, event.Elapsed
		case "output":
			if !strings.HasPrefix(event.Output, "=== ") && !strings.HasPrefix(event.Output, "--- ") {
				r.output.WriteString(event.Output)
			}
		}
	}
	return byName["."]
}

func (r *result) replay(t *testing.T) {
	for _, child := range r.children {
		t.Run(child.name, child.replay)
	}
	if r.name != "" {
		fmt.Fprintf(t.Output(), "took %.2fs in the guest\n", r.seconds)
	}
	fmt.Fprint(t.Output(), r.output.String())
	switch r.verdict {
	case "skip":
		t.SkipNow()
	case "fail":
		t.Fail()
	case "":
		t.Error("the guest stopped before this ended")
	}
}
