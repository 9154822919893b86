package caddymodule

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddywebhooks/caddy-webhooks/inbound/gate"
	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/service"
)

// stuckAfter is how long a queued webhook must have been failing before its destination counts as stuck.
const stuckAfter = 5 * time.Minute

// A sharedService is the one Service of a store, as kept in pool. It stops as soon as the process begins
// to exit.
type sharedService struct {
	*service.Service
	unwatch func() bool
}

func openService(db *database.DB) (*sharedService, error) {
	s, err := service.New(db, service.Host{
		Log: runningLog, OwnPort: ownPort, Exiting: caddy.Exiting, Sent: observeSent, Forwarded: observeForwarded,
	})
	if err != nil {
		return nil, err
	}
	return &sharedService{s, context.AfterFunc(exitBegun, s.Stop)}, nil
}

func (s *sharedService) Close() error {
	s.unwatch()
	return s.Service.Close()
}

// service returns the Service. The caller must have acquired a.stores.
func (a *App) service() *service.Service { return a.stores.service }

// proxiesOnly reports whether the config only verifies and proxies: it has no dispatcher, webhook_admin,
// queue or tenants.
func (a *App) proxiesOnly() bool {
	return a.dispatch == nil && a.admin == nil && len(a.queues) == 0 && len(a.verifiers.secretChecks) == 0
}

// needsStore reports whether the config opens a database. A config that only verifies, and keeps its ids
// in Redis or keeps none, opens no database unless it names a store. It then keeps no receipts.
func (a *App) needsStore() bool {
	return !a.proxiesOnly() || a.usesIDs && a.redisURL == "" || a.Store != nil && len(a.verifiers.bySource) > 0
}

// serviceConfig combines the settings of all the config's handlers.
func (a *App) serviceConfig() *service.Config {
	c := &service.Config{Sending: outbound.DefaultSettings(), ProxiesOnly: a.proxiesOnly(), EncryptionKeys: a.keys,
		TenantSources: a.verifiers.secretChecks, Raise: a.raise}
	if c.Sending.NotifyOnly = a.dispatch == nil; a.dispatch != nil {
		c.Sending = a.dispatch.settings
	}
	var retention time.Duration
	if a.admin != nil {
		if a.admin.addTo(&c.Sending); a.dispatch == nil {
			retention = c.Sending.Retention
		}
	}
	c.Queue = &queue.Config{
		StuckAfter: min(stuckAfter, c.Sending.DisableAfter/4),
		// In a cluster, a node that only proxies has no notify URL, so it leaves the operational events to the
		// other nodes.
		Alerts: !c.ProxiesOnly || a.location.postgres == "",
	}
	if len(a.queues) == 0 {
		return c
	}
	sources := a.sites().Sources()
	var declared []declaredRoute
	for number, q := range a.queues {
		q.block = gate.Block{Config: c.Queue, Number: number}
		for _, route := range q.routes {
			route.Block = number
			route.Concurrency, route.Retention = cmp.Or(route.Concurrency, c.Sending.EndpointConcurrency), cmp.Or(route.Retention, retention)
			for _, route.Source = range sources[q] {
				declared = append(declared, route)
			}
		}
	}
	c.Queue.Routes = resolveSharedAddresses(declared)
	return c
}

// raise emits an operational event in Caddy, with the fields that notify gets.
func (a *App) raise(eventType string, data any) {
	var fields map[string]any // the type that Caddy asks for
	if text, err := json.Marshal(data); err == nil && json.Unmarshal(text, &fields) == nil {
		a.events.Emit(a.ctx, eventType, fields)
	}
}
