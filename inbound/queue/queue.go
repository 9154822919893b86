// Package queue stores verified webhooks for the app, and delivers them to their
// destinations. It gives package delivery the inbound store as a backlog
// (backlog.go) and a config's handlers as the way to make an attempt (attempt.go).
//
// Start at config.go, which ties a config's destinations to their backlogs.
package queue

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/delivery"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/background"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/leases"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

const (
	// hintChannel is where the nodes of a cluster hear of each other's work.
	hintChannel = "caddy_webhooks_queue"
	// A node has slotsPerAttempt slots for each attempt that its destinations allow,
	// so that the engine's own limits never hold one destination up for another.
	minSlots, slotsPerAttempt = 2048, 16
	sweepInterval             = 5 * time.Second
)

// A Host is what the queue needs of the process around it.
type Host struct {
	Log *zap.Logger
	// Exiting reports whether the process has begun to exit.
	Exiting func() bool
	// Attempted is called for each outcome once it is recorded, and Raise for each
	// operational event. Neither may block.
	Attempted func(*inbound.Destination, *store.Outcome)
	Raise     func(inbound.Event)
	// Notify is called with each event in the transaction that raises it.
	Notify func(*database.Tx, inbound.Event) error
}

// A Queue is the receiving side of one store.
type Queue struct {
	store  *store.Store
	db     *database.DB
	engine *delivery.Engine
	host   Host
	node   inbound.ID
	// running is never nil. It has no routes while no config is in force.
	running atomic.Pointer[running]

	start, stop                     sync.Once
	loops                           *background.Group
	tasksNow, watchNow, announceNow background.Signal
	// announced is whether the cluster may know this node by some destination.
	announced atomic.Bool
	// heldSince has when watch first saw each destination held. Only watch uses it.
	heldSince map[inbound.ID]time.Time
}

// New returns a Queue on db. It delivers nothing until Run.
func New(db *database.DB, host Host) (q *Queue, err error) {
	q = &Queue{db: db, host: host, node: timeid.New(), loops: background.NewGroup(host.Log),
		tasksNow: background.NewSignal(), watchNow: background.NewSignal(), announceNow: background.NewSignal(),
		heldSince: map[inbound.ID]time.Time{}}
	q.running.Store(&running{})
	q.engine, err = delivery.New(delivery.Options{
		Backlog: backlog{q}, Cluster: leases.New(db, hintChannel), Now: db.Now, Exiting: host.Exiting, Log: host.Log, SeparateRetries: true,
	})
	if err != nil {
		return nil, err
	}
	q.store = store.New(db, watcher{q}, host.Log)
	q.loops.Repeat("remove old receipts", nil, background.WhileMore(sweepInterval, q.store.RemoveOld))
	q.loops.Repeat("remove old counts of receipts", nil, func(ctx context.Context) (time.Duration, error) {
		return time.Hour, q.store.RemoveExpired(ctx)
	})
	return q, nil
}

// Store returns the store whose deliveries this Queue makes.
func (q *Queue) Store() *store.Store { return q.store }

// Due wakes the engine for a destination whose deliveries were inserted directly, and not through the Store's
// methods.
func (q *Queue) Due(destination inbound.ID) { watcher{q}.Due(destination) }

func (q *Queue) startLoops() {
	q.loops.Repeat("run a replay or a move", q.tasksNow, background.WhileMore(q.engine.PollInterval(), q.store.RunTask))
	q.loops.Repeat("watch the destinations", q.watchNow, q.watch)
	if q.db.Shared() {
		q.loops.Repeat("announce the destinations", q.announceNow, q.announce)
	}
}

// Stop ends all delivering, as delivery.Engine.Stop does. The store stays usable.
func (q *Queue) Stop() {
	q.stop.Do(func() {
		q.start.Do(func() {})
		q.engine.Stop()
		q.loops.Stop()
	})
}

// Close is Stop, and writes the last receipts. It leaves the database open.
func (q *Queue) Close() {
	q.Stop()
	q.store.Close()
}

// watcher tells the engine of this node's commits. Each destination is a group of its own.
type watcher struct{ q *Queue }

func (w watcher) Queued(job store.Job) {
	w.q.engine.Offer(job.Destination, job.Destination, nil, time.Time{}, engineJob(job))
}

func (w watcher) Due(destination inbound.ID)     { w.q.engine.Due(destination, destination) }
func (w watcher) Changed(destination inbound.ID) { w.q.engine.Changed(destination, destination) }
func (w watcher) TaskAdded()                     { w.q.tasksNow.Send() }
