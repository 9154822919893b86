package faults

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

func TestClusterNodeThatRestartsWithTheOldConfigUndoesNothing(t *testing.T) {
	t.Parallel()
	store := harness.Postgres(testrig.PostgresURL(t))
	retired, r := testrig.NewReceiver(t), testrig.NewReceiver(t)
	before := harness.Config(store, harness.Endpoint("acme/dropped", retired.URL), harness.Endpoint("acme/moved", retired.URL, "event_types other"))
	after := harness.Config(store, harness.Endpoint("acme/added", r.URL), harness.Endpoint("acme/moved", r.URL))
	first, second := testrig.Start(t, before), testrig.Start(t, before)

	first.Reload(after)
	second.Kill()
	second.Start(before)
	harness.Send(first, "acme", 1)
	harness.Send(second, "acme", 1)
	harness.WantDisabled(t, second, "acme/added", "")
	harness.WantDisabled(t, second, "acme/dropped", "removed")
	harness.Await(t, second, "acme/added", harness.Stats{Delivered: 2})
	harness.Await(t, second, "acme/moved", harness.Stats{Delivered: 2})
	second.WaitLog("config_superseded")
	harness.WantCount(t, retired, 0)

	// The operator rolls back.
	first.Stop()
	first.Start(before)
	harness.WantDisabled(t, second, "acme/added", "removed")
	harness.WantDisabled(t, second, "acme/dropped", "")
}

func TestClusterSendsWhatAnOldConfigHeldOnceTheRolloutEnds(t *testing.T) {
	for name, newNodeIsDown := range map[string]bool{"an old config that the cluster does not know": false, "no node with the new config": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, r := harness.Postgres(testrig.PostgresURL(t)), testrig.NewReceiver(t)
			before, after := harness.Config(store), harness.Config(store, harness.Endpoint("acme/added", r.URL))
			first, second := testrig.New(t), testrig.New(t)
			if newNodeIsDown {
				second.Start(before)
				first.Start(after)
				first.Stop()
				second.Stop()
			} else {
				first.Start(after)
			}
			second.Start(before)
			second.Send("acme", "test.event", `{}`).Want(http.StatusAccepted)
			harness.Await(t, second, "acme/added", harness.Stats{Held: 1})

			second.Stop()
			second.Start(after)
			harness.Await(t, second, "acme/added", harness.Stats{Delivered: 1})
			harness.WantCount(t, r, 1)
		})
	}
}

func TestClusterFinishesAKeyRotationThatAnOldConfigUndid(t *testing.T) {
	t.Parallel()
	const newKey = "an-encryption-key-for-the-tests-0002"
	url, r := testrig.PostgresURL(t), testrig.NewReceiver(t)
	config := func(keys ...string) string {
		return harness.Config("store postgres "+url+"\nencryption_key "+strings.Join(keys, "\nencryption_key "), harness.Endpoint("acme/main", r.URL))
	}
	late := testrig.Start(t, config(harness.Key, newKey))
	updated := testrig.Start(t, config(newKey, harness.Key))
	late.Stop()
	late.Restart()
	late.WaitLog("config_superseded")
	late.Stop()

	testrig.Eventually(t, "the store to need only the new key", func() bool {
		time.Sleep(time.Second) // a reload is too costly to try as often as Eventually would
		return updated.TryReload(config(newKey)) == nil
	})
	harness.Send(updated, "acme", 1)
	harness.Await(t, updated, "acme/main", harness.Stats{Delivered: 1})
}
