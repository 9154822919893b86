package dispatch

import (
	"fmt"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

func TestConnectionsAreEarnedAndLost(t *testing.T) {
	for name, overloaded := range map[string]reply{"timeout": hangs, "429": {429, time.Second}, "503": {503, time.Second}} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.run(t, firstDay, func() {
				s := n.addSite("acme", reply{200, time.Second})
				n.publish("acme", "a", 1000)
				for _, phase := range []struct {
					reply reply
					want  int
				}{{s.reply, 32}, {overloaded, 1}, {s.reply, 32}} {
					n.answer(s, phase.reply)
					time.Sleep(12500 * time.Millisecond)
					if got := n.seen(s); got.inFlight != phase.want || got.most > 32 {
						t.Errorf("answering %v it has %d connections, want %d; the most was %d", phase.reply, got.inFlight, phase.want, got.most)
					}
				}
			})
		})
	}
}

func TestAQuickEndpointNeverWaitsForSlowOnes(t *testing.T) {
	for name, c := range map[string]struct {
		others reply
		apps   int
	}{
		"hanging, in its application": {hangs, 1}, "hanging, in many": {hangs, 20},
		"slow, in its application": {reply{200, 4 * time.Second}, 1}, "slow, in many": {reply{200, 4 * time.Second}, 20},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.settings.MaxConcurrency = 64
			n.run(t, firstDay, func() {
				quick := n.addSite("app0", ok, "quick")
				n.publish("app0", "quick", 1)
				time.Sleep(time.Second)
				var others []*site
				for i := range 80 {
					others = append(others, n.addSite(fmt.Sprint("app", i%c.apps), c.others, "other"))
				}
				for i := range c.apps {
					n.publish(fmt.Sprint("app", i), "other", 20)
				}
				for sent := 2; sent < 200; sent++ {
					if n.publish("app0", "quick", 1); len(n.seen(quick).requests) != sent {
						t.Fatalf("message %d had to wait", sent)
					}
					time.Sleep(333 * time.Millisecond)
				}
				for _, s := range others {
					if len(n.seen(s).requests) == 0 {
						t.Fatal("a slow endpoint never had a turn")
					}
				}
				limit := n.settings.MaxConcurrency / max(4/c.apps, 1)
				n.locked(func() {
					if n.most > limit || n.inFlight > limit/2 {
						t.Errorf("%d attempts were in flight, and %d slow ones are; the limit is %d", n.most, n.inFlight, limit)
					}
				})
			})
		})
	}
}

func TestApplicationsTakeTurnsWhateverTheirEndpoints(t *testing.T) {
	n := newNode(t)
	n.settings.MaxConcurrency = 4
	n.run(t, firstDay, func() {
		sites := map[string][]*site{}
		for i, endpoints := range []int{1, 1, 1, 1, 1, 20, 20, 20} {
			app := fmt.Sprint("app", i)
			for range endpoints {
				sites[app] = append(sites[app], n.addSite(app, reply{200, 100 * time.Millisecond}))
			}
		}
		time.Sleep(time.Second) // a new endpoint is scheduled once, which must not count in what follows
		for app, all := range sites {
			n.publish(app, "a", 200/len(all))
		}
		time.Sleep(20 * time.Second)
		for app, all := range sites {
			total := 0
			for _, s := range all {
				total += len(n.seen(s).requests)
			}
			// 4 attempts at once, of 100 ms each, make 800 in 20 s, which 8 applications share.
			if total < 85 || total > 115 {
				t.Errorf("%s, with %d endpoints, made %d attempts, want about 100", app, len(all), total)
			}
		}
	})
}

func TestThrottleSpacesAttemptsEvenly(t *testing.T) {
	n := newNode(t)
	n.run(t, firstDay, func() {
		s := n.addSite("acme", ok)
		n.update(s, func(e *outbound.Endpoint) { e.ThrottleRate = 20 })
		time.Sleep(time.Second)
		n.publish("acme", "a", 100)
		time.Sleep(5 * time.Second)
		n.want(s, 100, outbound.Counts{Delivered: 100})
		got := n.seen(s).requests
		for i := range got[1:] {
			if gap := got[i+1].at.Sub(got[i].at); gap != 50*time.Millisecond {
				t.Fatalf("attempt %d came after %s", i+2, gap)
			}
		}
	})
}

func TestEndpointsThatFailAtOnceShareOnePace(t *testing.T) {
	n := newNode(t)
	n.run(t, firstDay, func() {
		var sites []*site
		for i := range 5 {
			sites = append(sites, n.addSite(fmt.Sprint("app", i), reply{500, 100 * time.Microsecond}))
			n.publish(fmt.Sprint("app", i), "a", 500)
		}
		time.Sleep(time.Second)
		total := 0
		for _, s := range sites {
			total += len(n.seen(s).requests)
		}
		if total < 800 || total > 1200 {
			t.Errorf("%d attempts in a second, want about 1000", total)
		}
	})
}

func TestABacklogLargerThanMemoryKeepsIsSentWhole(t *testing.T) {
	const backlog = 2048
	n := newNode(t)
	n.run(t, firstDay, func() {
		s := n.addSite("acme", hangs)
		n.publish("acme", "a", backlog)
		n.seen(s)
		n.answer(s, ok)
		time.Sleep(time.Minute)
		n.want(s, backlog+firstLimit, outbound.Counts{Delivered: backlog})
	})
}

func TestAfterARestartFailingEndpointsStayOutOfTheWay(t *testing.T) {
	n := newNode(t)
	n.settings.MaxConcurrency = 64
	n.run(t, firstDay, func() {
		for i := range 100 {
			n.addSite(fmt.Sprint("app", i), fails)
			n.publish(fmt.Sprint("app", i), "a", 5)
		}
		time.Sleep(time.Minute)
	})
	for _, s := range n.sites {
		s.reply, s.most = hangs, 0
	}
	n.most = 0
	n.run(t, firstDay.Add(day), func() {
		time.Sleep(time.Minute)
		n.locked(func() {
			for _, s := range n.sites {
				if s.most != 1 || n.most != 64/4 {
					t.Errorf("one had %d connections, and all had %d", s.most, n.most)
				}
			}
		})
	})
}
