package faults

import (
	"net/http"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// longerThanALease is longer than a node's leases last without renewal.
const longerThanALease = 17 * time.Second

// startBusyAndIdleNodes starts a cluster of two nodes. The busy one has an attempt in flight,
// which the handler first will answer. The receiver answers each later attempt with 200.
func startBusyAndIdleNodes(t *testing.T, first http.HandlerFunc) (busy, idle *testrig.Caddy, r *testrig.Receiver) {
	url := testrig.PostgresURL(t)
	r = testrig.NewReceiver(t, first, testrig.Status(http.StatusOK))
	options := []string{"retry_schedule 1h", harness.Endpoint("acme/main", r.URL)}
	busy = startNamedNode(t, url, "busy", options...)
	harness.Send(busy, "acme", 1)
	r.Wait(1)
	return busy, startNamedNode(t, url, "idle", options...), r
}

func TestClusterTakesOverFromADeadNodeWithin30Seconds(t *testing.T) {
	t.Parallel()
	busy, idle, r := startBusyAndIdleNodes(t, testrig.Hold(nil, 0))
	busy.Kill()
	died := time.Now()
	got := r.Wait(2)
	if took := got[1].At.Sub(died); took > 30*time.Second || got[1].ID() != got[0].ID() {
		t.Errorf("%s was taken over after %s, as %s", got[0].ID(), took, got[1].ID())
	}
	harness.Await(t, idle, "acme/main", harness.Stats{Delivered: 1})
}

func TestClusterLeavesALiveNodeItsSlowAttempt(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	_, idle, r := startBusyAndIdleNodes(t, testrig.Hold(release, http.StatusOK))
	time.Sleep(longerThanALease)
	harness.Send(idle, "acme", 1) // this makes the idle node try to take the endpoint's lease
	harness.Await(t, idle, "acme/main", harness.Stats{Delivered: 1, Pending: 1})
	close(release)
	harness.Await(t, idle, "acme/main", harness.Stats{Delivered: 2})
	harness.WantCount(t, r, 2)
}

func TestClusterWokenNodeOverwritesNoNewerOutcome(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	busy, idle, r := startBusyAndIdleNodes(t, testrig.Hold(release, http.StatusGone))
	busy.Freeze()
	close(release)
	harness.Await(t, idle, "acme/main", harness.Stats{Delivered: 1})

	// The thawed node now reads the 410 to its old attempt, which must not disable the endpoint.
	// The other node stops, so the thawed one has to make the next delivery.
	busy.Thaw()
	idle.Stop()
	testrig.Eventually(t, "the woken node to serve", func() bool { return busy.API(http.MethodGet, "/health", "").Status == http.StatusNoContent })
	harness.Send(busy, "acme", 1)
	harness.Await(t, busy, "acme/main", harness.Stats{Delivered: 2})
	harness.WantDisabled(t, busy, "acme/main", "")
	harness.WantCount(t, r, 3)
}

func TestClusterLosesNothingThroughAKillAFreezeAndADatabaseCrash(t *testing.T) {
	t.Parallel()
	server := testrig.StartPostgres(t)
	traffic := newTraffic(t)
	traffic.pause = 20 * time.Millisecond
	config := traffic.config(harness.Postgres(server.Database(t)))
	var nodes []*testrig.Caddy
	for i := range 3 {
		// The first starts alone, so it is the one that holds leases when it freezes.
		nodes = append(nodes, testrig.Start(t, config))
		traffic.start(nodes[i], 2)
		traffic.progress(20)
	}

	nodes[0].Freeze()
	frozen := time.Now()
	traffic.progress(20)
	nodes[1].Kill()
	traffic.progress(20)
	nodes[1].Restart()
	time.Sleep(time.Until(frozen.Add(longerThanALease)))
	traffic.progress(20)
	nodes[0].Thaw()
	traffic.progress(50)
	server.Crash()
	server.Start()
	traffic.progress(50)
	traffic.finish(nodes[2])
}

func TestClusterAnswers503WhileTheDatabaseIsAwayAndJoinsWhenItReturns(t *testing.T) {
	t.Parallel()
	server := testrig.StartPostgres(t)
	traffic := newTraffic(t)
	config := traffic.config(harness.Postgres(server.Database(t)))
	early := testrig.Start(t, config)
	server.Stop()
	late := testrig.Start(t, config)
	late.Reload(config)

	for _, c := range []*testrig.Caddy{early, late} {
		c.Send("acme", "test.event", `{}`).Want(http.StatusServiceUnavailable)
		c.API(http.MethodGet, "/health", "").Want(http.StatusServiceUnavailable)
		c.API(http.MethodGet, "/app", "").Want(http.StatusServiceUnavailable)
		harness.Queue(t, c, "refused").Want(http.StatusServiceUnavailable)
		if res, err := tryProxied(c, "refused"); res.Status != http.StatusServiceUnavailable {
			t.Errorf("a webhook got %d %v", res.Status, err)
		}
		testrig.Do(t, http.MethodGet, c.URL2+"/ping", "").Want(http.StatusOK)
	}
	harness.WantCount(t, traffic.app, 0)

	server.Start()
	traffic.start(early, 1)
	traffic.progress(5)
	traffic.start(late, 1)
	traffic.progress(5)
	traffic.finish(late)
}
