package sim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"madfs/verbs"
	"madfs/verbs/mad"
)

// command is one word of simctl.
type command struct {
	usage       string
	least, most int // arguments
	run         func(f *Fabric, args []string) error
}

var commands = []command{
	{"drop TARGET PERCENT", 2, 2, (*Fabric).drop},
	{"delay TARGET DURATION", 2, 2, (*Fabric).delay},
	{"duplicate TARGET [off]", 1, 2, (*Fabric).duplicate},
	{"busy TARGET COUNT", 2, 2, (*Fabric).busy},
	{"redirect TARGET TARGET", 2, 2, (*Fabric).redirect},
	{"unlink TARGET PORT", 2, 2, func(f *Fabric, args []string) error { return f.link(args, false) }},
	{"relink TARGET PORT", 2, 2, func(f *Fabric, args []string) error { return f.link(args, true) }},
	{"counter TARGET PORT Name=Value ...", 3, 2 + counterCount, (*Fabric).setCounters},
	{`describe TARGET "text"`, 2, 2, (*Fabric).describe},
	{"senderror DEVICE", 1, 1, onDevice(func(_ *Fabric, d *device) { d.failNextSend = true })},
	{"unplug DEVICE", 1, 1, onDevice(func(f *Fabric, d *device) { f.plug(d, false) })},
	{"plug DEVICE", 1, 1, onDevice(func(f *Fabric, d *device) { f.plug(d, true) })},
	{"seed N", 1, 1, (*Fabric).reseed},
	{"clear", 0, 0, (*Fabric).clear},
}

// Control runs one simctl command, given as words with their quoting removed. A
// command that fails changes nothing.
func (f *Fabric) Control(words []string) error {
	if len(words) == 0 {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return verbs.ErrClosed
	}
	var names []string
	for _, c := range commands {
		name, _, _ := strings.Cut(c.usage, " ")
		if names = append(names, name); !strings.EqualFold(name, words[0]) {
			continue
		}
		args := words[1:]
		if len(args) < c.least || len(args) > c.most {
			return fmt.Errorf("wrong number of words; write %s", c.usage)
		}
		defer f.settle()
		return c.run(f, args)
	}
	return fmt.Errorf("unknown command %.64q; try %s", words[0], nearest(words[0], names, "one of "+strings.Join(names, ", ")))
}

// interfereWith changes the faults of one node, or of all.
func (f *Fabric) interfereWith(target string, change func(*interference)) error {
	if strings.EqualFold(target, allTargets) {
		change(&f.everywhere)
		for _, n := range f.nodes {
			change(&n.faults.interference)
		}
		return nil
	}
	p, err := f.target(target)
	if err == nil {
		change(&p.node.faults.interference)
	}
	return err
}

func (f *Fabric) drop(args []string) error {
	percent, err := strconv.ParseFloat(strings.TrimSuffix(args[1], "%"), 64)
	if inRange := 0 <= percent && percent <= 100; err != nil || !inRange {
		return fmt.Errorf("%.64q is not a percentage; write a number from 0 to 100", args[1])
	}
	return f.interfereWith(args[0], func(i *interference) { i.dropPercent = percent })
}

func (f *Fabric) delay(args []string) error {
	text := strings.ToLower(args[1])
	if strings.Trim(text, "0123456789.") == "" {
		text += "ms"
	}
	delay, err := time.ParseDuration(text)
	if err != nil || delay < 0 {
		return fmt.Errorf("%.64q is not a duration; write one such as 200ms or 1.5s, or 0 for none", args[1])
	}
	return f.interfereWith(args[0], func(i *interference) { i.delay = delay })
}

func (f *Fabric) duplicate(args []string) error {
	on := len(args) == 1 || strings.EqualFold(args[1], "on")
	if !on && !strings.EqualFold(args[1], "off") {
		return fmt.Errorf("%.64q is neither on nor off; write duplicate TARGET, or duplicate TARGET off", args[1])
	}
	return f.interfereWith(args[0], func(i *interference) { i.duplicate = on })
}

func (f *Fabric) busy(args []string) error {
	p, err := f.target(args[0])
	if err != nil {
		return err
	}
	count, err := mad.ParseNumber(args[1], 32)
	if err != nil {
		return fmt.Errorf("the count of requests: %w", err)
	}
	p.node.faults.busy = count
	return nil
}

func (f *Fabric) redirect(args []string) error {
	from, err := f.target(args[0])
	if err != nil {
		return err
	}
	to, err := f.target(args[1])
	if err != nil {
		return err
	}
	if to.lid == 0 {
		return fmt.Errorf("%.64q has no LID to redirect to; name a port that has a cable", args[1])
	}
	from.node.faults.redirect = to
	return nil
}

func (f *Fabric) link(args []string, linked bool) error {
	p, err := f.targetPort(args[0], args[1])
	if err != nil {
		return err
	}
	if p.peer == nil {
		return fmt.Errorf("port %d of %.64q has no cable in the topology", p.number, args[0])
	}
	f.setLinked(p, linked)
	return nil
}

func (f *Fabric) setLinked(p *port, linked bool) {
	if wasLinked := !p.unlinked && !p.peer.unlinked; linked != wasLinked {
		p.unlinked, p.peer.unlinked = !linked, false
		f.retrain(p)
	}
}

func (f *Fabric) setCounters(args []string) error {
	p, err := f.targetPort(args[0], args[1])
	if err != nil {
		return err
	}
	next := p.counters
	for _, arg := range args[2:] {
		name, text, found := strings.Cut(arg, "=")
		if !found {
			return fmt.Errorf("%.64q has no value; write Name=Value, as in SymbolErrorCounter=5", arg)
		}
		which, known := counterNamed(name)
		if !known {
			return fmt.Errorf("unknown counter %.64q; try %s", name, nearest(name, counterNames, "a field of PortCounters or PortCountersExtended"))
		}
		if next[which], err = mad.ParseNumber(text, 64); err != nil {
			return fmt.Errorf("%s: %w", counterNames[which], err)
		}
	}
	p.counters = next
	return nil
}

func (f *Fabric) describe(args []string) error {
	p, err := f.target(args[0])
	if err != nil {
		return err
	}
	if len(args[1]) > mad.NodeDescription.Size {
		return fmt.Errorf("the description has %d bytes, but a node holds at most %d", len(args[1]), mad.NodeDescription.Size)
	}
	n := p.node
	old := n.text()
	if f.byDescription[old] = slices.DeleteFunc(f.byDescription[old], func(other *node) bool { return other == n }); len(f.byDescription[old]) == 0 {
		delete(f.byDescription, old)
	}
	n.describe(args[1])
	f.indexDescription(n)
	f.unsettled = true
	return nil
}

func onDevice(act func(*Fabric, *device)) func(*Fabric, []string) error {
	return func(f *Fabric, args []string) error {
		var names []string
		for _, d := range f.devices {
			if names = append(names, d.name); strings.EqualFold(d.name, args[0]) {
				act(f, d)
				return nil
			}
		}
		return fmt.Errorf("no device %.64q; name one of %s", args[0], strings.Join(names, ", "))
	}
}

// plug removes a device or puts it back. Its links go and come with it.
func (f *Fabric) plug(d *device, present bool) {
	if d.unplugged != present {
		return
	}
	d.unplugged = !present
	for i := range d.node.ports[1:] {
		f.retrain(&d.node.ports[i+1])
	}
	for _, p := range d.ports {
		if present {
			p.complete(verbs.Completion{Kind: verbs.Restarted}, nil)
		} else {
			p.stop()
			p.complete(verbs.Completion{Kind: verbs.Stopped, Err: verbs.ErrDeviceGone}, nil)
		}
	}
}

func (f *Fabric) reseed(args []string) error {
	seed, err := mad.ParseNumber(args[0], 64)
	if err != nil {
		return fmt.Errorf("the seed: %w", err)
	}
	f.seed(seed)
	return nil
}

// clear ends every fault that Faults lists, and lets delayed packets go on at once.
func (f *Fabric) clear([]string) error {
	f.everywhere = interference{}
	for _, n := range f.nodes {
		n.faults = faults{}
		for i := range n.ports {
			if p := &n.ports[i]; p.unlinked {
				f.setLinked(p, true)
			}
		}
	}
	for _, d := range f.devices {
		d.failNextSend = false
		f.plug(d, true)
	}
	f.settle()
	for f.delayed.Len() > 0 {
		f.deliverEarliest()
	}
	f.delayed.discard()
	return nil
}

// Faults lists the faults in force, as commands that [Fabric.Control] takes back.
// Counters and descriptions are the fabric's state, and are not listed.
func (f *Fabric) Faults() [][]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	list := f.everywhere.appendCommands(nil, allTargets, interference{})
	for _, n := range f.nodes {
		if n.faults.interference != f.everywhere {
			list = n.faults.appendCommands(list, f.spell(n.firstEndpoint()), f.everywhere)
		}
		if n.faults.busy > 0 {
			list = append(list, []string{"busy", f.spell(n.firstEndpoint()), strconv.FormatUint(n.faults.busy, 10)})
		}
		if n.faults.redirect != nil {
			list = append(list, []string{"redirect", f.spell(n.firstEndpoint()), f.spell(n.faults.redirect)})
		}
		for i := range n.ports {
			if p := &n.ports[i]; p.unlinked {
				list = append(list, []string{"unlink", f.spell(p.endpoint()), strconv.Itoa(i)})
			}
		}
	}
	for _, d := range f.devices {
		if d.failNextSend {
			list = append(list, []string{"senderror", d.name})
		}
		if d.unplugged {
			list = append(list, []string{"unplug", d.name})
		}
	}
	return list
}

// appendCommands appends the commands that turn base into i.
func (i interference) appendCommands(list [][]string, target string, base interference) [][]string {
	if i.dropPercent != base.dropPercent {
		list = append(list, []string{"drop", target, strconv.FormatFloat(i.dropPercent, 'f', -1, 64)})
	}
	if i.delay != base.delay {
		list = append(list, []string{"delay", target, strings.Replace(i.delay.String(), "µ", "u", 1)})
	}
	switch {
	case i.duplicate && !base.duplicate:
		list = append(list, []string{"duplicate", target})
	case base.duplicate && !i.duplicate:
		list = append(list, []string{"duplicate", target, "off"})
	}
	return list
}
