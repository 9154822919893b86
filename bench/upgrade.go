package main

import (
	"net/http"
	"path/filepath"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/schema1"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

// upgrade starts a node on a store of release 0.1.0 whose queue has a large
// backlog. The app is still failing, and its retries come due over retriesSpan.
func (b *bench) upgrade() {
	n, app := b.scaled(1_000_000), "http://"+serve(b, &troubled{status: http.StatusServiceUnavailable})
	s := b.seedReleased(n, app)

	start := time.Now()
	node := b.queueing(s.option(), app)
	serving := time.Since(start)
	b.awaitUpgrade(node)
	took := time.Since(start)

	var destination struct{ Pending int }
	node.API(http.MethodGet, "/source/"+source+"/destination/"+inbound.DefaultName, "").Want(http.StatusOK).Decode(&destination)
	if destination.Pending != n {
		b.Fatalf("%d of %d queued webhooks are pending after the upgrade", destination.Pending, n)
	}
	b.reportMemory("upgrade of 1,000,000 queued webhooks: peak resident memory", atMost(256, 128), node)
	b.rows = append(b.rows,
		row{"the same: until the node serves", "%.1f s", nil, []float64{serving.Seconds()}, goal{}},
		row{"the same: until the last has moved", "%.1f s", nil, []float64{took.Seconds()}, goal{}},
		row{"the same: lines of progress in the log", "%.0f", nil, []float64{float64(len(node.LogLines("upgrade_progress")))}, atLeast(1, 0)})
}

// awaitUpgrade waits for as long as the node goes on logging its progress.
func (b *bench) awaitUpgrade(n node) {
	for seen := 0; len(n.LogLines("upgrade_finished")) == 0; {
		testrig.Eventually(b, "the upgrade to log its progress", func() bool { return len(n.LogLines(`"reason":"upgrade_`)) > seen })
		seen++
	}
}

func (b *bench) seedReleased(n int, app string) seeded {
	start, body := time.Now(), b.payloads()(0)
	// The webhooks have arrived evenly over the last three days.
	first := timeid.FirstAt(start.Add(-72*time.Hour)) + 1
	step := (timeid.FirstAt(start) - first) / timeid.ID(n)
	s := seeded{path: filepath.Join(b.TempDir(), "webhooks.db")}
	old, queue := schema1.Create(b, s.path, ""), schema1.Queue{ID: first, Source: source, URL: app}
	old.AddQueue(queue)
	for i := range n {
		id := first + timeid.ID(i)*step
		old.Add(schema1.Webhook{
			ID: id, Queue: queue, WebhookID: webhookID(i), RememberedUntil: id.Time().Add(96 * time.Hour),
			Head: schema1.Head(webhookID(i), "192.0.2.1"), Body: body,
			State: schema1.Pending, Failures: 1, At: start.Add(retriesSpan / time.Duration(n) * time.Duration(i)),
		})
	}
	old.Close()
	b.Logf("seeded a released store with %d queued webhooks in %s", n, time.Since(start).Round(time.Second))
	return s
}
