package fabric

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"madfs/madstack"
	"madfs/madstack/query"
	"madfs/verbs/mad"
	"madfs/verbs/sim"
	"madfs/verbs/topology"
)

// start sweeps in the background, and returns once the sweep can get no further for now.
func (r *rig) start(ctx context.Context, facts Facts) func() (*Survey, error) {
	var survey *Survey
	ended := make(chan error, 1)
	go func() {
		var err error
		survey, err = r.Sweep(ctx, facts)
		ended <- err
	}()
	synctest.Wait()
	return func() (*Survey, error) {
		err := <-ended
		return survey, err
	}
}

func TestCallersShareASweepThatCollectsEnough(t *testing.T) {
	inBubble(t, sim.BuiltIn(), Config{}, func(t *testing.T, r *rig) {
		r.control("delay all 1ms")
		impatient, giveUp := context.WithCancel(t.Context())
		first, second, third := r.start(impatient, topologyFacts), r.start(t.Context(), Names), r.start(t.Context(), Counters)
		if status := r.Status(); len(status) != 2 || !status[0].Running || status[0].MADs == 0 {
			t.Errorf("status %+v", status)
		}
		giveUp()
		if _, err := first(); !errors.Is(err, context.Canceled) {
			t.Errorf("the caller who left got %v", err)
		}
		if a, b := must(second()), must(third()); a.Number != 1 || b.Number != 2 || len(a.Nodes) != 18 {
			t.Errorf("sweeps %d and %d, with %d nodes", a.Number, b.Number, len(a.Nodes))
		}
		if again := r.whole(Names); again.Number != 3 {
			t.Errorf("a later caller got sweep %d", again.Number)
		}
	})
}

func TestASweepStopsAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		stop         func(r *rig, cancel func())
		got, recalls error
	}{
		"with its last caller": {func(_ *rig, cancel func()) { cancel() }, context.Canceled, ErrAbandoned},
		"on Close":             {func(r *rig, _ func()) { r.Close() }, madstack.ErrClosed, madstack.ErrClosed},
		"with its port":        {func(r *rig, _ func()) { _ = r.core.Close() }, madstack.ErrClosed, madstack.ErrClosed},
	} {
		inBubble(t, sim.BuiltIn(), Config{}, func(t *testing.T, r *rig) {
			r.control("drop lid:3 100")
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			wait, sent := r.start(ctx, Errors), r.core.Stats().Sent
			c.stop(r, cancel)
			_, err := wait()
			time.Sleep(time.Minute)
			status := r.Status()
			if !errors.Is(err, c.got) || len(status) != 1 || !errors.Is(status[0].Err, c.recalls) || status[0].Duration != 0 || r.core.Stats().Sent != sent {
				t.Errorf("%s: %v, status %+v", name, err, status)
			}
		})
	}
}

func TestADeadLocalPortIsAnError(t *testing.T) {
	for _, fault := range []string{"unlink lid:1 1", "unplug sim0"} {
		inBubble(t, sim.BuiltIn(), Config{}, func(t *testing.T, r *rig) {
			start := time.Now()
			if _, err := r.sweepWhile(Names, 8*time.Millisecond, func() { r.control("%s", fault) }); err == nil || time.Since(start) > 4*time.Second {
				t.Errorf("%s in mid-sweep: %v after %v", fault, err, time.Since(start))
			}
			if _, err := r.Sweep(t.Context(), Names); err == nil || r.Status()[0].Err == nil {
				t.Errorf("after %s: no error", fault)
			}
			r.control("clear")
			time.Sleep(time.Second)
			r.whole(Names)
		})
	}
}

func TestASingleQueryIsNotStuckBehindASweep(t *testing.T) {
	inBubble(t, must(topology.FatTree(2, 36, 648)), Config{}, func(t *testing.T, r *rig) {
		r.control("delay all 1ms")
		wait := r.start(t.Context(), Counters|Tables)
		session := must(r.port.Open(nil))
		time.Sleep(300 * time.Millisecond)
		for _, request := range []query.Request{
			{Attr: mad.NodeInfo, Target: query.ToRoute("\x01")},
			{Attr: mad.ClassPortInfo, Class: mad.ClassPerf, Target: query.ToLID(5)},
		} {
			start := time.Now()
			if _, err := session.Do(t.Context(), request); err != nil || time.Since(start) > 3*time.Millisecond || !r.Status()[0].Running {
				t.Errorf("%s: %v after %v", request.Attr, err, time.Since(start))
			}
		}
		expectProblems(t, must(wait()))
	})
}

func TestAMapIsReusedUntilItIsTooOld(t *testing.T) {
	inBubble(t, sim.BuiltIn(), Config{MapAge: time.Minute}, func(t *testing.T, r *rig) {
		first := r.whole(Names)
		r.control("describe lid:5 renamed")
		r.control("counter lid:5 1 PortRcvErrors=7")
		sent := r.core.Stats().Sent
		if r.whole(topologyFacts|BothEnds).Map != first.Map || r.core.Stats().Sent != sent {
			t.Errorf("the map was not reused")
		}

		// With no SMPs, ClassPortInfo is the first that a dead node is asked, and the last.
		r.control("drop lid:9 100")
		survey := r.sweep(Errors)
		expectProblems(t, survey, `timeout "leaf 03" at spine 01[3]`)
		if got := fmt.Sprint(errorsIn(survey)); got != "[host05 mlx5_0[1] PortRcvErrors=7]" || survey.MADs != 17*2+3 {
			t.Errorf("errors %s, for %d MADs", got, survey.MADs)
		}
		r.control("clear")
		if r.whole(Counters).Map != first.Map || r.whole(Tables).Map == first.Map {
			t.Errorf("counters should reuse the map, and tables should not")
		}

		time.Sleep(time.Minute)
		r.whole(Names).port("renamed", 1)
		r.control("describe lid:5 again")
		if len(must(r.Directory(t.Context(), false)).Find(query.ToName("again"))) != 0 ||
			len(must(r.Directory(t.Context(), true)).Find(query.ToName("again"))) != 1 {
			t.Errorf("only a fresh directory should have the new name")
		}
	})
}

func TestAReusedMapKeepsItsProblems(t *testing.T) {
	inBubble(t, sim.BuiltIn(), Config{MapAge: time.Minute}, func(t *testing.T, r *rig) {
		r.control("drop lid:3 100")
		for _, facts := range []Facts{Errors, Names, Counters} {
			expectProblems(t, r.sweep(facts), `timeout "host03 mlx5_0" at leaf 01[3]`)
			r.control("clear")
		}
	})
}

func TestDirectory(t *testing.T) {
	topo := sim.BuiltIn()
	nodeNamed(topo, "host02").Description = "twin"
	nodeNamed(topo, "host03").Description = "twin"
	nodeNamed(topo, "host04").Description = " twin "
	nodeNamed(topo, "host05").Description = " edge "
	host6, leaf := nodeNamed(topo, "host06"), nodeNamed(topo, "leaf02")
	host6.Ports[1].GUID++
	r := newRig(t, topo, Config{NameMap: map[mad.GUID]string{leaf.GUID: "rack 2"}, Guest: true})
	directory := must(r.Directory(t.Context(), false))
	for target, want := range map[query.Target]string{
		query.ToName("twin"):              "2 0,1,2;3 0,1,3;",
		query.ToName(" twin "):            "4 0,1,4,2,1;",
		query.ToName("edge"):              "5 0,1,4,2,2;",
		query.ToName("rack 2"):            "8 0,1,4,2;",
		query.ToName("leaf 02"):           "8 0,1,4,2;",
		query.ToName("host01 mlx5_0"):     "1 0;",
		query.ToName("nobody"):            "",
		query.ToGUID(host6.GUID):          "6 0,1,4,2,3;",
		query.ToGUID(host6.Ports[1].GUID): "6 0,1,4,2,3;",
	} {
		got := ""
		for _, match := range directory.Find(target) {
			got += fmt.Sprintf("%d %s;", match.LID, match.Route)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
}

func BenchmarkSweep(b *testing.B) {
	r := newRig(b, realTopology(b, "selene-compute-hdr.topo"), Config{})
	for name, facts := range map[string]Facts{"topology": topologyFacts, "errors": Errors, "counters": Counters, "routes": Tables} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				b.ReportMetric(float64(r.whole(facts).MADs), "MADs/op")
			}
		})
	}
}
