package delivery

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/dgraph-io/ristretto/v2"
	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/internal/background"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

const (
	// drainTime is how long attempts in flight may go on once a stop has begun.
	drainTime = 2 * time.Second
	// cachedBytes bounds the payloads kept for fan-out and retries.
	cachedBytes = 16 << 20
	// backlogReads bounds the reads at once for healthy targets, and again for all
	// others. That leaves the database's other connections to requests.
	backlogReads = 2
)

// Options are what an Engine needs of the direction that it serves.
type Options struct {
	Backlog Backlog
	// Cluster is nil if no other node uses the Backlog.
	Cluster Cluster
	// Now is the clock on which deliveries are planned.
	Now func() time.Time
	// Exiting reports whether the process has begun to exit.
	Exiting func() bool
	Log     *zap.Logger
	// SeparateRetries is for targets whose failures may be the fault of a single
	// job. They have all of their concurrency from the start, and retries wait in
	// a queue of their own. Without it, a target earns its concurrency by succeeding.
	SeparateRetries bool
}

// An Engine delivers what one Backlog holds. It is safe for concurrent use.
type Engine struct {
	Options
	node                     ID
	cache                    *ristretto.Cache[int64, Content]
	healthyReads, otherReads chan struct{}
	readFailures             *background.FailureLog

	// loops.Ctx ends when a stop has waited long enough for attempts.
	loops              *background.Group
	start, stop        sync.Once
	working            sync.WaitGroup // tasks
	idleWorkers        chan *task
	pollNow, hintsWait background.Signal

	// mu guards the rest.
	mu        sync.Mutex
	scheduler *scheduler
	recorder  recorder
	session   *leaseSession // nil outside a cluster
	timer     *time.Timer
	timerAt   time.Time
	running   bool // from Configure until Stop
	stopped   bool
}

// New returns an Engine that starts nothing until Configure.
func New(o Options) (*Engine, error) {
	cache, err := ristretto.NewCache(&ristretto.Config[int64, Content]{NumCounters: 1 << 16, MaxCost: cachedBytes, BufferItems: 64})
	if err != nil {
		return nil, err
	}
	e := &Engine{
		Options: o, node: timeid.New(), cache: cache, loops: background.NewGroup(o.Log), idleWorkers: make(chan *task),
		healthyReads: make(chan struct{}, backlogReads), otherReads: make(chan struct{}, backlogReads),
		pollNow: background.NewSignal(), hintsWait: background.NewSignal(),
		recorder: recorder{wake: background.NewSignal(), hurry: background.NewSignal()},
	}
	e.readFailures = e.loops.Failures("read deliveries")
	e.scheduler = newScheduler(o.SeparateRetries, e.remember)
	e.timer = time.AfterFunc(time.Hour, func() { e.change(func(time.Time) { e.timerAt = time.Time{} }) })
	if o.Cluster != nil {
		e.scheduler.hints, e.scheduler.random = map[hint]struct{}{}, rand.New(rand.NewPCG(rand.Uint64(), 0))
		e.beginSession()
	}
	return e, nil
}

// Configure starts the Engine, or has it ask each Target for its Policy again.
// slots is the most attempts in flight on this node.
func (e *Engine) Configure(slots int) {
	e.start.Do(func() {
		e.loops.Go(e.record)
		e.loops.Repeat("look for waiting deliveries", e.pollNow, e.poll)
		if e.Cluster != nil {
			e.loops.Go(e.sendHints)
			e.loops.Go(func() { e.Cluster.Listen(e.loops.Ctx, e.heard) })
			e.loops.Repeat("renew leases", nil, e.keepLeases)
		}
	})
	e.change(func(now time.Time) {
		e.running = !e.stopped
		e.scheduler.configure(slots, now)
	})
	e.pollNow.Send()
}

// Offer hands over a job that has just been stored, so that it can start without being read back. loaded is the
// job's target, and at is when that was read, on this process's clock. If loaded is nil, the Engine uses its own
// copy.
func (e *Engine) Offer(group, id ID, loaded Target, at time.Time, job Job) {
	e.touch(group, id, func(t *target, now time.Time) { e.scheduler.offer(t, loaded, at, job, now) })
}

// Plan says that a job has just been stored that is due at a later time.
func (e *Engine) Plan(group, id ID, at time.Time) {
	e.touch(group, id, func(t *target, now time.Time) { e.scheduler.planned(t, at, now) })
}

// Due says that more of a target's deliveries are due.
func (e *Engine) Due(group, id ID) {
	e.touch(group, id, func(t *target, now time.Time) { e.scheduler.due(t, now, true) })
}

// Changed says that what is in memory of a target or its deliveries is stale.
func (e *Engine) Changed(group, id ID) { e.touch(group, id, e.scheduler.changed) }

// AllChanged is Changed for every target, on this node alone.
func (e *Engine) AllChanged() {
	e.change(func(now time.Time) {
		for _, t := range e.scheduler.targets {
			e.scheduler.forget(t, now)
			e.scheduler.reconsider(t, now)
		}
	})
	e.pollNow.Send()
}

// Sending returns the jobs that this node is sending to a target just now.
func (e *Engine) Sending(id ID) (jobs []ID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if t := e.scheduler.targets[id]; t != nil {
		for job, sending := range t.busy {
			if sending {
				jobs = append(jobs, job)
			}
		}
	}
	return jobs
}

func (e *Engine) touch(group, id ID, f func(*target, time.Time)) {
	e.change(func(now time.Time) {
		if !e.stopped {
			f(e.scheduler.target(group, id, now), now)
		}
	})
}

// change runs f under the mutex, and starts whatever may start after it.
func (e *Engine) change(f func(now time.Time)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := e.Now()
	if f(now); len(e.scheduler.hints) > 0 {
		e.hintsWait.Send()
	}
	if !e.running || e.recorder.behind() {
		return
	}
	for k := e.scheduler.nextTask(now); k != nil; k = e.scheduler.nextTask(now) {
		e.assign(k)
	}
	// A timer that fires too early only sets itself again.
	if at := e.scheduler.nextWakeup(now); !at.IsZero() && (e.timerAt.IsZero() || at.Before(e.timerAt)) {
		e.timerAt = at
		e.timer.Reset(at.Sub(now))
	}
}

// PollInterval is how often the backlog is looked through. On one node that only
// brings back targets that were dropped for having nothing to do soon. In a
// cluster it also finds a dead node's work.
func (e *Engine) PollInterval() time.Duration {
	if e.Cluster != nil {
		return 5 * time.Second
	}
	return time.Minute
}

// poll loads each target that has work due within two poll intervals, and drops the idle ones from memory.
func (e *Engine) poll(ctx context.Context) (time.Duration, error) {
	horizon := e.Now().Add(2 * e.PollInterval())
	waiting, err := e.Backlog.Waiting(ctx, horizon)
	if err != nil {
		return 0, err
	}
	e.change(func(now time.Time) { e.scheduler.dropIdle(horizon, now) })
	for _, w := range waiting {
		e.change(func(now time.Time) { e.scheduler.polled(w, now) })
	}
	return e.PollInterval(), nil
}

// Stop starts no more attempts, waits up to drainTime for those in flight, and records the outcomes that it can.
// An attempt that it cancels is not recorded, and is made again later.
func (e *Engine) Stop() {
	e.stop.Do(func() {
		e.start.Do(func() {})
		e.change(func(time.Time) { e.running, e.stopped = false, true })
		e.timer.Stop()
		impatient := time.AfterFunc(drainTime, e.loops.Cancel)
		e.working.Wait()
		impatient.Stop()
		e.loops.Stop()
		if e.Cluster != nil {
			e.leaveCluster()
		}
		e.cache.Close()
	})
}
