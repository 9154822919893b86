package faults

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

type resources struct{ goroutines, descriptors, heap int }

func resourcesOf(t *testing.T, c *testrig.Caddy) resources {
	t.Helper()
	figure := func(profile, label string) (n int) {
		text := testrig.Do(t, http.MethodGet, "http://"+c.Admin+"/debug/pprof/"+profile, "").Want(http.StatusOK).Body
		_, rest, _ := strings.Cut(text, label)
		if _, err := fmt.Sscan(rest, &n); err != nil {
			t.Fatalf("the %s profile has no %q", profile, label)
		}
		return n
	}
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", c.PID()))
	if err != nil {
		t.Fatal(err)
	}
	return resources{figure("goroutine?debug=1", "goroutine profile: total"), len(descriptors), figure("heap?debug=1&gc=1", "# HeapAlloc =")}
}

func TestCrashReloadsLeakNothing(t *testing.T) {
	harness.OnEachStore(t, func(t *testing.T, store string) {
		const warmUp, reloads = 10, 200
		traffic := newTraffic(t)
		// Caddy's own reverse_proxy keeps idle connections of an old config for two minutes.
		traffic.app.Answer(testrig.Status(http.StatusOK, "Connection", "close"))
		c := testrig.Start(t, traffic.config(store))
		var before resources
		for i := range warmUp + reloads {
			if i == warmUp {
				before = resourcesOf(t, c)
			}
			if i%10 == 0 && c.TryReload(strings.Replace(c.Config(), "token $TOKEN", "token short", 1)) == nil {
				t.Fatal("a bad config loaded")
			}
			c.Reload(c.Config())
			id := fmt.Sprint(i)
			c.Send("acme", "test.event", id, "Connection", "close").Want(http.StatusAccepted)
			for _, path := range []string{"/hooks", "/direct"} {
				wantAcknowledged(t, c.URL2+path, id)
			}
			traffic.steady.Wait(i + 1)
			traffic.queueApp.Wait(i + 1)
		}

		// The margins allow for connection pools that fill up. They are far less than a leak of
		// one goroutine or descriptor at each reload would take.
		var after resources
		defer func() { t.Logf("before %+v, after %+v", before, after) }()
		testrig.Eventually(t, "the old configs' resources to be freed", func() bool {
			after = resourcesOf(t, c)
			return after.goroutines < before.goroutines+30 && after.descriptors < before.descriptors+30 && after.heap < before.heap+reloads*10<<10
		})
	})
}

func wantAcknowledged(t *testing.T, url, id string) {
	t.Helper()
	res := testrig.Do(t, http.MethodPost, url, id, append(testrig.Signed(testrig.Secret, id, time.Now(), id), "Connection", "close")...)
	if res.Status/100 != 2 {
		t.Fatalf("%s: status %d: %s", url, res.Status, res.Body)
	}
}
