package sim_test

import (
	"errors"
	"slices"
	"testing"

	"madfs/verbs"
	"madfs/verbs/mad"
	"madfs/verbs/sim"
)

func TestPostSendIsAsStrictAsTheKernel(t *testing.T) {
	c := builtIn(t)
	directed := func(change func(mad.MAD)) mad.MAD {
		m := c.request(mad.MethodGet, mad.NodeInfo, 0, "")
		m.SetRoute("\x01\x02")
		change(m)
		return m
	}
	gmp, peer := c.request(mad.MethodGet, mad.PortCounters, 0, ""), mad.Address{LID: host03, QP: mad.QP1}
	for _, r := range []struct {
		m    mad.MAD
		to   mad.Address
		want string
	}{
		{directed(func(m mad.MAD) { m.InitialPath()[1] = 2 }), mad.Address{}, "leaves by port 2, but this is port 1"},
		{directed(func(m mad.MAD) { m[7] = 64 }), mad.Address{}, "at most 63 hops"},
		{directed(func(m mad.MAD) { m.SetHopPointer(1) }), mad.Address{}, "hop pointer"},
		{directed(func(m mad.MAD) { m.MakeResponse(0) }), mad.Address{}, "hop pointer"},
		{directed(func(m mad.MAD) { m[32] = 0 }), mad.Address{}, "LID-routed part"},
		{directed(func(mad.MAD) {}), peer, "cannot be sent to QP1"},
		{gmp, mad.Address{LID: host03}, "cannot be sent to QP0"},
		{gmp[:40], peer, "shorter than its headers"},
		{append(slices.Clone(gmp), 0), peer, "needs RMPP"},
		{gmp, mad.Address{LID: host03, QP: mad.QP1, PKey: 0x8001}, "P_Key 0x8001 is not in"},
		{gmp, mad.Address{LID: host03, QP: mad.QP1, SL: 16}, "SL 16"},
	} {
		wantError(t, c.post(r.m, r.to), r.want)
	}
	if sends, _ := c.port.Posted(mad.QP1); sends != 0 {
		t.Errorf("refused sends left %d posted", sends)
	}
	c.wantSilence(c.exchange(gmp, mad.Address{LID: host03, QP: 2}))
	c.wantSilence(c.exchange(gmp, mad.Address{LID: host03, QP: mad.QP1, GRH: mad.GRH{Present: true}}))
}

func TestQueuesHaveADepth(t *testing.T) {
	c := builtIn(t)
	send := verbs.Send{MAD: c.request(mad.MethodGet, mad.PortCounters, 0, "PortSelect=1"), To: mad.Address{LID: host03, QP: mad.QP1}}
	posted, err := c.port.PostSend(slices.Repeat([]verbs.Send{send}, verbs.SendDepth+1))
	wantError(t, err, "send queue is full")
	wantError(t, c.port.PostRecv(mad.QP1, 1), "no room")
	if sends, recvs := c.port.Posted(mad.QP1); posted != verbs.SendDepth || sends != posted || recvs != verbs.RecvDepth {
		t.Errorf("posted %d; the queues hold %d and %d", posted, sends, recvs)
	}
	if _, err := c.port.Poll(make([]verbs.Completion, 20)); err != nil {
		t.Fatal(err)
	}
	if sends, recvs := c.port.Posted(mad.QP1); sends != verbs.SendDepth-10 || recvs != verbs.RecvDepth-10 {
		t.Errorf("after 10 round trips the queues hold %d and %d", sends, recvs)
	}
	c.must(c.port.ModifyQP(mad.QP1, verbs.QPReset, 0))
	if sends, recvs := c.port.Posted(mad.QP1); sends != 0 || recvs != 0 || len(c.drain()) != 0 {
		t.Errorf("after Reset the queues hold %d and %d", sends, recvs)
	}
}

func TestAddressesAndTIDsOnArrival(t *testing.T) {
	f := open(t, parse(t, "Hca 1 \"a\"\n[1] \"b\"[1] # lid 4 lmc 2\nHca 1 \"b\"\n[1] \"a\"[1] # lid 8 lmc 1"))
	a, b := f.client(0), f.client(1)
	m := mad.New(0x09, mad.MethodGet, 0, 0)
	m.SetTID(0xdead_0000_0007)
	a.must(a.post(m, mad.Address{LID: 9, QP: mad.QP1, SL: 3, PathBits: 2, GRH: mad.GRH{Present: true, GID: b.port.Info().GID}}))
	got := b.drain()[0]
	want := mad.Address{
		LID: 6, QP: mad.QP1, SL: 3, PathBits: 1, PKey: mad.DefaultPKey, GRH: mad.GRH{Present: true, HasSource: true, GID: a.port.Info().GID},
	}
	tid := got.MAD.TID()
	if got.From != want || uint32(tid) != 7 || tid == m.TID() {
		t.Errorf("got TID %x from %+v", tid, got.From)
	}
	got.MAD.MakeResponse(0)
	b.must(b.post(got.MAD, got.From))
	if back := a.drain()[0]; back.MAD.TID() != tid || back.From.LID != 9 || back.From.PathBits != 2 {
		t.Errorf("got TID %x from %+v", back.MAD.TID(), back.From)
	}
}

func TestListenChecksFilters(t *testing.T) {
	p, get := builtIn(t).port, mad.Methods(mad.MethodGet)
	wantError(t, p.Listen(verbs.Filter{Class: 0x50, Methods: get}), "class 0x50")
	wantError(t, p.Listen(verbs.Filter{Class: 0x09, Version: 0x83, Methods: get}), "version 131")
	wantError(t, p.Listen(verbs.Filter{Class: 0x32, Methods: get}), "needs an OUI")
	for oui := range mad.OUI(8) {
		if err := p.Listen(verbs.Filter{Class: 0x32, OUI: oui + 1, Methods: get}); err != nil {
			t.Fatal(err)
		}
	}
	wantError(t, p.Listen(verbs.Filter{Class: 0x32, OUI: 9, Methods: get}), "8 OUIs")
	if err := p.Listen(verbs.Filter{Class: 0x32, OUI: 1, Methods: get}); !errors.Is(err, verbs.ErrMethodInUse) {
		t.Errorf("got %v", err)
	}
}

func TestUnplugTakesTheDeviceAndItsLink(t *testing.T) {
	f := open(t, sim.BuiltIn())
	a, b := f.client(0), f.client(1)
	b.must(b.post(b.request(mad.MethodGet, mad.NodeInfo, 0, ""), mad.Address{LID: host03}))
	f.do("unplug sim1", "unplug SIM1")
	if !errors.Is(b.port.Info().Unusable, verbs.ErrDeviceGone) || len(f.Ports()) != 2 {
		t.Errorf("sim1 is %+v", b.port.Info())
	}
	a.want(a.get(mad.PortInfo, leaf01, 2), "PortState=Down")
	f.do("plug sim1")
	if err := b.post(b.request(mad.MethodGet, mad.NodeInfo, 0, ""), mad.Address{}); !errors.Is(err, verbs.ErrDeviceGone) {
		t.Errorf("before the restart is polled: %v", err)
	}
	var out [9]verbs.Completion
	if count, _ := b.port.Poll(out[:]); count != 2 || out[0].Kind != verbs.Stopped || out[1].Kind != verbs.Restarted {
		t.Errorf("got %+v", out[:count])
	}
	b.start()
	b.want(b.get(mad.NodeInfo, host01, 0), "")
}

// FuzzPostSend checks that no MAD at all upsets the fabric, or draws more than one response.
func FuzzPostSend(f *testing.F) {
	for _, a := range mad.Attributes() {
		for _, method := range a.Methods.List() {
			m := mad.New(a.Class, method, a.ID, 1)
			f.Add([]byte(m), uint8(spine01))
			for i := mad.HeaderSize + 24; i < len(m); i++ {
				m[i] = 0xff
			}
			f.Add([]byte(m), uint8(spine01))
		}
	}
	f.Fuzz(func(t *testing.T, m []byte, lid uint8) {
		c := builtIn(t)
		if mad.MAD(m).Whole() && c.post(m, mad.Address{LID: mad.LID(lid), QP: mad.MAD(m).Class().QP()}) == nil {
			got := slices.DeleteFunc(c.drain(), func(c verbs.Completion) bool { return !c.MAD.IsResponse() })
			if len(got) > 1 {
				t.Errorf("%d responses", len(got))
			}
		}
	})
}
