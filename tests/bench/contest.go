package main

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"time"
)

const rowFormat = "%-44s %10s %10s %7s %7s  %s\n"

// trial does a job once.
type trial func() (time.Duration, []byte, error)

// digest reduces an output to the facts that both sides must agree on.
type digest func(output []byte) []string

// contest is one row: madfs beside a peer.
type contest struct {
	name         string
	target       float64 // the ratio to reach; 0 if there is none
	ours, theirs trial
	ourFacts     digest
	theirFacts   digest // ourFacts if nil
}

func (c contest) run() error {
	if c.theirFacts == nil {
		c.theirFacts = c.ourFacts
	}
	var ours, theirs []time.Duration
	started := time.Now()
	const quickBudget = 20 * time.Second
	for run := 0; run < *runs || run < 3**runs && time.Since(started) < quickBudget; run++ {
		ourTime, ourOutput, err := c.ours()
		if err != nil {
			return fmt.Errorf("%s: madfs: %w", c.name, err)
		}
		theirTime, theirOutput, err := c.theirs()
		if err != nil {
			return fmt.Errorf("%s: the peer: %w", c.name, err)
		}
		if err := agree(c.ourFacts(ourOutput), c.theirFacts(theirOutput)); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		ours, theirs = append(ours, ourTime), append(theirs, theirTime)
	}
	ratio, target, verdict := float64(median(theirs))/float64(median(ours)), "", ""
	if c.target > 0 {
		target, verdict = fmt.Sprintf("%gx", c.target), met(ratio >= c.target)
	}
	fmt.Printf(rowFormat, c.name, rounded(median(ours)), rounded(median(theirs)), fmt.Sprintf("%.2fx", ratio), target, verdict)
	return nil
}

func agree(ours, theirs []string) error {
	slices.Sort(ours)
	slices.Sort(theirs)
	for i := range min(len(ours), len(theirs)) {
		if ours[i] != theirs[i] {
			return fmt.Errorf("of %d and %d facts, madfs has %q where the peer has %q", len(ours), len(theirs), ours[i], theirs[i])
		}
	}
	if len(ours) != len(theirs) || len(ours) == 0 {
		return fmt.Errorf("madfs gave %d facts, and the peer %d", len(ours), len(theirs))
	}
	return nil
}

// matches digests an output to the groups of each match of a pattern.
func matches(pattern string) digest {
	compiled := regexp.MustCompile(pattern)
	return func(output []byte) (facts []string) {
		for line := range bytes.Lines(output) {
			if groups := compiled.FindSubmatch(line); groups != nil {
				facts = append(facts, string(bytes.Join(bytes.Fields(bytes.Join(groups[1:], []byte(" "))), []byte(" "))))
			}
		}
		return facts
	}
}

// figure is a measurement that has no peer.
type figure struct {
	name    string
	unit    string
	limit   float64 // the most that it may be; negative if there is no target
	measure func() (float64, error)
}

func (f figure) run() error {
	values := make([]float64, *runs)
	for i := range values {
		var err error
		if values[i], err = f.measure(); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
	}
	target := ""
	if f.limit >= 0 {
		target = fmt.Sprintf("at most %g: %s", f.limit, met(median(values) <= f.limit))
	}
	fmt.Printf("%-58s %9.2f %-6s %s\n", f.name, median(values), f.unit, target)
	return nil
}

func met(yes bool) string {
	if yes {
		return "met"
	}
	return "MISSED"
}

func median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// rounded keeps three digits.
func rounded(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
