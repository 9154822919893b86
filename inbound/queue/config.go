package queue

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
)

// ErrNoDestination is for a source that a webhook_queue was not known to serve
// when its config was loaded.
var ErrNoDestination = errors.New("this webhook_queue has no destination for the source")

// A Handler passes a queued request to the app, as an HTTP server's handler would.
// It returns an error, or writes nothing, if the app gave no answer.
type Handler func(w http.ResponseWriter, r *http.Request, webhook *inbound.Webhook) error

// A Route is a destination as a config declares it, with the handler that sends requests to it.
type Route struct {
	inbound.Declaration
	Handler Handler
	// Cancellable is set if Handler returns as soon as its request's context ends, and never panics.
	Cancellable bool
}

// A Config is the destinations of one Caddy config. Its Routes do not change once it is in use.
type Config struct {
	Routes []Route
	// StuckAfter is how long a webhook fails before its destination counts as stuck.
	StuckAfter time.Duration
	// Alerts is whether this node raises the events about destinations.
	Alerts bool

	binding sync.Mutex
	bound   atomic.Pointer[bound]
}

type bound struct {
	// ids has the destination of each route, and shared those that several blocks have.
	ids    []inbound.ID
	shared map[inbound.ID]bool
}

// bind ties a config's routes to stored destinations.
func (q *Queue) bind(ctx context.Context, c *Config, inForce bool) (*bound, error) {
	c.binding.Lock()
	defer c.binding.Unlock()
	if known := c.bound.Load(); known != nil && !inForce {
		return known, nil
	}
	declared := make([]inbound.Declaration, len(c.Routes))
	for i, r := range c.Routes {
		declared[i] = r.Declaration
	}
	ids, err := q.store.Bind(ctx, declared, inForce)
	if err != nil {
		return nil, err
	}
	c.bound.Store(&bound{ids, inbound.Shared(declared, ids)})
	return c.bound.Load(), nil
}

// running is the config in force.
type running struct {
	*Config
	routes map[inbound.ID]*runningRoute
}

type runningRoute struct {
	*Route
	// since is when this node began to deliver to the destination, on the steady clock.
	since time.Time
	// lastFailed is set if the last attempt that this node made there failed.
	lastFailed *atomic.Bool
}

// Run puts a config in force: only its handlers get attempts from now on. Nothing
// else decides where a backlog goes, so a config that fails to load cannot.
// If Run fails, nothing is delivered until it is called again.
func (q *Queue) Run(ctx context.Context, c *Config) error {
	bound, err := q.bind(ctx, c, true)
	if err != nil {
		q.Suspend()
		return err
	}
	next, slots := &running{Config: c, routes: map[inbound.ID]*runningRoute{}}, 0
	for i, id := range bound.ids {
		if next.routes[id] != nil {
			continue // several blocks name one destination
		}
		next.routes[id] = &runningRoute{&c.Routes[i], q.db.Now(), new(atomic.Bool)}
		if was := q.running.Load().routes[id]; was != nil {
			next.routes[id].since, next.routes[id].lastFailed = was.since, was.lastFailed
		}
		slots += slotsPerAttempt * c.Routes[i].Concurrency
	}
	q.running.Store(next)
	q.start.Do(q.startLoops)
	// The engine is started even without destinations, so that this node can tell the others of a resend that its API has taken.
	q.engine.Configure(max(slots, minSlots))
	q.changed()
	return nil
}

// Suspend starts no more attempts until the next Run.
func (q *Queue) Suspend() {
	q.running.Store(&running{})
	q.changed()
}

func (q *Queue) changed() {
	q.engine.AllChanged()
	q.announceNow.Send()
	q.watchNow.Send()
}

// Enqueue stores a webhook that one of a config's blocks has taken, with a delivery
// for each destination of that block that wants it. claim and life are those of
// store.Store.Enqueue. The config need not be in force.
func (q *Queue) Enqueue(ctx context.Context, c *Config, block int, a *store.Arrival, claim *dedupe.Claim, life time.Duration) (err error) {
	bound := c.bound.Load()
	if bound == nil {
		if bound, err = q.bind(ctx, c, false); err != nil {
			return err
		}
	}
	for i, id := range bound.ids {
		r := &c.Routes[i]
		if r.Block != block || r.Source != a.Source {
			continue
		}
		if r.EventTypes.Match(a.EventType) {
			a.To = append(a.To, id)
		}
		// RetainedBy has to identify the block that took the webhook, so a destination that only this block has is
		// preferred.
		if a.RetainedBy == 0 || bound.shared[a.RetainedBy] && !bound.shared[id] {
			a.RetainedBy = id
		}
	}
	if a.RetainedBy == 0 {
		return ErrNoDestination
	}
	return q.store.Enqueue(ctx, a, claim, life)
}
