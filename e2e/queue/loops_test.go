package queue

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// awaitAttempt returns the cause and the response of the first attempt of id1, which must have left it pending.
func awaitAttempt(t *testing.T, c *testrig.Caddy) (cause, response string) {
	t.Helper()
	var r harness.Receipt
	testrig.Eventually(t, "an attempt", func() bool {
		c.API(http.MethodGet, "/source/shop/receipt/id1", "").Want(http.StatusOK).Decode(&r)
		return len(r.Deliveries[0].Attempts) > 0
	})
	if r.Deliveries[0].Status != "pending" {
		t.Fatalf("the delivery is %+v", r.Deliveries[0])
	}
	return r.Deliveries[0].Attempts[0].Cause, r.Deliveries[0].Attempts[0].Response
}

func TestQueueAttemptThatNothingAnsweredHasFailed(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]struct{ queue, site, want string }{
		"another site of this Caddy, with another host name": {"to app http://OWN", "http://app.internal:PORT {\nreverse_proxy APP\n}", "none of its sites"},
		"a site of this Caddy that has nothing at the path":  {"to app http://OWN", "http://:PORT {\nrespond /other 200\n}", "none of its sites"},
		"a site of this Caddy that only sets headers there":  {"to app http://OWN", "http://:PORT {\nheader Content-Type application/json\nreverse_proxy /other APP\n}", "none of its sites"},
		"its own verifier, without its Via":                  {"to app {\nroute {\nreverse_proxy 127.0.0.1:$PORT2 {\nheader_up -Via\n}\n}\n}", "", "came back to the webhook_verify"},
		"a route that matches nothing":                       {"to app {\nroute {\nreverse_proxy /other APP\n}\n}", "", "past the end"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			port, app := testrig.Port(t), testrig.NewReceiver(t)
			fill := strings.NewReplacer("OWN", testrig.Addr(port), "$PORT2", "$PORT2", "PORT", fmt.Sprint(port), "APP", app.Addr)
			// The other site is one more way to the app, which is not what this test is about.
			site := strings.Replace(harness.QueueSite("", fill.Replace(config.queue)), "secret ", "allow_unguarded\nsecret ", 1)
			c := testrig.Start(t, harness.Admin()+site+fill.Replace(config.site))
			harness.Queue(t, c, "id1").Want(http.StatusAccepted)
			if cause, response := awaitAttempt(t, c); cause != "unanswered" || !strings.Contains(response, config.want) {
				t.Errorf("the attempt has the cause %q: %s", cause, response)
			}
		})
	}
}

func TestQueueTakesAnEmpty200FromASiteOfThisCaddyThatGaveIt(t *testing.T) {
	t.Parallel()
	port, app := testrig.Port(t), testrig.NewReceiver(t)
	site := strings.Replace(harness.QueueSite("", fmt.Sprintf("to proxied {\nroute {\nreverse_proxy %s {\nheader_up Host app.internal\n}\n}\n}\nto plain http://%[1]s",
		testrig.Addr(port))), "secret ", "allow_unguarded\nsecret ", 1)
	c := testrig.Start(t, harness.Admin()+site+fmt.Sprintf("http://app.internal:%d {\nheader -Via\nreverse_proxy %s\n}\nhttp://127.0.0.1:%[1]d {\nrespond 200\n}", port, app.Addr))
	harness.Queue(t, c, "id1").Want(http.StatusAccepted)
	harness.AwaitQueue(t, c, "shop/proxied", harness.Stats{Delivered: 1})
	harness.AwaitQueue(t, c, "shop/plain", harness.Stats{Delivered: 1})
	harness.WantCount(t, app, 1)
}

func TestAnAttemptThatComesBackToItsQueueIsNotQueuedAgain(t *testing.T) {
	t.Parallel()
	site := strings.Replace(harness.QueueSite("http://127.0.0.1:$PORT2", "retry_schedule 1h"), "secret ", "dedupe off\nallow_unguarded\nsecret ", 1)
	c := testrig.Start(t, harness.Admin()+site)
	harness.Queue(t, c, "id1").Want(http.StatusAccepted)
	var queued []harness.Receipt
	testrig.Eventually(t, "an attempt", func() bool {
		c.API(http.MethodGet, "/source/shop/receipt?outcome=queued&order=ascending", "").Want(http.StatusOK).Decode(&struct{ Data *[]harness.Receipt }{&queued})
		return len(queued[0].Deliveries[0].Attempts) > 0
	})
	if attempt := queued[0].Deliveries[0].Attempts[0]; len(queued) != 1 || !strings.Contains(attempt.Response, "queue_loop") {
		t.Errorf("%d are queued, after the attempt %+v", len(queued), attempt)
	}
}

func TestAnAttemptThatIsSentToItsOwnVerifierIsNotDelivered(t *testing.T) {
	t.Parallel()
	site := strings.Replace(harness.QueueSite("http://127.0.0.1:$PORT2"), "secret ", "allow_unguarded\nsecret ", 1)
	wantLoop(t, testrig.Start(t, harness.Admin()+site))
}

// forwardTo passes each request on to a node's QueueSite with its Host unchanged, as a load balancer does.
func forwardTo(c *testrig.Caddy) http.HandlerFunc {
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(c.URL2, "http://")
	}}
	return proxy.ServeHTTP
}

func TestAnAttemptThatABalancerSendsBackIsNotDelivered(t *testing.T) {
	t.Parallel()
	for name, to := range map[string]string{"URL": "to app http://%s", "route": "to app {\nroute {\nreverse_proxy %s\n}\n}"} {
		t.Run("to the same node, by "+name, func(t *testing.T) {
			t.Parallel()
			balancer := testrig.NewReceiver(t)
			c := testrig.Start(t, harness.Admin()+harness.QueueSite("", fmt.Sprintf(to, balancer.Addr)))
			balancer.Answer(forwardTo(c))
			wantLoop(t, c)
		})
	}
	t.Run("to another node that shares only its ids, and has other settings", func(t *testing.T) {
		t.Parallel()
		balancer := testrig.NewReceiver(t)
		global, next := harness.Global("dedupe_store redis "+testrig.StartRedis(t).URL)+harness.Admin(), "NEXT="+balancer.Addr
		balancer.Answer(forwardTo(testrig.Start(t, global+harness.QueueSite("", routeToNext, "timeout 20s"), next)))
		wantLoop(t, testrig.Start(t, global+harness.QueueSite("", routeToNext), next))
	})
}

const routeToNext = "to app {\nroute {\nreverse_proxy {env.NEXT}\n}\n}"

func wantLoop(t *testing.T, c *testrig.Caddy) {
	t.Helper()
	harness.Queue(t, c, "id1").Want(http.StatusAccepted)
	if _, response := awaitAttempt(t, c); !strings.Contains(response, "queue_loop") {
		t.Errorf("the attempt was answered %q", response)
	}
	harness.Queue(t, c, "id1").Want(http.StatusOK) // the sender's own repeat is still a duplicate
}

func TestAnAttemptThatASecondGatewayAlreadyHasIsDelivered(t *testing.T) {
	t.Parallel()
	app, balancer := testrig.NewReceiver(t), testrig.NewReceiver(t)
	config := harness.Admin() + harness.QueueSite("", routeToNext, "retry_schedule 50ms")
	first, second := testrig.Start(t, config, "NEXT="+balancer.Addr), testrig.Start(t, config, "NEXT="+app.Addr)
	answerIsLost := func(w http.ResponseWriter, r *http.Request) {
		forwardTo(second)(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusBadGateway)
	}
	balancer.Answer(answerIsLost, forwardTo(second))
	harness.Queue(t, first, "id1").Want(http.StatusAccepted)
	if line := second.WaitLog(`"id":"id1"`, "webhook_verify"); !strings.Contains(line, `"reason":"duplicate"`) {
		t.Fatalf("the second gateway logged %s", line)
	}
	harness.AwaitQueue(t, first, "shop/app", harness.Stats{Delivered: 1})
	app.Wait(1)
}
