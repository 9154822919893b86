package faults

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

func numberFromEnv(t *testing.T, name string, otherwise int) int {
	t.Helper()
	if os.Getenv(name) == "" {
		return otherwise
	}
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil {
		t.Fatalf("%s must be a number: %v", name, err)
	}
	return n
}

// CRASH_ROUNDS and CRASH_SEED choose a longer or another run.
func TestCrashLosesNothingAcknowledged(t *testing.T) {
	rounds, seed := numberFromEnv(t, "CRASH_ROUNDS", 12), numberFromEnv(t, "CRASH_SEED", 1)
	t.Logf("CRASH_ROUNDS=%d CRASH_SEED=%d", rounds, seed)
	harness.OnEachStore(t, func(t *testing.T, store string) {
		random, traffic := rand.New(rand.NewPCG(uint64(seed), 0)), newTraffic(t)
		c := testrig.Start(t, traffic.config(store))
		traffic.start(c, 8)

		kill := func() { c.Kill(); c.Restart() }
		faults := []func(){kill, kill, func() { c.Stop(); c.Restart() }, func() { c.Reload(c.Config()) }}
		for round := range rounds {
			if round%len(faults) == 0 {
				random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
			}
			traffic.progress(1 + random.IntN(200))
			faults[round%len(faults)]()
		}
		traffic.finish(c)
	})
}

func TestCrashDuringAReplayLosesNoneOfIt(t *testing.T) {
	harness.OnEachStore(t, func(t *testing.T, store string) {
		const webhooks = 1500
		app, audit := testrig.NewReceiver(t), testrig.NewReceiver(t)
		c := testrig.Start(t, harness.Global(store)+harness.Admin()+harness.QueueSite("", "to app "+app.URL, "to audit "+audit.URL))
		harness.InParallel(t, webhooks, http.StatusAccepted, func(i int) (testrig.Response, error) {
			return harness.TryQueue(c, strconv.Itoa(i), strconv.Itoa(i))
		})
		harness.AwaitQueue(t, c, "shop/app", harness.Stats{Delivered: webhooks})
		harness.AwaitQueue(t, c, "shop/audit", harness.Stats{Delivered: webhooks})

		// The first kill comes while the task schedules them, and the second while they are sent.
		task := c.API(http.MethodPost, "/source/shop/destination/app/replay", `{"since":"2026-01-01T00:00:00Z"}`).Want(http.StatusAccepted).ID()
		c.Kill()
		c.Restart()
		app.Wait(webhooks + webhooks/3)
		c.Kill()
		c.Restart()
		testrig.Eventually(t, "the task to finish", func() bool {
			return strings.Contains(c.API(http.MethodGet, "/background-task/"+task, "").Body, `"finished","task":"destination.replay"`)
		})
		harness.AwaitQueue(t, c, "shop/app", harness.Stats{Delivered: webhooks})
		for body, copies := range harness.ByBody(app.Requests()) {
			// What was in flight, or not yet recorded, at a kill is sent again.
			if len(copies) < 2 || len(copies) > 4 {
				t.Fatalf("webhook %s arrived %d times", body, len(copies))
			}
		}
		if res := c.API(http.MethodGet, "/background-task/"+task, ""); !strings.Contains(res.Body, fmt.Sprintf(`"messagesSent":%d}`, webhooks)) {
			t.Errorf("the task is %s", res.Body)
		}
		harness.WantCount(t, audit, webhooks)
	})
}

func wantPromptExit(t *testing.T, c *testrig.Caddy) {
	t.Helper()
	start := time.Now()
	c.Stop()
	if took := time.Since(start); took > 5*time.Second {
		t.Errorf("the exit took %s, and systemd waits for 5s", took)
	}
}

// This is timed, so it does not run beside other tests.
func TestCrashSigtermEndsTheProcessBeforeSystemdKillsIt(t *testing.T) {
	traffic := newTraffic(t)
	receivers := []*testrig.Receiver{traffic.steady, traffic.app, traffic.queueApp}
	for _, r := range receivers {
		r.Answer(testrig.Hold(nil, http.StatusOK))
	}
	c := testrig.Start(t, traffic.config(harness.SQLite))
	traffic.pause = 10 * time.Millisecond
	traffic.start(c, 2)
	for _, r := range receivers {
		r.Wait(2)
	}

	wantPromptExit(t, c)
	for _, r := range receivers {
		r.Answer()
	}
	c.Restart()
	traffic.finish(c)
}
