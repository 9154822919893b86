package console

import (
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// metricsOf returns the gateway's samples by name and labels, without the prefix.
func metricsOf(t *testing.T, c *testrig.Caddy) map[string]float64 {
	t.Helper()
	samples := map[string]float64{}
	for line := range strings.Lines(testrig.Do(t, http.MethodGet, "http://"+c.Admin+"/metrics", "").Want(http.StatusOK).Body) {
		if sample, ours := strings.CutPrefix(line, "caddy_webhooks_"); ours {
			name, value, _ := strings.Cut(strings.TrimSpace(sample), " ")
			samples[name], _ = strconv.ParseFloat(value, 64)
		}
	}
	return samples
}

func metricsAwait(t *testing.T, c *testrig.Caddy, want map[string]float64) (got map[string]float64) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("want %v\ngot %v", want, got)
		}
	}()
	testrig.Eventually(t, "the metrics", func() bool {
		got = metricsOf(t, c)
		for name, value := range want {
			if sample, present := got[name]; !present || sample != value {
				return false
			}
		}
		return true
	})
	return got
}

func TestMetricsCarryOnAcrossAReload(t *testing.T) {
	harness.OnEachStore(t, func(t *testing.T, store string) {
		c := testrig.Start(t, consoleConfig(store, "retry_schedule 1ms"))
		consoleApp(c, "acme", "Acme")
		consoleEndpoint(c, "acme/good", testrig.NewReceiver(t).URL)
		consoleEndpoint(c, "acme/bad", testrig.NewReceiver(t, testrig.Status(http.StatusInternalServerError)).URL)
		want := func(sent float64) map[string]float64 {
			return map[string]float64{
				`attempts_total{kind="customer",outcome="delivered"}`:                                    sent,
				`attempts_total{kind="customer",outcome="server_error"}`:                                 2 * sent,
				`attempt_duration_seconds_count{kind="customer"}`:                                        3 * sent,
				`delivery_latency_seconds_bucket{kind="customer",le="300"}`:                              sent,
				`deliveries_abandoned_total{kind="customer"}`:                                            sent,
				`inbound_requests_total{outcome="accepted",reason="",source="billing"}`:                  3,
				`inbound_requests_total{outcome="duplicate",reason="",source="billing"}`:                 2,
				`inbound_requests_total{outcome="refused",reason="signature_mismatch",source="billing"}`: 1,
			}
		}
		consoleInbound(t, c)
		harness.Send(c, "acme", 2)
		before := metricsAwait(t, c, want(2))

		c.Reload(consoleConfig(store, "retry_schedule 2ms"))
		harness.Send(c, "acme", 3)
		metricsAwait(t, c, want(5))

		consoleNewTenant(t, c, "globex")
		if after := metricsOf(t, c); len(after) != len(before) {
			t.Errorf("another customer makes %d series of %d", len(after), len(before))
		}
		// The metrics of a destination exist only beside a queue.
		queued := testrig.Start(t, harness.QueueSite(testrig.NewReceiver(t).URL))
		harness.Queue(t, queued, "id1").Want(http.StatusAccepted)
		maps.Copy(before, metricsAwait(t, queued, map[string]float64{`destination_attempts_total{destination="default",outcome="delivered",source="shop"}`: 1}))
		// Those of an outbox exist only beside one.
		url := testrig.PostgresURL(t)
		if _, err := dbtest.Connect(t, url).Exec(t.Context(), c.Run("", "webhooks", "outbox-schema").Stdout); err != nil {
			t.Fatal(err)
		}
		maps.Copy(before, metricsAwait(t, testrig.Start(t, harness.Config(harness.SQLite, "outbox postgres "+url)), map[string]float64{"outbox_up": 1}))
		metricsWantDocumented(t, before)
	})
}

// metricsWantDocumented holds the alert rules and the manual to the real names.
func metricsWantDocumented(t *testing.T, samples map[string]float64) {
	t.Helper()
	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join(testrig.Root(t), "docs", name))
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	manual, family := read("monitoring.md"), regexp.MustCompile(`(_bucket|_sum|_count)?(\{.*)?$`)
	exists := map[string]bool{}
	for sample := range samples {
		exists[family.ReplaceAllString(sample, "")] = true
	}
	for name := range exists {
		if !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("monitoring.md does not describe %s", name)
		}
	}
	used := regexp.MustCompile(`caddy_webhooks_(\w+)`).FindAllStringSubmatch(read("alerts.yml"), -1)
	if len(used) == 0 {
		t.Error("alerts.yml uses no metric")
	}
	for _, name := range used {
		if !exists[name[1]] {
			t.Errorf("alerts.yml uses %s, which does not exist", name[0])
		}
	}
}

func TestMetricsReadTheBacklogFromTheStore(t *testing.T) {
	harness.OnEachStore(t, func(t *testing.T, store string) {
		c := testrig.Start(t, consoleConfig(store, "retry_schedule 1h"))
		consoleApp(c, "acme", "Acme")
		for uid, status := range map[string]int{"good": 200, "failing": 500, "gone": 410, "deleted": 500} {
			consoleEndpoint(c, "acme/"+uid, testrig.NewReceiver(t, testrig.Status(status)).URL)
		}
		consoleEndpoint(c, "acme/paused", testrig.NewReceiver(t).URL, `"disabled":true`)
		harness.Send(c, "acme", 3)
		harness.Attempts(t, c, "acme/deleted", 1)
		c.API(http.MethodDelete, harness.Path("acme/deleted"), "").Want(http.StatusNoContent)

		want := map[string]float64{
			`store_up`: 1, `backlog_deliveries{kind="customer"}`: 3, `held_deliveries{kind="customer"}`: 6,
			`endpoints_failing{kind="customer"}`: 1, `endpoints_disabled{kind="customer"}`: 1,
			`backlog_overdue_seconds{kind="customer"}`: 0, `backlog_deliveries{kind="queue"}`: 0, `backlog_oldest_age_seconds{kind="queue"}`: 0,
		}
		const age = `backlog_oldest_age_seconds{kind="customer"}`
		first := metricsAwait(t, c, want)[age]
		c.Stop()
		c.Restart()
		if second := metricsAwait(t, c, want)[age]; first <= 0 || second <= first || second > 3600 {
			t.Errorf("the backlog's age is %v, and after a restart %v", first, second)
		}
	})
}

func TestMetricsTellOfAnEndpointThatIsBehind(t *testing.T) {
	t.Parallel()
	c := testrig.Start(t, consoleConfig(harness.SQLite, "endpoint_concurrency 1", harness.Endpoint("acme/main", testrig.NewReceiver(t, testrig.Hold(nil, 0)).URL)))
	harness.Send(c, "acme", 2)
	testrig.Eventually(t, "an overdue attempt", func() bool { return metricsOf(t, c)[`backlog_overdue_seconds{kind="declared"}`] > 0 })
}

func TestMetricsAndConsoleSayThatTheStoreIsAway(t *testing.T) {
	t.Parallel()
	server := testrig.StartPostgres(t)
	c := testrig.Start(t, consoleConfig(harness.Postgres(server.Database(t))))
	operator := consoleOperator(t, c)

	server.Stop()
	if _, stale := metricsAwait(t, c, map[string]float64{"store_up": 0})[`backlog_deliveries{kind="customer"}`]; stale {
		t.Error("the backlog has a size while the store is away")
	}
	consoleWant(t, operator.get("").Want(http.StatusServiceUnavailable), "The store cannot be used just now")

	server.Start()
	metricsAwait(t, c, map[string]float64{"store_up": 1})
	testrig.Eventually(t, "the session to work again", operator.signedIn)
}

func TestTheWaitForDeliverAtIsNoLatency(t *testing.T) {
	t.Parallel()
	c := testrig.Start(t, consoleConfig(harness.SQLite))
	consoleApp(c, "acme", "Acme")
	consoleEndpoint(c, "acme/main", testrig.NewReceiver(t).URL)
	at := time.Now().Add(100 * time.Millisecond).Format(time.RFC3339Nano)
	c.API(http.MethodPost, "/app/acme/msg", `{"eventType":"a","payload":{},"deliverAt":"`+at+`"}`).Want(http.StatusAccepted)
	metricsAwait(t, c, map[string]float64{`attempts_total{kind="customer",outcome="delivered"}`: 1})
	harness.Send(c, "acme", 1)
	metricsAwait(t, c, map[string]float64{`attempts_total{kind="customer",outcome="delivered"}`: 2, `delivery_latency_seconds_count{kind="customer"}`: 1})
}
