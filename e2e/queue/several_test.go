package queue

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

func postTo(t *testing.T, c *testrig.Caddy, path, id string) testrig.Response {
	t.Helper()
	return testrig.Do(t, http.MethodPost, c.URL2+path, id, testrig.Signed(testrig.Secret, id, time.Now(), id)...)
}

func TestQueuesAtOneAddressEachSendTheirOwnCredentials(t *testing.T) {
	t.Parallel()
	app := testrig.NewReceiver(t)
	c := testrig.Start(t, twoQueues(harness.SQLite, "webhook_queue /hook/a http://alice:pa@"+app.Addr, "webhook_queue /hook/b http://bob:pb@"+app.Addr))
	postTo(t, c, "/hook/a", "alice").Want(http.StatusAccepted)
	postTo(t, c, "/hook/b", "bob").Want(http.StatusAccepted)
	for _, got := range app.Wait(2) {
		if user, _, _ := (&http.Request{Header: got.Header}).BasicAuth(); user != got.Body {
			t.Errorf("%s's webhook was sent as %s", got.Body, user)
		}
	}
}

func TestQueueBehindAPatternServesEverySourceThatCanMatchIt(t *testing.T) {
	t.Parallel()
	app := testrig.NewReceiver(t)
	verify := func(name string) string {
		return fmt.Sprintf("webhook_verify /%s %[1]s {\nsecret %s\n}", name, testrig.Secret)
	}
	c := testrig.Start(t, twoQueues(harness.SQLite, verify("two"), verify("three"),
		"@some path_regexp ^/(hook|two/v[0-9]+)$\nwebhook_queue @some "+app.URL,
		"@third path_regexp ^/three/[a-z]+$\nwebhook_queue @third {\nto third "+app.URL+"\n}"))
	for _, path := range []string{"/hook", "/two/v1", "/three/abc"} {
		postTo(t, c, path, "id1").Want(http.StatusAccepted)
	}
	app.Wait(3)
	c.API(http.MethodGet, harness.DestinationPath("two/third"), "").Want(http.StatusNotFound)
}

func TestReplayTakesItsOwnQueuesHistoryAndNoOthers(t *testing.T) {
	t.Parallel()
	app := testrig.NewReceiver(t)
	queue := func(path string, names ...string) string {
		return "webhook_queue " + path + " {\nto " + strings.Join(names, " "+app.URL+"\nto ") + " " + app.URL + "\n}"
	}
	c := testrig.Start(t, twoQueues(harness.SQLite, queue("/hook/a", "audit", "old", "x"), queue("/hook/b", "audit", "y")))
	postTo(t, c, "/hook/a", "a1").Want(http.StatusAccepted)
	postTo(t, c, "/hook/b", "b1").Want(http.StatusAccepted)
	for name, n := range map[string]int{"audit": 2, "old": 1, "x": 1, "y": 1} {
		harness.AwaitQueue(t, c, "shop/"+name, harness.Stats{Delivered: n})
	}
	c.Reload(twoQueues(harness.SQLite, queue("/hook/a", "audit", "x", "new"), queue("/hook/b", "audit", "y")))
	for name, want := range map[string]int{"audit": 2, "x": 1, "y": 1, "new": 1} {
		var got struct{ Count int }
		if c.API(http.MethodGet, harness.DestinationPath("shop/"+name)+"/replay?since=2026-01-01T00:00:00Z", "").Want(http.StatusOK).Decode(&got); got.Count != want {
			t.Errorf("a replay to %s would send %d, want %d", name, got.Count, want)
		}
	}
}

func TestANewAddressInheritsNoBacklogFromBeforeAConfigWithoutTheQueue(t *testing.T) {
	t.Parallel()
	broken, other := testrig.NewReceiver(t, testrig.Status(http.StatusBadGateway)), testrig.NewReceiver(t)
	c := testrig.Start(t, twoQueues(harness.SQLite, "webhook_queue /hook/a "+broken.URL))
	postTo(t, c, "/hook/a", "a1").Want(http.StatusAccepted)
	c.Reload(twoQueues(harness.SQLite, "reverse_proxy "+other.Addr))
	c.Reload(twoQueues(harness.SQLite, "webhook_queue /hook/c "+other.URL))
	c.API(http.MethodGet, harness.DestinationPath("shop/"+broken.Addr), "").Want(http.StatusOK)
	harness.AwaitQueue(t, c, "shop/"+broken.Addr, harness.Stats{Held: 1})
}

func TestErasingByTheSendersIDPassesOverACopyThatWasRefused(t *testing.T) {
	t.Parallel()
	c := testrig.Start(t, twoQueues(harness.SQLite, "webhook_queue "+testrig.NewReceiver(t).URL))
	postTo(t, c, "/hook", "e1").Want(http.StatusAccepted)
	postTo(t, c, "/hook?x=1", "e1").Want(http.StatusConflict)
	testrig.Eventually(t, "the copy's receipt", func() bool { return len(harness.Receipts(c, "shop", "")) == 2 })
	c.API(http.MethodDelete, "/source/shop/receipt/e1/content", "").Want(http.StatusNoContent)
	if queued := harness.Receipts(c, "shop", "outcome=queued")[0]; queued.Stored {
		t.Errorf("the request is still stored: %+v", queued)
	}
}

func TestARouteHasThePlaceholdersOfAListener(t *testing.T) {
	t.Parallel()
	app := testrig.NewReceiver(t)
	c := testrig.Start(t, harness.Admin()+harness.QueueSite("", "to app {\nroute {\nreverse_proxy "+app.Addr+" {\nheader_up X-Local {http.request.local.host}\n}\n}\n}"))
	harness.Queue(t, c, "id1").Want(http.StatusAccepted)
	if local := app.Wait(1)[0].Header.Get("X-Local"); local != "127.0.0.1" {
		t.Errorf("the local address is %q", local)
	}
}
