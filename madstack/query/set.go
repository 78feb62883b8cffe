package query

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"madfs/verbs/mad"
)

var errNoCounters = errors.New("name the counters to clear, as in SymbolErrorCounter=0, or give a mask in CounterSelect=")

// checkChange applies the safeguards that need no answer from the fabric, and
// turns the counters named into their select bits.
func (r *Request) checkChange(m mad.MAD) error {
	attr := r.Attr
	switch {
	case attr.Selectors()&mad.SelectPort != 0 && r.Select.Given&mad.SelectPort == 0 && (r.Mod == nil || attr.PortInPayload()):
		return fmt.Errorf("set %s needs port=", attr.Name)
	case len(r.Named) == 0 && len(r.Data) > 0 && r.Force:
		return nil
	case len(r.Named) == 0 && len(r.Data) > 0:
		return fmt.Errorf("data= would overwrite all of %s; name the fields to change, or add force=on", attr.Name)
	case len(r.Named) == 0 && attr.SetStyle == mad.SetClearsCounters:
		return errNoCounters
	case len(r.Named) == 0:
		return fmt.Errorf("%s %s names no field", r.method(), attr.Name)
	}
	for _, field := range r.Named {
		switch {
		case attr.SetStyle == mad.SetClearsCounters && field.Counter:
			if field.Get(r.Data) != 0 {
				return fmt.Errorf("a counter can only be cleared; write %s=0", field.Name)
			} else if !attr.SelectCounter(field, m.Payload()) {
				return fmt.Errorf("%s cannot be cleared", field.Name)
			}
		case !field.Writable && attr.SetStyle != mad.SetByComponents:
			return fmt.Errorf("%s is read-only", field.Name)
		}
	}
	selects := func(f *mad.Field) bool { return f.Writable && f.Get(m.Payload()) != 0 }
	if attr.SetStyle == mad.SetClearsCounters && !slices.ContainsFunc(attr.Fields, selects) {
		return errNoCounters
	}
	return nil
}

// confirm checks that the address found for a name or GUID still leads to that node.
func (o *operation) confirm() {
	match := o.detail.match
	if match == nil || !o.isChange() {
		o.chooseKey()
		return
	}
	o.need(&Request{Attr: mad.NodeInfo}, "to confirm the target", func(nodeInfo []byte) {
		if guid := mad.GUID(nodeInfoNodeGUID.Get(nodeInfo)); guid != match.NodeGUID {
			o.fail(fmt.Errorf("%s leads to node %s, not to %s; nothing was changed", o.via(), guid, match.NodeGUID))
		} else if o.wanted().kind != ByName {
			o.chooseKey()
		} else {
			o.confirmName()
		}
	})
}

func (o *operation) confirmName() {
	o.need(&Request{Attr: mad.NodeDescription}, "to confirm the target", func(description []byte) {
		if name := string(nodeString.Text(description)); strings.TrimSpace(name) != strings.TrimSpace(o.target.Name()) {
			o.fail(fmt.Errorf("the node at %s now calls itself %q; nothing was changed", o.via(), name))
		} else {
			o.chooseKey()
		}
	})
}

// readFirst fills in what a Set does not name with the values that the node has.
func (o *operation) readFirst() {
	if !o.isChange() || o.attr == nil || o.attr.SetStyle != mad.SetByReading || len(o.detail.named) == 0 {
		o.transmit()
		return
	}
	o.stage = stageReading
	var packet [mad.Size]byte
	set := slices.Clone(o.send.MAD.Padded(&packet))
	read := o.newChild(&Request{Attr: o.attr, Class: set.Class(), Select: o.selection}, func(result *Result) {
		if result.Status != StatusOK {
			failure := o.result(nil, result.Attempts)
			failure.Status, failure.MAD, failure.Answered = result.Status, result.MAD, result.Answered
			failure.Err = fmt.Errorf("reading before the set, so nothing was changed: %w", result.Err)
			o.finish(&failure)
			return
		}
		current := result.MAD
		o.merge(set, current.Payload())
		set.SetModifier(o.attr.ModifierForSet(set.Modifier(), current.Payload()))
		o.send.MAD, o.send.Urgent = set, true
		o.guardPath(slices.Clone(current))
	})
	if read == nil {
		return
	}
	// The read goes where the Set will, with its key and modifier.
	read.send.MAD, read.send.To = slices.Clone(set), o.send.To
	read.send.MAD.SetMethod(mad.MethodGet)
	for _, field := range o.detail.named {
		field.Copy(read.send.MAD.Payload(), make([]byte, o.attr.Size))
	}
	read.transmit()
}

func (o *operation) merge(set mad.MAD, current []byte) {
	payload := set.Payload()
	wanted := bytes.Clone(payload)
	copy(payload, current)
	o.attr.Neutralise(payload)
	// An unprotected port tells the truth; a protected one may read its key as 0.
	truthful := o.attr == mad.PortInfo && portInfoProtect.Get(current) == 0
	for _, field := range o.attr.Fields {
		if field.Secret && field.Bits == 64 && !truthful && field.Get(payload) == 0 {
			field.Set(payload, uint64(set.Key()))
		}
	}
	for _, field := range o.detail.named {
		field.Copy(payload, wanted)
	}
}

// guardPath refuses to take down a link that the request itself travels, since
// nothing could then bring it back in-band. current is the PortInfo just read.
func (o *operation) guardPath(current mad.MAD) {
	if o.attr != mad.PortInfo || o.detail.force {
		o.transmit()
		return
	}
	state := mad.PhysState(portInfoPhysState.Get(o.send.MAD.Payload()))
	port := mad.PortNum(o.send.MAD.Modifier())
	switch {
	case state != mad.PhysDisabled && state != mad.PhysSleep:
		o.transmit()
	case current.Class() == mad.ClassSubnDirected && o.send.MAD.HopCount() == 0:
		o.transmit() // it crosses no link, and neither will the Set that undoes it
	case port == 0 || port == mad.PortNum(portInfoLocalPort.Get(current.Payload())):
		o.refuseToCut(port)
	case current.Class() == mad.ClassSubnDirected:
		o.guardRoute(current, port)
	default:
		o.guardReturn(port)
	}
}

func (o *operation) refuseToCut(port mad.PortNum) {
	o.fail(fmt.Errorf("port %d is on this request's own path, and once it is disabled nothing can enable it from here; "+
		"nothing was changed; add force=on to do it anyway", port))
}

// guardReturn checks the port by which a switch routes its answers to us.
func (o *operation) guardReturn(port mad.PortNum) {
	home := int(o.info().LID)
	table := mad.LinearForwardingTable
	o.askNode(&Request{Attr: table, Select: mad.Selection{Block: uint32(home / mad.LIDsInBlock), Given: mad.SelectBlock}},
		func(result *Result) {
			switch {
			case isUnsupported(result): // a host, which answers by the port that was asked
				o.transmit()
			case result.Status != StatusOK:
				o.end(fmt.Errorf("checking the way back, so nothing was changed: %w", result.Err), result.Attempts)
			case mad.PortNum(table.Fields[0].At(result.Payload(), home%mad.LIDsInBlock)) == port:
				o.refuseToCut(port)
			default:
				o.transmit()
			}
		})
}

func isUnsupported(result *Result) bool {
	return result.Status == StatusError &&
		(result.MAD.Status() == mad.StatusUnsupportedAttribute || result.MAD.Status() == mad.StatusUnsupportedMethod)
}

// guardRoute checks a route that may pass through its target before ending there.
func (o *operation) guardRoute(response mad.MAD, port mad.PortNum) {
	route := mad.Route(o.send.MAD.Hops()) // of one hop or more
	var suspects []mad.Route              // the nodes on the way that use a port of that number
	for hop := 1; hop < len(route); hop++ {
		if route[hop] == byte(port) || response.ReturnPath()[hop] == byte(port) {
			suspects = append(suspects, route[:hop])
		}
	}
	leavesByIt := route[0] == byte(port)
	if len(suspects) == 0 && !leavesByIt {
		o.transmit()
		return
	}
	const purpose = "to check the route, which force=on skips"
	o.need(&Request{Attr: mad.NodeInfo}, purpose, func(nodeInfo []byte) {
		target := nodeInfoNodeGUID.Get(nodeInfo)
		if leavesByIt && mad.GUID(target) == o.info().NodeGUID {
			o.refuseToCut(port)
			return
		}
		var check func(suspects []mad.Route)
		check = func(suspects []mad.Route) {
			if len(suspects) == 0 {
				o.transmit()
				return
			}
			o.need(&Request{Attr: mad.NodeInfo, Target: ToRoute(suspects[0])}, purpose, func(nodeInfo []byte) {
				if nodeInfoNodeGUID.Get(nodeInfo) == target {
					o.refuseToCut(port)
				} else {
					check(suspects[1:])
				}
			})
		}
		check(suspects)
	})
}
