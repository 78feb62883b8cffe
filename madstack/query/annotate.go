package query

import (
	"slices"
	"time"

	"madfs/verbs/mad"
)

// How long a node's answer to ClassPortInfo, or its lack of one, is trusted.
const (
	capabilitiesLife   = time.Minute
	noCapabilitiesLife = time.Second
)

// capabilities is what a node's performance agent can count.
type capabilities struct {
	value   mad.Capabilities
	expires int64        // 0 while the question is out
	waiting []*operation // for the answer
}

// annotate adds to a good response what the response alone cannot tell.
func (o *operation) annotate(result *Result) {
	if result.MAD.Class() == mad.ClassPerf {
		result.Time = now()
	} else if result.MAD.Class() == mad.ClassSA && o.attr != nil && !o.raw {
		if !result.Table {
			o.attr.Mend(result.Payload())
		}
		for row := range result.Rows() {
			o.attr.Mend(result.Row(row))
		}
	}
	switch {
	case o.bare, o.raw, o.cancelled, o.attr == nil, result.Table:
		o.finish(result)
	case o.attr == mad.PortInfo && (o.show == nil || o.show.Rate):
		o.addRate(result)
	case result.MAD.Class() == mad.ClassPerf:
		o.addCapabilities(result)
	default:
		o.finish(result)
	}
}

// hold keeps a result while follow-up queries run.
func (o *operation) hold(result *Result) *Result {
	o.stage, o.more().answer = stageAnnotating, result.Clone()
	return o.detail.answer
}

// addRate tells FDR10 from QDR, which PortInfo reports alike.
func (o *operation) addRate(result *Result) {
	if !mad.MayBeFDR10(result.Payload()) {
		result.Rate = mad.ActiveRate(result.Payload(), nil)
		o.finish(result)
		return
	}
	answer := o.hold(result)
	conclude := func(last *Result, mellanoxPortInfo []byte) {
		if last.Answered {
			answer.Rate = mad.ActiveRate(answer.Payload(), mellanoxPortInfo)
		}
		o.finish(answer)
	}
	o.askNode(&Request{Attr: mad.NodeInfo}, func(node *Result) {
		if node.Status != StatusOK || !mad.HasMellanoxPortInfo(node.Payload()) {
			conclude(node, nil)
			return
		}
		port := mad.Selection{Port: mad.PortNum(o.send.MAD.Modifier()), Given: mad.SelectPort}
		o.askNode(&Request{Attr: mad.MellanoxPortInfo, Select: port}, func(extended *Result) {
			if extended.Status != StatusOK {
				conclude(extended, nil)
			} else {
				conclude(extended, extended.Payload())
			}
		})
	})
}

// addCapabilities tells a counter that reads 0 from one that the device lacks. It
// asks each node once, and only when the difference would show.
func (o *operation) addCapabilities(result *Result) {
	port, node := o.session.port, addressOf(&o.send.To)
	known := port.capabilities[node]
	if known != nil && known.expires > result.Time {
		result.Caps = known.value
		o.finish(result)
		return
	}
	shown, payload := o.attr.Fields, result.Payload()
	if o.show != nil {
		shown = o.show.Fields
	}
	if !slices.ContainsFunc(shown, func(f *mad.Field) bool { return f.NeedsCapabilities(payload) }) {
		o.finish(result)
		return
	}
	o.hold(result)
	if known != nil && known.expires == 0 {
		known.waiting = append(known.waiting, o)
		return
	}
	known = &capabilities{waiting: []*operation{o}}
	port.capabilities[node] = known

	// The question belongs to no request, so that cancelling one harms no other.
	question, err := port.shared.newOperation(&Request{
		Attr: mad.ClassPortInfo, Class: mad.ClassPerf, Address: &o.send.To, Bare: true,
		Timeout: min(o.send.Timeout, DefaultTimeout), Retries: min(o.send.Retries, DefaultRetries), Done: known.learn,
	})
	if err != nil {
		known.learn(&Result{Status: StatusFailed})
		return
	}
	question.more().parent = o
	question.transmit()
}

func (c *capabilities) learn(classPortInfo *Result) {
	c.expires = now() + int64(noCapabilitiesLife)
	if classPortInfo.Status == StatusOK {
		c.value, c.expires = mad.CapabilitiesOf(classPortInfo.Payload()), now()+int64(capabilitiesLife)
	}
	for _, o := range c.waiting {
		if !o.isFinished() {
			o.detail.answer.Caps = c.value
			o.finish(o.detail.answer)
		}
	}
	c.waiting = nil
}
