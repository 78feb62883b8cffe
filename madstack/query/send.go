package query

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"madfs/madstack"
	"madfs/verbs/mad"
)

// Rule 14.
const (
	firstBackOff   = 5 * time.Millisecond // doubling each time: 1.3 s in all
	maxBusyRetries = 8
	maxRedirects   = 3
)

// findPort fills in the addressed port for an attribute whose PortSelect, unlike a
// modifier, cannot say "this one".
func (o *operation) findPort() {
	if !o.lacksPort() {
		o.readFirst()
		return
	}
	found := func(port mad.PortNum) {
		o.selection.Port = port
		o.selection.Given |= mad.SelectPort
		m := o.send.MAD.Padded(&o.session.packet)
		if _, err := o.attr.Select(o.selection, m.Payload()); err != nil {
			o.fail(err)
			return
		}
		o.send.MAD = slices.Clone(m.Trimmed())
		o.readFirst()
	}
	switch info, to := o.info(), &o.send.To; {
	case to.LID != 0 && to.LID == info.LID, to.GRH.Present && to.GRH.GID == info.GID:
		found(info.Port)
	case info.NoSMP != nil:
		o.fail(errors.New("give port=: without SMPs this port cannot ask the node which port it addresses"))
	default:
		o.need(&Request{Attr: mad.NodeInfo}, "to find the port", func(nodeInfo []byte) {
			if mad.NodeType(nodeInfoType.Get(nodeInfo)) == mad.NodeSwitch {
				found(0)
			} else {
				found(mad.PortNum(nodeInfoLocalPort.Get(nodeInfo)))
			}
		})
	}
}

func (o *operation) lacksPort() bool {
	return !o.raw && o.attr != nil && o.attr.PortInPayload() && o.selection.Given&mad.SelectPort == 0 &&
		(o.detail == nil || !o.detail.portGiven)
}

func (o *operation) transmit() {
	o.stage = stageSending
	if err := o.session.agent.Send(&o.send); err != nil {
		o.fail(err)
	}
}

// sendHandler keeps Done out of operation's methods, and costs no closure.
type sendHandler operation

func (h *sendHandler) Done(_ *madstack.Send, sent *madstack.Result) {
	o := (*operation)(h)
	port := o.session.port
	port.mu.Lock()
	o.sent(sent)
	port.unlockInHandler()
}

func (o *operation) sent(sent *madstack.Result) {
	result := o.result(sent.Err, int32(sent.Attempts))
	response := sent.Response
	if response == nil {
		result.MayHaveApplied = sent.Err != nil && sent.Attempts > 0 && isChange(o.send.MAD.Method())
		if result.Status == StatusTimeout {
			result.Err = o.explainIfNotSA(result.Err)
		}
		o.finish(&result)
		return
	}

	if !o.raw {
		var err error
		if result.Table, err = o.check(response); err != nil {
			result.Status, result.Err, result.MayHaveApplied = StatusFailed, err, o.isChange()
			o.finish(&result)
			return
		}
	}
	status := response.Status()
	if !o.raw && !o.cancelled {
		if status&mad.StatusRedirect != 0 && !response.Class().IsSMP() {
			o.more().attempts = result.Attempts
			o.redirect(response)
			return
		}
		if status&mad.StatusBusy != 0 && o.more().busyRetries < maxBusyRetries {
			o.detail.attempts = result.Attempts
			o.backOff()
			return
		}
	}
	result.MAD, result.Peer, result.Answered = response, sent.From, true
	if status != 0 {
		result.Status, result.Err = StatusError, StatusErr{response.Class(), status}
		if isUnsupported(&result) {
			result.Err = o.explainIfNotSA(result.Err)
		}
		o.finish(&result)
		return
	}
	o.annotate(&result)
}

// explainIfNotSA helps with "get NodeRecord 18", which to saquery means the record of LID 18.
func (o *operation) explainIfNotSA(err error) error {
	if o.raw || o.attr == nil || o.attr.SetStyle != mad.SetByComponents ||
		o.wanted().kind == ByDefault || o.send.To.LID == o.info().SMLID {
		return err
	}
	return fmt.Errorf("%w; the target is whom to ask, and only the SM has these records: leave it out, and give a field to match", err)
}

func (o *operation) backOff() {
	port := o.session.port
	o.stage = stageBackingOff
	time.AfterFunc(firstBackOff<<o.detail.busyRetries, func() {
		port.mu.Lock()
		defer port.unlock()
		if o.stage == stageBackingOff { // not cancelled meanwhile
			o.send.Urgent = true
			o.transmit()
		}
	})
	o.detail.busyRetries++
}

// redirect sends o again, to where the ClassPortInfo in the response says.
func (o *operation) redirect(response mad.MAD) {
	where := response.Payload()
	if len(where) < mad.ClassPortInfo.Size {
		o.fail(errors.New("redirected, in a response too short to say where"))
		return
	}
	to := mad.Address{
		LID: mad.LID(redirectLID.Get(where)), QP: mad.QPN(redirectQP.Get(where)),
		PKey: mad.PKey(redirectPKey.Get(where)), SL: mad.SL(redirectSL.Get(where)),
	}
	info := o.info()
	if gid := mad.GID(redirectGID.Bytes(where)); gid != (mad.GID{}) && (info.NeedsGRH || gid.Prefix() != info.GID.Prefix()) {
		to.GRH = mad.GRH{Present: true, GID: gid, HopLimit: gidHopLimit}
	}
	var err error
	switch qkey := mad.QKey(redirectQKey.Get(where)); {
	case o.detail.redirects == maxRedirects:
		err = fmt.Errorf("redirect loop: still redirected after following %d", maxRedirects)
	case qkey != 0 && qkey != mad.QP1QKey:
		err = fmt.Errorf("redirected to Q_Key 0x%08x, which a MAD agent cannot use", uint32(qkey))
	case !to.LID.IsUnicast() && !info.Ethernet:
		err = fmt.Errorf("redirected to LID %d, which is no port's", to.LID)
	}
	if err != nil {
		o.fail(err)
		return
	}
	if !o.hasKey && addressOf(&to) != addressOf(&o.send.To) {
		o.send.MAD.SetKey(0) // it came from the key files, and is the first port's alone
	}
	o.detail.redirects++
	o.send.To, o.send.Urgent = to, true
	o.transmit()
}
