package query_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"madfs/madstack/internal/fake"
	"madfs/madstack/query"
	"madfs/verbs"
	"madfs/verbs/mad"
)

var pingFilter = verbs.Filter{Class: 0x32, Version: 1, OUI: 0x001405, Methods: mad.Methods(mad.MethodGet)}

func ping(to query.Target) *query.Request {
	return &query.Request{Class: pingFilter.Class, OUI: pingFilter.OUI, Target: to, Timeout: timeout}
}

// server is a session that keeps the requests it gets.
type server struct {
	*rig
	requests []*query.Result
	full     bool
}

func (r *rig) serve(filter verbs.Filter) *server {
	s := &server{}
	s.rig = r.another(&query.Config{OnRequest: func(request *query.Result) bool {
		if !s.full {
			s.requests = append(s.requests, request.Clone())
		}
		return !s.full
	}})
	must(r, s.Listen(filter))
	return s
}

// farServer listens on host05, which has LID 5.
func (r *rig) farServer(filter verbs.Filter) *server {
	return setup{}.attach(r.T, r.fabric, 1).serve(filter)
}

func (s *server) reply(r *query.Request) *query.Result {
	s.Helper()
	synctest.Wait()
	t := &ticket{rig: s.rig, line: "reply " + r.ID}
	r.Done = func(result *query.Result) { t.results = append(t.results, result.Clone()) }
	must(s, s.Reply(r))
	return t.ends(query.StatusOK)
}

func (s *server) cannotReply(id, words string) {
	s.Helper()
	if err := s.Reply(&query.Request{ID: id}); err == nil || !strings.Contains(err.Error(), words) {
		s.Fatalf("reply %s: got %v, want %q", id, err, words)
	}
}

func TestRequestsAreNumberedAndAnsweredOnce(t *testing.T) {
	onSim(t, func(r *rig) {
		s := r.farServer(pingFilter)
		first, second := r.submitRequest(ping(query.ToLID(5)), "ping"), r.submitRequest(ping(query.ToLID(5)), "ping")
		long := slices.Repeat([]byte("pong"), 1000)
		equal(r, "id", s.reply(&query.Request{ID: "r2", Data: long}).ID, "r2")
		s.reply(&query.Request{ID: "r1", Status: mad.StatusInvalidValue})
		first.ends(query.StatusError, "invalid value")
		equal(r, "payload", string(second.ends(query.StatusOK).Payload()), string(long))
		equal(r, "request", fmt.Sprint(s.requests[1].ID, " ", s.requests[1].Status, " ", s.requests[1].Target), "r2 request lid:1")

		for _, id := range []string{"r1", "r3", "r0", "r99999999999999999999999"} {
			s.cannotReply(id, "awaits a reply")
		}
		s.cannotReply("1", "not the id of a received request")
		must(r, s.Unlisten(pingFilter))
		r.submitRequest(ping(query.ToLID(5)), "ping").ends(query.StatusError, "not supported")
	})
}

func TestDirectedRequestIsAnsweredAlongItsRoute(t *testing.T) {
	onSim(t, func(r *rig) {
		s := r.farServer(verbs.Filter{Class: mad.ClassSubnDirected, Version: 1, Methods: mad.Methods(mad.MethodGet)})
		for i, c := range []struct {
			client      *rig
			there, back string
		}{{r, "dr:0,1,4,2,2", "dr:0,1,4,1,1"}, {s.another(nil), "dr:0", "dr:0"}} {
			asked := c.client.submit("get SMInfo %s", c.there)
			synctest.Wait()
			reply := &query.Request{ID: s.requests[i].ID}
			var err error
			reply.Attr, err = s.ReplyAttr(reply.ID)
			must(r, err)
			must(r, reply.Put(mad.SMInfo.MustField("Priority"), "9"))
			equal(r, "source", s.reply(reply).Target.String(), c.back)
			equal(r, "priority", asked.ends(query.StatusOK).Uint("Priority"), 9)
		}
	})
}

func TestTrapIsRepressedWithItsNotice(t *testing.T) {
	onSim(t, func(r *rig) {
		s := r.farServer(verbs.Filter{Class: mad.ClassSubn, Version: 1, Methods: mad.Methods(mad.MethodTrap)})
		r.submit("trap Notice lid:5 IsGeneric=1 TrapNumber=128 SwitchLID=8")
		s.reply(&query.Request{ID: "r1"})
		equal(r, "trap", s.requests[0].Uint("TrapNumber"), 128)
		repress := s.sent("traprepress Notice")[0]
		equal(r, "TID", repress.MAD.TID(), s.requests[0].MAD.TID())
		equal(r, "notice", string(repress.MAD.Payload()), string(s.requests[0].Payload()))
		equal(r, "destination", repress.To.LID, 1)
	})
}

func TestServedTableHasItsExactRows(t *testing.T) {
	onSim(t, func(r *rig) {
		s := r.farServer(verbs.Filter{Class: mad.ClassSA, Version: 2, Methods: mad.Methods(mad.MethodGetTable)})
		for i, rows := range []int{0, 1, 100} {
			asked := r.submit("gettable NodeRecord lid:5 key=42")
			s.reply(&query.Request{ID: fmt.Sprint("r", i+1), Data: make([]byte, 112*rows)})
			equal(r, "rows", asked.ends(query.StatusOK).Rows(), rows)
			equal(r, "the key sent back", s.wire()[0].MAD.Key(), 0)
		}
	})
}

func TestReplyMirrorsTheAddress(t *testing.T) {
	onFake(t, func(r *rig, device *fake.Device) {
		s := r.serve(pingFilter)
		from := mad.Address{LID: 9, QP: 77, PKey: 0x8042, SL: 3, PathBits: 1, GRH: mad.GRH{Present: true, GID: mad.MakeGID(1, 2)}}
		request := mad.New(pingFilter.Class, mad.MethodGet, 7, 8)
		request.SetOUI(pingFilter.OUI)
		request.SetTID(0x1122334455667788)
		device.Push(verbs.Completion{Kind: verbs.Received, QP: mad.QP1, MAD: slices.Clone(request), From: from})
		s.reply(&query.Request{ID: "r1"})
		reply := device.Take()[0]
		request.MakeResponse(0)
		equal(r, "address", reply.To, from)
		equal(r, "MAD", string(reply.MAD), string(request))
	})
}

func TestUnansweredRequestsExpire(t *testing.T) {
	onFake(t, func(r *rig, device *fake.Device) {
		s := r.serve(pingFilter)
		arrive := func(count int) {
			request := mad.New(pingFilter.Class, mad.MethodGet, 0, 0)
			request.SetOUI(pingFilter.OUI)
			for i := range count {
				if device.Receive(request, 9); i%100 == 0 || i == count-1 {
					synctest.Wait()
				}
			}
		}
		arrive(2)
		r.sleep(query.RequestLife - time.Second)
		s.reply(&query.Request{ID: "r2"})
		r.sleep(time.Second)
		s.cannotReply("r1", "expired")

		s.full = true // one that is not taken uses no number
		arrive(1)
		s.full = false
		arrive(17_000)
		equal(r, "id", s.requests[2].ID, "r3")
		s.cannotReply("r3", "expired")
		s.reply(&query.Request{ID: "r17002"})
	})
}

func TestStockToolsAreServedOnIbsim(t *testing.T) {
	var session *query.Session
	fabric, port, session := onIbsim(t, &query.Config{OnRequest: func(request *query.Result) bool {
		reply := &query.Request{ID: request.ID, Attr: request.Attr, Data: []byte("madfs"), Done: func(*query.Result) {}}
		if request.Attr == mad.SMInfo {
			reply.Data = nil
			_ = reply.Put(mad.SMInfo.MustField("ActCount"), "4242")
		}
		return session.Reply(reply) == nil
	}})
	must(t, session.Listen(pingFilter))
	must(t, session.Listen(verbs.Filter{Class: mad.ClassSubnDirected, Version: 1, Methods: mad.Methods(mad.MethodGet)}))
	for want, command := range map[string][]string{
		"Pong from madfs":     {"ibping", "-t", "30000", "-c", "1", fmt.Sprint(port.Core().Info().LID)},
		"activity count 4242": {"sminfo", "-t", "30000", "-D", "0,1,3,1,2"},
	} {
		out, err := fabric.CommandAt("host3", command[0], command[1:]...).CombinedOutput()
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%v: %v: %s", command, err, out)
		}
	}
	result := patiently(t, session, "get SMInfo dr:0")
	must(t, result.Err)
	equal(t, "served on its own port", result.Uint("ActCount"), 4242)
}
