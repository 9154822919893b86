package delivery

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/background"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

const (
	// leaseTerm and the poll's interval together are how long a dead node's targets wait.
	leaseTerm  = 15 * time.Second
	renewEvery = 4 * time.Second
	// A node treats its own leases as ended leaseMargin before other nodes can take them.
	leaseMargin = time.Second
)

// A leaseSession is a node's claim to all its leases, which it renews together.
// Once it has run out it stays so, and the node starts another with none.
type leaseSession struct {
	owner   ID
	until   atomic.Pointer[time.Time]
	renewed time.Time
	// ctx ends with the session, and so cuts its attempts short.
	ctx   context.Context
	timer *time.Timer
}

// valid reports whether the session's leases still hold. Outside a cluster the session is nil, and always valid.
func (s *leaseSession) valid() bool { return s == nil || time.Now().Before(*s.until.Load()) }

func (s *leaseSession) extend(asked time.Time) {
	until := asked.Add(leaseTerm - leaseMargin)
	s.renewed = asked
	s.until.Store(&until)
	s.timer.Reset(time.Until(until))
}

func (e *Engine) beginSession() {
	ctx, cancel := context.WithCancel(e.loops.Ctx)
	e.session = &leaseSession{owner: timeid.New(), ctx: ctx, timer: time.AfterFunc(leaseTerm, cancel)}
	e.session.extend(time.Now())
}

// checkSession starts afresh if the leases have run out, as after a freeze or
// while the database was away. The caller holds the mutex.
func (e *Engine) checkSession(now time.Time) {
	if e.session == nil || e.session.valid() && e.session.ctx.Err() == nil || e.loops.Ctx.Err() != nil {
		return
	}
	e.session.until.Store(new(time.Time))
	e.session.timer.Reset(0)
	e.beginSession()
	held, _ := e.scheduler.leased()
	for _, id := range held {
		e.scheduler.leaseLost(e.scheduler.targets[id], now)
	}
}

// acquire asks for a target's lease, and notes the answer in r.
func (e *Engine) acquire(target ID, r *readResult) error {
	var session *leaseSession
	e.change(func(now time.Time) {
		e.checkSession(now)
		session = e.session
	})
	got, err := e.Cluster.Lease(e.loops.Ctx, target, session.owner, leaseTerm)
	if r.taken = err == nil && !got; err == nil && got {
		r.won = session
	}
	return err
}

// keepLeases gives up the spare leases, and renews the rest.
func (e *Engine) keepLeases(ctx context.Context) (time.Duration, error) {
	var session *leaseSession
	var held, perhaps []ID
	var listed time.Time
	asked := time.Now()
	e.change(func(now time.Time) {
		e.checkSession(now)
		e.scheduler.yieldSpare(now)
		session, listed = e.session, now
		held, perhaps = e.scheduler.leased()
	})
	if asked.Sub(session.renewed) < renewEvery {
		return time.Second, nil
	}
	kept, err := e.Cluster.RenewLeases(ctx, append(perhaps, held...), session.owner, leaseTerm)
	if err != nil {
		return 0, err
	}
	slices.Sort(kept)
	e.change(func(now time.Time) {
		if e.checkSession(now); session != e.session {
			return
		}
		session.extend(asked)
		for _, id := range held {
			_, ok := slices.BinarySearch(kept, id)
			if t := e.scheduler.targets[id]; !ok && t != nil && t.session != nil && !t.since.After(listed) {
				e.scheduler.leaseLost(t, now)
			}
		}
	})
	return time.Second, nil
}

// yield is the task that gives a lease up. If that fails, the lease runs out.
func (e *Engine) yield(k *task) {
	_ = e.Cluster.EndLeases(e.loops.Ctx, []ID{k.queue.id}, k.session.owner)
	e.change(func(now time.Time) { e.scheduler.yielded(k, now) })
}

// leaveCluster hands a stopped node's targets to the others at once.
func (e *Engine) leaveCluster() {
	e.mu.Lock()
	session := e.session
	held, _ := e.scheduler.leased()
	e.mu.Unlock()
	session.timer.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), background.RetryPause)
	defer cancel()
	if len(held) > 0 && e.Cluster.EndLeases(ctx, held, session.owner) == nil {
		_ = e.Cluster.Notify(ctx, "")
	}
}
