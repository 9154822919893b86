package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// propagationTime is how soon a change must hold on every node.
const propagationTime = 2 * time.Second

// startNamedNode starts a node on a PostgreSQL database. Its name is the User-Agent of its
// attempts, so a test can tell which node made one.
func startNamedNode(t *testing.T, url, name string, options ...string) *testrig.Caddy {
	t.Helper()
	return testrig.Start(t, namedConfig(url, name, options))
}

func namedConfig(url, name string, options []string) string {
	return harness.Config(harness.Postgres(url), append([]string{"user_agent " + name}, options...)...)
}

// startCluster starts the nodes node0, node1 and node2 on a new PostgreSQL database.
func startCluster(t *testing.T, options ...string) []*testrig.Caddy {
	t.Helper()
	return startClusterOf(t, testrig.New, options...)
}

// startClusterOf is startCluster with nodes that newNode makes.
func startClusterOf(t *testing.T, newNode func(testrig.T) *testrig.Caddy, options ...string) (nodes []*testrig.Caddy) {
	t.Helper()
	url := testrig.PostgresURL(t)
	for i := range 3 {
		nodes = append(nodes, newNode(t))
		nodes[i].Start(namedConfig(url, fmt.Sprint("node", i), options))
	}
	return nodes
}

func TestClusterDeliversEachEventExactlyOnceAndSharesTheWork(t *testing.T) {
	wantEachEventOnce(t, testrig.NewPlain, 10_000)
}

// This is the test above at a size that the race detector can watch in a few seconds.
func TestSmallClusterRunDeliversEachEventExactlyOnce(t *testing.T) {
	wantEachEventOnce(t, testrig.New, 2_000)
}

func wantEachEventOnce(t *testing.T, newNode func(testrig.T) *testrig.Caddy, events int) {
	t.Parallel()
	const apps = 20
	r := testrig.NewReceiver(t)
	var endpoints []string
	for i := range apps {
		endpoints = append(endpoints, harness.Endpoint(fmt.Sprintf("app%d/main", i), r.URL))
	}
	nodes := startClusterOf(t, newNode, endpoints...)
	harness.InParallel(t, events, http.StatusAccepted, func(i int) (testrig.Response, error) {
		return harness.TrySend(nodes[i%len(nodes)], fmt.Sprint("app", i%apps), fmt.Sprint(i))
	})
	r.Wait(events)
	for i := range apps {
		harness.Await(t, nodes[0], fmt.Sprintf("app%d/main", i), harness.Stats{Delivered: events / apps})
	}

	harness.WantCount(t, r, events)
	if distinct := len(harness.ByBody(r.Requests())); distinct != events {
		t.Errorf("%d of %d events arrived", distinct, events)
	}
	shares := map[string]int{}
	for _, request := range r.Requests() {
		shares[request.Header.Get("User-Agent")]++
	}
	if t.Logf("the nodes' shares: %v", shares); len(shares) < 2 {
		t.Error("one node did all the work")
	}
}

func TestClusterStartingAtOnceMigratesOnce(t *testing.T) {
	t.Parallel()
	url, r := testrig.PostgresURL(t), testrig.NewReceiver(t)
	testrig.Binary(t)
	nodes := []*testrig.Caddy{testrig.New(t), testrig.New(t), testrig.New(t)}
	errs := make([]error, len(nodes))
	var wg sync.WaitGroup
	for i, c := range nodes {
		wg.Go(func() { errs[i] = c.TryStart(harness.Config(harness.Postgres(url), "endpoint acme/main "+r.URL)) })
	}
	if wg.Wait(); errors.Join(errs...) != nil {
		t.Fatal(errors.Join(errs...))
	}
	for _, c := range nodes {
		harness.Send(c, "acme", 1)
	}
	harness.Await(t, nodes[0], "acme/main", harness.Stats{Delivered: len(nodes)})

	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(context.Background())
	var applied, versions, endpoints int
	err = conn.QueryRow(t.Context(), `SELECT count(*), count(DISTINCT version_id), (SELECT count(*) FROM endpoints) FROM webhooks_schema`).
		Scan(&applied, &versions, &endpoints)
	if err != nil || applied != versions || endpoints != 1 {
		t.Errorf("%d versions were applied %d times, and one endpoint is stored %d times (%v)", versions, applied, endpoints, err)
	}
}

func TestClusterSharesEndpointConcurrency(t *testing.T) {
	t.Parallel()
	var gauge harness.Gauge
	release := make(chan struct{})
	r, other := testrig.NewReceiver(t, gauge.Around(testrig.Hold(release, http.StatusOK))), testrig.NewReceiver(t)
	nodes := startCluster(t, "endpoint_concurrency 3", harness.Endpoint("acme/main", r.URL), harness.Endpoint("acme/other", other.URL))
	for _, c := range nodes {
		harness.Send(c, "acme", 10)
	}
	gauge.Await(t, 3)
	harness.Await(t, nodes[0], "acme/other", harness.Stats{Delivered: 30})
	close(release)
	harness.Await(t, nodes[0], "acme/main", harness.Stats{Delivered: 30})
	if gauge.Highest() != 3 {
		t.Errorf("%d attempts were in flight at once", gauge.Highest())
	}
}

func TestClusterSharesThrottleRate(t *testing.T) {
	t.Parallel()
	const rate, events = 10, 30
	r := testrig.NewReceiver(t)
	nodes := startCluster(t, "allow_http", "allow_destinations 127.0.0.1/32")
	harness.CreateEndpoint(nodes[0], fmt.Sprintf(`{"uid":"main","url":%q,"throttleRate":%d}`, r.URL, rate))
	start := time.Now()
	for i := range events {
		harness.Send(nodes[i%len(nodes)], "acme", 1)
	}
	if took := r.Wait(events)[events-1].At.Sub(start); took < (events-2)*time.Second/rate {
		t.Errorf("%d events at %d a second took only %s", events, rate, took)
	}
}

func TestClusterChangesReachTheNodeThatIsSending(t *testing.T) {
	t.Parallel()
	url, r := testrig.PostgresURL(t), testrig.NewReceiver(t)
	options := []string{"allow_http", "allow_destinations 127.0.0.1/32"}
	sending := startNamedNode(t, url, "sending", options...)
	// The throttle makes one backlog last for the whole test.
	harness.CreateEndpoint(sending, fmt.Sprintf(`{"uid":"main","url":%q,"secret":%q,"throttleRate":5}`, r.URL, testrig.Secret))
	harness.Send(sending, "acme", 500)
	r.Wait(1)
	other := startNamedNode(t, url, "other", options...)

	other.API(http.MethodPost, harness.Path("acme/main")+"/secret/rotate",
		fmt.Sprintf(`{"key":%q,"gracePeriodSeconds":0}`, testrig.OtherSecret)).Want(http.StatusOK)
	time.Sleep(propagationTime)
	n := r.Count()
	if got := r.Wait(n + 1)[n]; !harness.Verifies(t, testrig.OtherSecret, got) || harness.Verifies(t, testrig.Secret, got) {
		t.Errorf("after the rotation, %s still signs with the old secret", got.Header.Get("User-Agent"))
	}

	other.API(http.MethodPatch, harness.Path("acme/main"), `{"disabled":true}`).Want(http.StatusOK)
	time.Sleep(propagationTime)
	n = r.Count()
	harness.Send(sending, "acme", 1)
	harness.Await(t, sending, "acme/main", harness.Stats{Delivered: n, Held: 501 - n})
	harness.WantCount(t, r, n)
}

func TestClusterGoneHoldsOnEveryNode(t *testing.T) {
	t.Parallel()
	r := testrig.NewReceiver(t)
	nodes := startCluster(t, harness.Endpoint("acme/main", r.URL))
	for _, c := range nodes {
		harness.Send(c, "acme", 1)
	}
	harness.Await(t, nodes[0], "acme/main", harness.Stats{Delivered: 3})
	r.Answer(testrig.Status(http.StatusGone))
	harness.Send(nodes[0], "acme", 1)
	harness.Await(t, nodes[0], "acme/main", harness.Stats{Delivered: 3, Held: 1})
	for _, c := range nodes {
		harness.Send(c, "acme", 1)
	}
	harness.Await(t, nodes[0], "acme/main", harness.Stats{Delivered: 3, Held: 4})
	harness.WantCount(t, r, 4)
}

func TestClusterRevokedTokenAndForgottenIdHoldOnEveryNode(t *testing.T) {
	t.Parallel()
	app := testrig.NewReceiver(t)
	config := harness.Config(harness.Postgres(testrig.PostgresURL(t)), "portal_url http://127.0.0.1/portal", harness.Endpoint("acme/main", app.URL)) + harness.QueueSite(app.URL)
	a, b := testrig.Start(t, config), testrig.Start(t, config)

	var access struct{ Token string }
	a.API(http.MethodPost, "/auth/app-portal-access/acme", `{}`).Want(http.StatusOK).Decode(&access)
	asCustomer := func(c *testrig.Caddy, method, path string) testrig.Response {
		return testrig.Do(t, method, c.URL+"/api/v1"+path, "", "Authorization", "Bearer "+access.Token)
	}
	asCustomer(b, http.MethodGet, harness.Path("acme/main")).Want(http.StatusOK)
	harness.Queue(t, b, "id1").Want(http.StatusAccepted)
	harness.Queue(t, b, "id1").Want(http.StatusOK)

	asCustomer(a, http.MethodPost, "/auth/logout").Want(http.StatusNoContent)
	if res := a.Run("", "webhooks", "forget", "shop", "id1"); res.Code != 0 {
		t.Fatalf("forget: %+v", res)
	}
	time.Sleep(propagationTime)
	asCustomer(b, http.MethodGet, harness.Path("acme/main")).Want(http.StatusUnauthorized)
	harness.Queue(t, b, "id1").Want(http.StatusAccepted)
	app.Wait(2)
}
