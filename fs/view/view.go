// Package view writes the files under fabric/, with nothing of FUSE in it.
//
// Each [View] names the [fabric.Facts] that it needs, and turns the survey into
// bytes. Every format shows the survey's problems, so that a partial view never looks
// whole, and keeps text from the fabric from being read as anything but text.
package view

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"madfs/fs/record"
	"madfs/madstack/fabric"
)

// View is one file.
type View struct {
	Name string

	facts fabric.Facts
	write func(*fabric.Fabric, *fabric.Survey) []byte
}

// All lists the views.
func All() []View {
	const described = fabric.Names | fabric.LIDs
	all := []View{
		{"topology", described | fabric.Rates | fabric.SwitchInfo, writeTopology},
		{"routes", fabric.Tables, writeRoutes},
		{"metrics", described | fabric.BothEnds | fabric.Counters, writeMetrics},
		{"map.dot", described | fabric.BothEnds, writeMap},
	}
	all = append(all, recordViews("nodes", described, appendNodes)...)
	all = append(all, recordViews("links", described|fabric.BothEnds, appendLinks)...)
	all = append(all, recordViews("errors", fabric.Errors, appendErrors)...)
	return append(all, recordViews("counters", described|fabric.Counters, appendCounters)...)
}

// Render waits for a sweep, and returns the whole file. Concurrent callers share a
// sweep, which stops when all their contexts have ended. An error means that there is
// no view at all: the local port is dead or closed, or ctx has ended.
func (v View) Render(ctx context.Context, f *fabric.Fabric) ([]byte, error) {
	survey, err := f.Sweep(ctx, v.facts)
	if err != nil {
		return nil, err
	}
	return v.write(f, survey), nil
}

// Status has a record for each running sweep, and one for the last that ended. It
// never sweeps.
func Status(f *fabric.Fabric, format record.Format) []byte {
	b, sweeps := record.Builder{Format: format}, f.Status()
	if len(sweeps) == 0 {
		b.Word("state", "idle")
		b.End()
	}
	for _, p := range sweeps {
		b.Word("state", stateOf(p))
		b.Uint("sweep", uint64(p.Number))
		b.List("collects", p.Facts.Words())
		b.Time("started", p.Started)
		b.Uint("duration_ms", uint64(p.Duration.Milliseconds()))
		b.Uint("nodes", uint64(p.Found))
		b.Uint("mads", p.MADs)
		b.Uint("retries", p.Retries)
		b.Uint("failures", uint64(p.Failures))
		if p.Err != nil {
			b.Reason("reason", p.Err.Error())
		}
		b.End()
	}
	return b.Buf
}

func stateOf(p fabric.Progress) string {
	switch {
	case p.Running:
		return "running"
	case errors.Is(p.Err, fabric.ErrAbandoned):
		return "cancelled"
	case p.Err != nil:
		return "failed"
	case p.Failures > 0:
		return "incomplete"
	}
	return "complete"
}

// printable keeps text to one line of valid UTF-8 that means nothing to a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// incompleteNotes has a line for each problem, for the formats that have comments.
func incompleteNotes(survey *fabric.Survey) (notes []string) {
	describe := func(node fabric.Identity) string {
		if node.Named {
			return fmt.Sprintf("%s (%s)", node.GUID, printable(node.Name))
		}
		return node.GUID.String()
	}
	for _, p := range survey.Problems {
		who := "the node"
		if p.GUID != 0 {
			who = describe(p.Identity)
		}
		if p.At != nil {
			who += fmt.Sprintf(" at port %d of %s", p.At.Number, describe(p.At.Node.Identity))
		}
		notes = append(notes, fmt.Sprintf("incomplete: %s: %s", who, printable(p.Reason)))
	}
	return notes
}

// appendNotes appends the incomplete notes as lines that start with #.
func appendNotes(dst []byte, survey *fabric.Survey) []byte {
	for _, note := range incompleteNotes(survey) {
		dst = append(append(append(dst, "# "...), note...), '\n')
	}
	return dst
}
