package faults

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// repeatHeader marks a copy that was sent after its sender had seen a 2xx.
const repeatHeader = "X-Already-Acknowledged"

// mixedTraffic is a load of three kinds of sender, and the receivers of what they send:
//
//   - publishers, whose events go to the endpoints steady and flaky
//   - providers whose webhooks are verified and proxied to app
//   - providers whose webhooks are verified and queued for queueApp and auditApp
//
// Like real senders, they retry each event until it is acknowledged.
type mixedTraffic struct {
	t                                      *testing.T
	steady, flaky, app, queueApp, auditApp *testrig.Receiver
	// pause is how long each sender rests between events.
	pause time.Duration

	senders sync.WaitGroup
	// With stopping, senders begin no new event. With quitting, they also give up retrying.
	stopping, quitting atomic.Bool
	serial             atomic.Int64

	mu                          sync.Mutex
	published, verified, queued []string // what was acknowledged
	// lastAcknowledged has the time at which each of those three lists last grew.
	lastAcknowledged map[*[]string]time.Time
}

func newTraffic(t *testing.T) *mixedTraffic {
	tr := &mixedTraffic{t: t, steady: testrig.NewReceiver(t), app: testrig.NewReceiver(t), queueApp: testrig.NewReceiver(t)}
	tr.lastAcknowledged = map[*[]string]time.Time{}
	// flaky and auditApp fail the first attempt of one webhook in ten.
	for _, r := range []**testrig.Receiver{&tr.flaky, &tr.auditApp} {
		var failed sync.Map
		*r = testrig.NewReceiver(t, func(w http.ResponseWriter, r *http.Request) {
			if id := r.Header.Get("webhook-id"); crc32.ChecksumIEEE([]byte(id))%10 == 0 {
				if _, before := failed.LoadOrStore(id, true); !before {
					w.WriteHeader(http.StatusInternalServerError)
				}
			}
		})
	}
	return tr
}

func (tr *mixedTraffic) config(store string) string {
	return harness.Config(store, "retry_schedule"+strings.Repeat(" 50ms", 20), harness.Endpoint("acme/steady", tr.steady.URL), harness.Endpoint("acme/flaky", tr.flaky.URL)) +
		fmt.Sprintf(`$SITE2 {
			webhook_verify /hooks shop {
				secret %[1]s
			}
			webhook_verify /direct bank {
				secret %[1]s
			}
			webhook_queue /hooks %s {
				retry_schedule 50ms
				to audit %s
			}
			reverse_proxy /direct %s
			respond /ping pong
		}`, testrig.Secret, tr.queueApp.URL, tr.auditApp.URL, tr.app.Addr)
}

// tryProxied posts a signed webhook to the path that mixedTraffic.config proxies.
func tryProxied(c *testrig.Caddy, id string, header ...string) (testrig.Response, error) {
	return testrig.Try(http.MethodPost, c.URL2+"/direct", id, append(testrig.Signed(testrig.Secret, id, time.Now(), id), header...)...)
}

// start gives a node n senders of each kind.
func (tr *mixedTraffic) start(c *testrig.Caddy, n int) {
	tr.t.Cleanup(func() {
		tr.stopping.Store(true)
		tr.quitting.Store(true)
		tr.senders.Wait()
	})
	for range n {
		tr.keepSending(&tr.published, func(id string) (testrig.Response, error) {
			return harness.TrySend(c, "acme", id, "Idempotency-Key", id)
		})
		tr.keepSending(&tr.verified, func(id string) (testrig.Response, error) { return tryProxied(c, id) })
		tr.keepSending(&tr.queued, func(id string) (testrig.Response, error) { return harness.TryQueue(c, id, id) })
	}
}

// keepSending sends events whose id, a number, is also their body.
func (tr *mixedTraffic) keepSending(acknowledged *[]string, send func(id string) (testrig.Response, error)) {
	tr.senders.Go(func() {
		for !tr.stopping.Load() {
			id := fmt.Sprint(tr.serial.Add(1))
			for deadline := time.Now().Add(2 * testrig.Patience); ; time.Sleep(10*time.Millisecond + tr.pause) {
				res, err := send(id)
				if err == nil && res.Status/100 == 2 {
					break
				}
				if tr.quitting.Load() {
					return
				}
				if err == nil && res.Status != http.StatusServiceUnavailable || time.Now().After(deadline) {
					tr.t.Errorf("event %s: status %d: %s %v", id, res.Status, res.Body, err)
					return
				}
			}
			tr.mu.Lock()
			*acknowledged = append(*acknowledged, id)
			tr.lastAcknowledged[acknowledged] = time.Now()
			tr.mu.Unlock()
			time.Sleep(tr.pause)
			tr.restWhileAKindIsStalled()
		}
	})
}

// restWhileAKindIsStalled waits, for half a second at most, while one kind of sender is getting
// no acknowledgements. After a kill on PostgreSQL, proxied webhooks wait out the dead process's
// claims for 10 s. At full speed, the other senders would meanwhile only pile up a backlog.
// They are back at full speed within 10 ms of the stall's end.
func (tr *mixedTraffic) restWhileAKindIsStalled() {
	for range 50 {
		stalled := false
		tr.mu.Lock()
		for _, at := range tr.lastAcknowledged {
			stalled = stalled || time.Since(at) > time.Second
		}
		tr.mu.Unlock()
		if !stalled {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// progress waits until n more events of each kind have been acknowledged.
func (tr *mixedTraffic) progress(n int) {
	tr.t.Helper()
	counts := func() [3]int {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		return [3]int{len(tr.published), len(tr.verified), len(tr.queued)}
	}
	from := counts()
	testrig.Eventually(tr.t, "senders of each kind to be served", func() bool {
		now := counts()
		return min(now[0]-from[0], now[1]-from[1], now[2]-from[2]) >= n
	})
}

// finish stops the senders. It checks that each acknowledged event arrived, under one id, and
// that an acknowledged webhook does not reach the app again when it is sent again.
func (tr *mixedTraffic) finish(c *testrig.Caddy) {
	t := tr.t
	t.Helper()
	tr.stopping.Store(true)
	tr.senders.Wait()
	t.Logf("acknowledged: %d published, %d verified, %d queued", len(tr.published), len(tr.verified), len(tr.queued))
	tr.checkArrived(c, harness.StatsOf, "acme/steady", tr.steady, tr.published)
	tr.checkArrived(c, harness.StatsOf, "acme/flaky", tr.flaky, tr.published)
	tr.checkArrived(c, harness.QueueStatsOf, "shop/default", tr.queueApp, tr.queued)
	tr.checkArrived(c, harness.QueueStatsOf, "shop/audit", tr.auditApp, tr.queued)

	harness.InParallel(t, len(tr.verified), http.StatusOK, func(i int) (testrig.Response, error) {
		return tryProxied(c, tr.verified[i], repeatHeader, "true")
	})
	handled := harness.ByBody(tr.app.Requests())
	for _, id := range tr.verified {
		if len(handled[id]) == 0 {
			t.Fatalf("inbound %s was acknowledged, and never reached the app", id)
		}
		for _, r := range handled[id] {
			if r.Header.Get(repeatHeader) != "" {
				t.Fatalf("inbound %s reached the app again after its sender had seen a 2xx", id)
			}
		}
	}
}

func (tr *mixedTraffic) checkArrived(c *testrig.Caddy, statsOf func(*testrig.Caddy, string) harness.Stats, name string, r *testrig.Receiver, acknowledged []string) {
	t := tr.t
	t.Helper()
	testrig.Eventually(t, name+" to have nothing pending", func() bool { return statsOf(c, name).Pending == 0 })
	arrived := harness.ByBody(r.Requests())
	for _, id := range acknowledged {
		if len(arrived[id]) == 0 {
			t.Fatalf("%s was acknowledged, and never reached %s", id, name)
		}
		for _, repeat := range arrived[id] {
			if repeat.ID() != arrived[id][0].ID() {
				t.Fatalf("%s reached %s as both %s and %s", id, name, arrived[id][0].ID(), repeat.ID())
			}
		}
	}
	if got := statsOf(c, name); got != (harness.Stats{Delivered: len(acknowledged)}) {
		t.Fatalf("%s has %+v for %d events", name, got, len(acknowledged))
	}
}
