package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

func TestClusterNodeThatRestartsWithTheOldConfigUndoesNothing(t *testing.T) {
	t.Parallel()
	store := outPostgres(testrig.PostgresURL(t))
	retired, r := testrig.NewReceiver(t), testrig.NewReceiver(t)
	before := outConfig(store, outEndpoint("acme/dropped", retired.URL), outEndpoint("acme/moved", retired.URL, "event_types other"))
	after := outConfig(store, outEndpoint("acme/added", r.URL), outEndpoint("acme/moved", r.URL))
	first, second := testrig.Start(t, before), testrig.Start(t, before)

	first.Reload(after)
	second.Kill()
	second.Start(before)
	outSend(first, "acme", 1)
	outSend(second, "acme", 1)
	outWantDisabled(t, second, "acme/added", "")
	outWantDisabled(t, second, "acme/dropped", "removed")
	outAwait(t, second, "acme/added", outStats{Delivered: 2})
	outAwait(t, second, "acme/moved", outStats{Delivered: 2})
	second.WaitLog("config_superseded")
	outWantCount(t, retired, 0)

	// The operator rolls back.
	first.Stop()
	first.Start(before)
	outWantDisabled(t, second, "acme/added", "removed")
	outWantDisabled(t, second, "acme/dropped", "")
}

func TestClusterSendsWhatAnOldConfigHeldOnceTheRolloutEnds(t *testing.T) {
	for name, newNodeIsDown := range map[string]bool{"an old config that the cluster does not know": false, "no node with the new config": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, r := outPostgres(testrig.PostgresURL(t)), testrig.NewReceiver(t)
			before, after := outConfig(store), outConfig(store, outEndpoint("acme/added", r.URL))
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
			outAwait(t, second, "acme/added", outStats{Held: 1})

			second.Stop()
			second.Start(after)
			outAwait(t, second, "acme/added", outStats{Delivered: 1})
			outWantCount(t, r, 1)
		})
	}
}

func TestClusterFinishesAKeyRotationThatAnOldConfigUndid(t *testing.T) {
	t.Parallel()
	const newKey = "an-encryption-key-for-the-tests-0002"
	url, r := testrig.PostgresURL(t), testrig.NewReceiver(t)
	config := func(keys ...string) string {
		return outConfig("store postgres "+url+"\nencryption_key "+strings.Join(keys, "\nencryption_key "), outEndpoint("acme/main", r.URL))
	}
	late := testrig.Start(t, config(outKey, newKey))
	updated := testrig.Start(t, config(newKey, outKey))
	late.Stop()
	late.Restart()
	late.WaitLog("config_superseded")
	late.Stop()

	testrig.Eventually(t, "the store to need only the new key", func() bool {
		time.Sleep(time.Second) // a reload is too costly for Eventually's own pace
		return updated.TryReload(config(newKey)) == nil
	})
	outSend(updated, "acme", 1)
	outAwait(t, updated, "acme/main", outStats{Delivered: 1})
}
