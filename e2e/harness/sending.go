package harness

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

const (
	// Key is the encryption_key of the tests.
	Key = "an-encryption-key-for-the-tests-0001"
	// SQLite is the option of the global webhooks block for a store in the node's folder.
	SQLite = "store sqlite $DIR/webhooks.db"
)

// Postgres returns the options of the global webhooks block for a store on PostgreSQL.
func Postgres(url string) string { return "store postgres " + url + "\nencryption_key " + Key }

// OnEachStore runs a test on SQLite and on a new PostgreSQL database, in parallel with
// other tests. The argument store is for Global or Config.
func OnEachStore(t *testing.T, test func(t *testing.T, store string)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		test(t, SQLite)
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		test(t, Postgres(testrig.PostgresURL(t)))
	})
}

// Global is the global options block of a Caddyfile, with store in its webhooks block.
func Global(store string) string { return "{\nwebhooks {\n" + store + "\n}\n}\n" }

// Config is a Caddyfile with a webhook_dispatch at $SITE, whose lines are the options.
// Unless they set a timeout, it is 5 minutes, so that a busy machine causes no retry.
func Config(store string, options ...string) string {
	if !slices.ContainsFunc(options, func(o string) bool { return strings.HasPrefix(o, "timeout ") }) {
		options = append(options, "timeout 5m")
	}
	return Global(store) + "$SITE {\nwebhook_dispatch {\ntoken $TOKEN\n" + strings.Join(options, "\n") + "\n}\n}\n"
}

// Endpoint is an option for Config that declares the endpoint <app>/<uid>, with testrig.Secret.
func Endpoint(name, url string, options ...string) string {
	return fmt.Sprintf("endpoint %s %s {\nsecret %s\n%s\n}", name, url, testrig.Secret, strings.Join(options, "\n"))
}

// Path is the API's path of the endpoint <app>/<uid>.
func Path(name string) string { return "/app/" + strings.Replace(name, "/", "/endpoint/", 1) }

// Send publishes n events, one after another.
func Send(c *testrig.Caddy, app string, n int) {
	for i := range n {
		c.Send(app, "test.event", fmt.Sprintf(`{"n":%d}`, i)).Want(http.StatusAccepted)
	}
}

// Stats counts an endpoint's deliveries. Pending includes those being sent.
type Stats struct{ Delivered, Pending, Abandoned, Held int }

// StatsOf counts the deliveries of the endpoint <app>/<uid>.
func StatsOf(c *testrig.Caddy, name string) Stats {
	var s struct{ Success, Pending, Sending, Fail, Canceled int }
	c.API(http.MethodGet, Path(name)+"/stats", "").Want(http.StatusOK).Decode(&s)
	return Stats{s.Success, s.Pending + s.Sending, s.Fail, s.Canceled}
}

// Await waits until the endpoint <app>/<uid> has the wanted counts. If none is pending,
// the endpoint will get no more requests, so a test can then count those that it got.
func Await(t *testing.T, c *testrig.Caddy, name string, want Stats) {
	t.Helper()
	var got Stats
	defer func() {
		if got != want {
			t.Logf("%s has %+v", name, got)
		}
	}()
	testrig.Eventually(t, fmt.Sprintf("%s to have %+v", name, want), func() bool {
		got = StatsOf(c, name)
		return got == want
	})
}

// An Attempt is one request to an endpoint, as the API returns it.
type Attempt struct {
	Response           string
	ResponseStatusCode int
	ResponseDurationMs int
	WebhookID          string
}

// Attempts waits until n attempts are recorded, and returns all, newest first.
func Attempts(t *testing.T, c *testrig.Caddy, name string, n int) []Attempt {
	t.Helper()
	var list struct{ Data []Attempt }
	path := "/app/" + strings.Replace(name, "/", "/attempt/endpoint/", 1) + "?limit=250"
	testrig.Eventually(t, fmt.Sprintf("%d attempts of %s to be recorded", n, name), func() bool {
		c.API(http.MethodGet, path, "").Want(http.StatusOK).Decode(&list)
		return len(list.Data) >= n
	})
	return list.Data
}

// WantDisabled checks that an endpoint is disabled for this reason, or with "", that it is enabled.
func WantDisabled(t *testing.T, c *testrig.Caddy, name, reason string) {
	t.Helper()
	var e struct {
		Disabled       bool
		DisabledReason string
	}
	c.API(http.MethodGet, Path(name), "").Want(http.StatusOK).Decode(&e)
	if e.Disabled != (reason != "") || e.DisabledReason != reason {
		t.Fatalf("%s is %+v, want the reason %q", name, e, reason)
	}
}

// Enable enables the endpoint <app>/<uid>.
func Enable(c *testrig.Caddy, name string) {
	c.API(http.MethodPatch, Path(name), `{"disabled":false}`).Want(http.StatusOK)
}

// Recover has all of an endpoint's held and abandoned deliveries sent again.
func Recover(c *testrig.Caddy, name string) {
	c.API(http.MethodPost, Path(name)+"/recover", `{"since":"2026-01-01T00:00:00Z"}`).Want(http.StatusAccepted)
}

// WantCount ends the test unless r has got exactly this many requests so far.
func WantCount(t *testing.T, r *testrig.Receiver, want int) {
	t.Helper()
	if got := r.Count(); got != want {
		t.Fatalf("%s got %d requests, want %d", r.URL, got, want)
	}
}

// A Gauge measures how many requests its handlers are serving at once.
type Gauge struct {
	mu        sync.Mutex
	now, peak int
}

// Around returns a handler that counts each request while h serves it.
func (g *Gauge) Around(h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		g.add(1)
		defer g.add(-1)
		h(w, r)
	}
}

func (g *Gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.peak = max(g.peak, g.now)
}

// Highest is the most requests that have been served at once.
func (g *Gauge) Highest() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.peak
}

// Await waits until n requests have been served at once.
func (g *Gauge) Await(t *testing.T, n int) {
	t.Helper()
	testrig.Eventually(t, fmt.Sprint(n, " requests at once"), func() bool { return g.Highest() >= n })
}

// InParallel posts n requests over several connections. Each must get the status want.
func InParallel(t *testing.T, n, want int, post func(i int) (testrig.Response, error)) {
	t.Helper()
	var next atomic.Int64
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if res, err := post(i); err != nil || res.Status != want {
					t.Errorf("request %d: status %d, want %d: %s %v", i, res.Status, want, res.Body, err)
					return
				}
			}
		})
	}
	if wg.Wait(); t.Failed() {
		t.FailNow()
	}
}

// TrySend publishes one event. It never fails the test, so it suits any goroutine, and a
// node that may be down.
func TrySend(c *testrig.Caddy, app, payload string, header ...string) (testrig.Response, error) {
	return testrig.Try(http.MethodPost, c.URL+"/send/"+app+"/test.event", payload, testrig.Bearer(header...)...)
}

// ByBody groups requests by their body.
func ByBody(requests []testrig.Request) map[string][]testrig.Request {
	groups := map[string][]testrig.Request{}
	for _, r := range requests {
		groups[r.Body] = append(groups[r.Body], r)
	}
	return groups
}

// Verifies reports whether the official Standard Webhooks library accepts r's signature.
func Verifies(t *testing.T, secret string, r testrig.Request) bool {
	t.Helper()
	library, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		t.Fatal(err)
	}
	return library.Verify([]byte(r.Body), r.Header) == nil
}

// CreateEndpoint creates the application "acme", and an endpoint of it from the API's JSON.
func CreateEndpoint(c *testrig.Caddy, endpoint string) {
	c.API(http.MethodPost, "/app", `{"name":"Acme","uid":"acme"}`).Want(http.StatusCreated)
	c.API(http.MethodPost, "/app/acme/endpoint", endpoint).Want(http.StatusCreated)
}

// Notify is an option for Config that sends operational events to r, signed with
// testrig.OtherSecret.
func Notify(r *testrig.Receiver) string {
	return "notify " + r.URL + " {\nsecret " + testrig.OtherSecret + "\n}"
}

// NotifyEndpoint is the <app>/<uid> under which the API lists the endpoint of Notify.
const NotifyEndpoint = "caddy.notify/notify"
