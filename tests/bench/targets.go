package main

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// What each kind of output is reduced to.
var (
	ourCounters   = matches(`status=ok .*target=lid:(\d+) PortSelect=(\d+) .*SymbolErrorCounter=(\d+)`)
	theirCounters = matches(`^lid=(\d+) PortSelect=(\d+) .*SymbolErrorCounter=(\d+)`)
	topologyLines = matches(`^((?:Switch|Ca|Rt|\[|\w+=).*)`)
	ourErrors     = matches(` port=(\d+) .*SymbolErrorCounter=([1-9]\d*)`)
	theirErrors   = matches(`port (\d+): .*\[SymbolErrorCounter == (\d+)`)
)

// skipSL spares ibqueryerrors one query, for a table that ibsim cuts short, and on which it can crash.
const skipSL = "--skip-sl"

var switchGUID = regexp.MustCompile(`guid (0x\w+)`)

// routeEntries gives one fact for each switch: its GUID and its entries.
func routeEntries(output []byte) (facts []string) {
	for table := range bytes.SplitSeq(output, []byte("Unicast lids")) {
		guid := switchGUID.Find(table)
		if guid == nil {
			continue
		}
		fact := slices.Clone(guid)
		for line := range bytes.Lines(table) {
			if bytes.HasPrefix(line, []byte("0x")) {
				fact = append(fact, bytes.TrimSpace(line)...)
			}
		}
		facts = append(facts, string(fact))
	}
	return facts
}

func batch(requests, recv string) string {
	return fmt.Sprintf("cat %s > me/send & cat me/%s; wait", requests, recv)
}

func (r *rig) counterRequests() string {
	return list("counters", "get PortCounters lid:LID# port=PORT#", r.ports)
}

// targets are the cases that madfs promises to win.
func (r *rig) targets() []contest {
	counters := batch(r.counterRequests(), "recv")
	return []contest{
		r.oneQuery(),
		{"PortCounters batch, direct", 2, mounted(r.direct, counters), r.loop(r.direct, "counters", r.ports), ourCounters, theirCounters},
		{"PortCounters batch, wire", 10, mounted(r.slow, counters), r.loop(r.slow, "counters", r.ports), ourCounters, theirCounters},
		{
			"discovery, direct, window 64", 1.5, mounted(r.direct, "cat fabric/topology", "--smp-window=64"),
			r.peer(r.direct, "ibnetdiscover", "-o", "64"), topologyLines, nil,
		},
		{"discovery, wire", 2.5, mounted(r.slow, "cat fabric/topology"), r.peer(r.slow, "ibnetdiscover"), topologyLines, nil},
		{
			"discovery, wire, peer at -o 4", 0, mounted(r.slow, "cat fabric/topology"),
			r.peer(r.slow, "ibnetdiscover", "-o", "4"), topologyLines, nil,
		},
		{"error sweep, wire", 3, mounted(r.slow, "cat fabric/errors"), r.peer(r.slow, "ibqueryerrors", skipSL), ourErrors, theirErrors},
		{
			"error sweep, wire, dead nodes", 15, mounted(r.lossy, "cat fabric/errors", "--timeout=200ms"),
			r.peer(r.lossy, "ibqueryerrors", skipSL, "-t", "200"), ourErrors, theirErrors,
		},
		{"forwarding tables, wire", 3, mounted(r.slow, "cat fabric/routes"), r.peer(r.slow, "dump_fts", "-n"), routeEntries, nil},
	}
}

// oneQuery leaves out what ibsim's shim costs each process, since real hardware has no shim.
func (r *rig) oneQuery() contest {
	const ourCount, theirCount = 2000, 200
	lid := r.nodes[len(r.nodes)/2].lid
	ours := fmt.Sprintf(`for ((i = 0; i < %d; i++)); do
		echo 'get NodeInfo lid:%d' > me/send; read -r line < me/recv; echo "$line"; done`, ourCount, lid)
	processes := func(command string) (time.Duration, []byte, error) {
		script := fmt.Sprintf(`shim=$LD_PRELOAD; unset LD_PRELOAD; PATH=$PATH:/usr/sbin
			for ((i = 0; i < %d; i++)); do %s; done`, theirCount, command)
		return r.peer(r.direct, "bash", "-c", script)()
	}
	theirs := func() (time.Duration, []byte, error) {
		whole, output, err := processes(fmt.Sprint("LD_PRELOAD=$shim smpquery nodeinfo ", lid))
		noOp := filepath.Join(*tools, "libibmad-loop")
		shimmed, _, shimmedErr := processes("LD_PRELOAD=$shim " + noOp)
		plain, _, plainErr := processes(noOp)
		return whole - (shimmed - plain), bytes.Repeat(output, ourCount/theirCount), errors.Join(err, shimmedErr, plainErr)
	}
	return contest{
		"one query", 4, each(ourCount, mounted(r.direct, ours)), each(theirCount, theirs),
		matches(`status=ok .* NodeGUID=(\w+)`), matches(`^Guid:\.+(\w+)`),
	}
}
