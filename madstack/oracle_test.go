package madstack_test

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"madfs/madstack"
	"madfs/verbs"
	"madfs/verbs/mad"
)

// The oracle is the rules, written a second time and as plainly as possible. It sees
// only what crosses the core's edges: it is told each event before the core is, says
// how and when each request must end, and judges each post. It shares no code,
// constant or data structure with the core.

const (
	ruleHold      = 50 * time.Millisecond
	ruleInFlight  = 128
	ruleSAWindow  = 16
	ruleNodeLimit = 4
	// Below these the core has no reason to leave room in a window unused.
	surelyFreeInFlight = 120
	surelyFreeAtNode   = 32
)

type providerKind uint8

const (
	withQueues providerKind = iota // as the simulator
	bouncing                       // as ibsim
	timing                         // as umad
)

type traffic uint8

const (
	remoteSMP traffic = iota
	localSMP
	toSA
	toNode
	reply
	traffics
)

type outcome uint8

const (
	undecided outcome = iota
	succeeded
	timedOut
	cancelled
	failed
)

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return succeeded
	case errors.Is(err, madstack.ErrTimeout):
		return timedOut
	case errors.Is(err, madstack.ErrCancelled):
		return cancelled
	}
	return failed
}

// place is where a request is.
type place uint8

const (
	queued      place = iota
	onSendQueue       // posted, and not completed
	onWire            // awaiting a response, wanted or not
	dueRetry          // timed out; must be posted again before the core rests
	dueRepost         // flushed; likewise
	gone
)

type modelRequest struct {
	id      int
	agent   *modelAgent
	traffic traffic
	node    int
	timeout time.Duration
	retries int
	send    madstack.Send

	place            place
	wire             verbs.Send // as first posted
	launched, expiry time.Duration
	left             int // copies
	cancelAsked      bool
	response         int // the serial number of the one that counts
	flushed, rescued bool

	want         outcome
	wantAttempts int
	reported     bool
}

type modelAgent struct {
	*madstack.Agent
	method           mad.Method // that it listens for
	closing, closed  bool
	requestsExpected int
}

type oracle struct {
	kind     providerKind
	config   madstack.Config
	now      time.Duration
	stopped  bool
	requests []*modelRequest
	live     []*modelRequest    // not gone, or not reported
	queues   [2][]*modelRequest // each QP's send queue
	caller   *modelRequest      // whose Send is running, outside any handler
	refused  bool               // caller's Send must return an error
	stats    madstack.Stats
	fault    string
}

func (o *oracle) require(holds bool, r *modelRequest, rule string) {
	if holds || o.fault != "" {
		return
	}
	if o.fault = fmt.Sprintf("at %v: %s", o.now, rule); r != nil {
		o.fault += fmt.Sprintf(" (request %d: traffic %d, place %d, %d left, want outcome %d)", r.id, r.traffic, r.place, r.left, r.want)
	}
}

func (r *modelRequest) isSMP() bool { return r.traffic <= localSMP }
func (r *modelRequest) inFlight() bool {
	return r.place != queued && r.place != gone && r.traffic != reply
}

func (r *modelRequest) qp() mad.QPN {
	if r.isSMP() {
		return mad.QP0
	}
	return mad.QP1
}

func (o *oracle) accept(r *modelRequest) {
	o.live = append(o.live, r)
}

// decide fixes how r ends, unless that is fixed already: the first cause counts.
func (o *oracle) decide(r *modelRequest, want outcome) {
	if r.want != undecided {
		return
	}
	if r.response != 0 {
		want = succeeded
	} else if r.cancelAsked {
		want = cancelled
	}
	r.want, r.wantAttempts = want, r.left
	if r.place == onSendQueue {
		r.wantAttempts++ // it may yet leave
	}
	switch want {
	case timedOut:
		o.stats.Timeouts++
	case cancelled:
		o.stats.Cancelled++
	case failed:
		o.stats.Failed++
	default:
	}
}

func (o *oracle) end(r *modelRequest, want outcome) {
	r.place = gone
	o.decide(r, want)
}

// load is what counts against the windows that r needs.
type load struct{ inFlight, lane, node, atNode int }

func (o *oracle) loadFor(r *modelRequest) (l load) {
	for _, other := range o.live {
		if !other.inFlight() {
			continue
		}
		l.inFlight++
		sameNode := other.traffic == r.traffic && other.node == r.node
		if sameNode {
			l.atNode++
		}
		if other.isSMP() == r.isSMP() && o.now < other.launched+ruleHold {
			if l.lane++; sameNode {
				l.node++
			}
		}
	}
	return l
}

func (o *oracle) windowsAdmit(r *modelRequest, l load) bool {
	switch r.traffic {
	case toSA:
		return l.lane < o.config.GMPWindow && l.node < ruleSAWindow && l.inFlight < ruleInFlight
	case toNode:
		return l.lane < o.config.GMPWindow && l.node < ruleNodeLimit && l.inFlight < ruleInFlight
	case reply:
		return true
	default:
		return l.lane < o.config.SMPWindow && l.inFlight < ruleInFlight
	}
}

// offered judges a copy of r that the core hands to the device.
func (o *oracle) offered(r *modelRequest, s *verbs.Send) {
	o.require(!o.stopped, r, "rule 9: posted on a stopped port")
	if r.place != queued {
		o.require(r.place == dueRetry || r.place == dueRepost, r, "rule 4: a copy that nothing called for")
		o.require(s.MAD.TID() == r.wire.MAD.TID(), r, "rule 4: a retry has another TID")
		return
	}
	o.require(o.windowsAdmit(r, o.loadFor(r)), r, "rule 13: a window is exceeded")
	for _, other := range o.live {
		o.require(other.id >= r.id || other.place != queued || other.agent != r.agent || other.traffic != r.traffic || other.node != r.node,
			r, "rule 13: it overtook its agent's earlier request to the node")
	}
	for _, other := range o.requests {
		o.require(other.wire.MAD == nil || r.traffic == reply || other.traffic == reply || other.wire.MAD.TID() != s.MAD.TID(),
			r, "rule 5: a TID is used again")
	}
	o.require(r.traffic != reply || s.MAD.TID() == r.send.MAD.TID(), r, "rule 7: a response's TID was changed")
	r.wire, r.launched = *s, o.now
	r.wire.MAD = slices.Clone(s.MAD)
}

func (o *oracle) postRefused(r *modelRequest) {
	switch {
	case r == o.caller && r.place == queued:
		o.refused = true
		r.place, r.reported = gone, true
	case r.place == dueRetry:
		o.end(r, timedOut)
	default:
		o.end(r, failed)
	}
}

func (o *oracle) posted(r *modelRequest) {
	r.place, r.flushed = onSendQueue, false
	if o.kind == withQueues && r.traffic != localSMP {
		o.queues[r.qp()] = append(o.queues[r.qp()], r)
	} else {
		o.sent(r)
	}
}

func (o *oracle) sent(r *modelRequest) {
	if o.stats.Sent++; r.left > 0 {
		o.stats.Retries++
	}
	r.left++
	r.place, r.expiry = onWire, o.now+r.timeout
	switch {
	case r.response != 0, r.traffic == reply:
		o.end(r, succeeded)
	case r.timeout == 0:
		o.decide(r, succeeded)
		if r.expiry = r.launched + ruleHold; r.expiry <= o.now {
			r.place = gone
		}
	case r.cancelAsked:
		o.decide(r, cancelled)
	}
}

func (o *oracle) pop(qp mad.QPN) *modelRequest {
	r := o.queues[qp][0]
	o.queues[qp] = o.queues[qp][1:]
	return r
}

func (o *oracle) completed(qp mad.QPN) {
	switch r := o.pop(qp); {
	case !r.flushed:
		o.sent(r)
	case r.rescued && !r.cancelAsked && r.response == 0:
		r.place = dueRepost
	default:
		o.end(r, failed)
	}
}

func (o *oracle) sendFailed(qp mad.QPN, recovers bool) {
	o.stats.SendErrors++
	o.end(o.pop(qp), failed)
	for _, behind := range o.queues[qp] {
		behind.flushed, behind.rescued = true, recovers
	}
}

// responded notes the response with that serial number.
func (o *oracle) responded(r *modelRequest, serial int) {
	o.stats.Received++
	wanted := r.place != gone && r.want == undecided && !r.cancelAsked && r.response == 0 && r.timeout > 0
	if wanted {
		r.response = serial
	} else {
		o.stats.Unmatched++
	}
	if r.place == onWire || wanted && r.place != onSendQueue {
		o.end(r, succeeded)
	}
}

func (o *oracle) expired(r *modelRequest) {
	if r.want == undecided && r.left <= r.retries {
		r.place = dueRetry
	} else {
		o.end(r, timedOut)
	}
}

func (o *oracle) cancel(r *modelRequest) {
	if r.want != undecided || r.reported {
		return
	}
	r.cancelAsked = r.response == 0
	switch r.place {
	case queued:
		o.end(r, cancelled)
	case onWire:
		o.decide(r, cancelled)
	default:
	}
}

func (o *oracle) deregister(agent *modelAgent) {
	agent.closing = true
	for _, r := range o.live {
		if r.agent == agent && !r.reported {
			o.cancel(r)
			o.decide(r, cancelled)
		}
	}
}

func (o *oracle) stop() {
	o.stopped, o.queues = true, [2][]*modelRequest{}
	for _, r := range o.live {
		if r.place != gone {
			o.decide(r, failed)
			r.place = gone
		}
	}
}

// coreTimes reports whether it is the core's timer, not the provider's, that ends r's wait.
func (o *oracle) coreTimes(r *modelRequest) bool { return o.kind != timing || r.timeout == 0 }

// nextMoment returns the first time, up to limit, at which time alone changes something.
func (o *oracle) nextMoment(limit time.Duration) time.Duration {
	for _, r := range o.live {
		if r.inFlight() && r.launched+ruleHold > o.now {
			limit = min(limit, r.launched+ruleHold)
		}
		if r.place == onWire {
			limit = min(limit, r.expiry)
		}
	}
	return limit
}

func (o *oracle) advanceTo(moment time.Duration) {
	o.now = moment
	for _, r := range o.live {
		if r.place == onWire && r.expiry <= moment && o.coreTimes(r) {
			o.expired(r)
		}
	}
}

func (o *oracle) delivered(r *modelRequest, result *madstack.Result) {
	o.require(!r.reported, r, "rule 1: a second completion, or one for a refused send")
	o.require(!r.agent.closed, r, "rule 6: a delivery after deregistration")
	o.require(r.want != undecided, r, "rules 2, 3 and 5: it ended too soon")
	o.require(outcomeOf(result.Err) == r.want, r, "rule 1: the wrong status")
	o.require(result.Attempts == r.wantAttempts, r, "rule 4: the wrong number of attempts")
	o.require((result.Response != nil) == (r.response != 0), r, "rule 2: a response was lost or invented")
	if m := result.Response; m != nil {
		o.require(int(m.Modifier()) == r.id && m.TID() == r.send.MAD.TID(), r, "rule 7: another request's response")
		o.require(int(m.Attr()) == r.response, r, "rule 2: not the first response")
	}
	r.reported = true
}

// atRest checks all that must hold once the core has nothing more to do.
func (o *oracle) atRest(got madstack.Stats) {
	want := o.stats
	var checked [traffics][modelNodes]bool
	for _, r := range o.live {
		o.require(r.reported || r.want == undecided, r, "rules 1, 3 and 5: it should have ended by now")
		o.require(r.place != dueRetry, r, "rule 4: no retry")
		o.require(r.place != dueRepost, r, "rule 9: no repost")
		if r.inFlight() {
			want.InFlight++
		}
		if r.place != queued {
			continue
		}
		if want.Queued++; r.traffic != reply && !checked[r.traffic][r.node] {
			checked[r.traffic][r.node] = true
			l := o.loadFor(r)
			o.require(!o.windowsAdmit(r, l) || l.inFlight >= surelyFreeInFlight || l.atNode >= surelyFreeAtNode,
				r, "rule 13: it waits though its windows have room")
		}
	}
	o.live = slices.DeleteFunc(o.live, func(r *modelRequest) bool { return r.place == gone && r.reported })

	if want.HasQueuePairs = o.kind == withQueues; want.HasQueuePairs && !o.stopped {
		want.SendsPosted = [2]int{len(o.queues[0]), len(o.queues[1])}
		want.RecvsPosted = [2]int{verbs.RecvDepth, verbs.RecvDepth}
	}
	if got != want {
		o.require(false, nil, fmt.Sprintf("rules 10 and 11: counts are\n%+v, want\n%+v", got, want))
	}
}
