package faults

import (
	"net/http"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

func TestClusterLosesAndDelaysNothingWhenPostgresDateIsWrong(t *testing.T) {
	t.Parallel()
	const year = 365 * 24 * time.Hour
	url, app, r := testrig.PostgresURL(t), testrig.NewReceiver(t), testrig.NewReceiver(t)
	setDate := dbtest.FakeDate(t, url)
	c := testrig.Start(t, harness.Config(harness.Postgres(url), harness.Endpoint("acme/held", r.URL), harness.Endpoint("other/main", r.URL))+
		"$SITE2 {\nwebhook_verify billing {\nsecret "+testrig.Secret+"\n}\nreverse_proxy "+app.URL+"\n}\n")
	conn := dbtest.Connect(t, url)
	c.API(http.MethodPatch, harness.Path("acme/held"), `{"disabled":true}`).Want(http.StatusOK)
	publish := func() string {
		return c.Send("acme", "a", `{}`, "Idempotency-Key", "k").Want(http.StatusAccepted).ID()
	}
	receive := func() {
		testrig.Do(t, http.MethodPost, c.URL2+"/hook", "", testrig.Signed(testrig.Secret, "evt_1", time.Now(), "")...).Want(http.StatusOK)
	}
	first := publish()
	receive()
	wantNothingForgotten := func() {
		t.Helper()
		if receive(); app.Count() != 1 {
			t.Error("an inbound id was forgotten")
		}
		if publish() != first {
			t.Error("an idempotency key was forgotten")
		}
		if stats := harness.StatsOf(c, "acme/held"); stats != (harness.Stats{Held: 1}) {
			t.Errorf("the disabled endpoint has %+v", stats)
		}
	}

	for i, offBy := range []time.Duration{10 * year, 0, -year} {
		setDate(offBy)
		wantNothingForgotten()
		testrig.Eventually(t, "the node to note the new date", func() bool {
			var wall int64
			err := conn.QueryRow(t.Context(), `SELECT wall FROM clock`).Scan(&wall)
			return err == nil && (time.Until(time.UnixMilli(wall))-offBy).Abs() < time.Hour
		})
		c.Kill() // from the second round on, it dies holding the lease of other/main
		c.Restart()
		harness.Send(c, "other", 1)
		harness.Await(t, c, "other/main", harness.Stats{Delivered: i + 1})
		wantNothingForgotten()
	}
}
