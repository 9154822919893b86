package dispatch

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

const (
	// workerLinger is how long a worker waits for another turn. Its stack has
	// grown by then, which costs a new goroutine a good part of an attempt.
	workerLinger = time.Second
	// readsInFlight is how many reads would fill max_concurrency.
	readsInFlight = 128
)

// A turn is one step of a lane, made outside the mutex: an attempt, a read of
// its next jobs, or the return of its lease.
type turn struct {
	run    func(*Dispatcher, *turn)
	lane   *lane
	config *config
	class  class
	cost   cost
	reads  chan struct{}

	// These are the lane's, as the turn began.
	generation int
	endpoint   *outbound.Endpoint
	asOf       time.Time
	tenancy    *tenancy

	job   store.Job      // of an attempt
	query store.JobQuery // of a read
}

// ctx ends when the turn must: at a stop, or when its lease has run out.
func (t *turn) ctx(d *Dispatcher) context.Context {
	if t.tenancy != nil {
		return t.tenancy.ctx
	}
	return d.ctx
}

// pump starts turns for as long as there are lanes that want one, and room.
func (d *Dispatcher) pump(now time.Time) {
	c := d.config.Load()
	if c == nil || d.draining || d.recorder.behind() {
		return
	}
	for l := d.scheduler.next(now); l != nil; l = d.scheduler.next(now) {
		// The lane may have lost its reason since it began to wait.
		if wanted, _ := l.wants(now, c.EndpointConcurrency); wanted {
			d.begin(l, c, now)
		}
		d.reconsider(l, now)
	}
	if d.paceTimer == nil && d.scheduler.waitsForTime(now) {
		d.paceTimer = time.AfterFunc(startGap, func() { d.change(func(time.Time) { d.paceTimer = nil }) })
	}
}

func (d *Dispatcher) begin(l *lane, c *config, now time.Time) {
	t := &turn{lane: l, config: c, class: l.waitList.class(), cost: cost{slots: 1}, reads: d.otherReads,
		generation: l.generation, endpoint: l.endpoint, asOf: l.asOf, tenancy: l.tenancy}
	if t.class == quick || t.class == moderate {
		t.reads = d.quickReads
	}
	switch {
	case len(l.ready) > 0:
		t.run, t.job = (*Dispatcher).attempt, d.pop(l)
		t.cost = attemptCost(t.job.Size)
		l.busy[t.job.Message], l.active = true, now
		l.throttle(l.endpoint.ThrottleRate, now)
	case l.yielding:
		t.run, l.reading = (*Dispatcher).yield, true
	default:
		t.run, t.query = (*Dispatcher).read, d.jobQuery(l)
		// Reads wait in the scheduler, where the order is fair, not for the store.
		t.cost.slots += c.MaxConcurrency / readsInFlight
		l.reading, l.next = true, time.Time{}
	}
	l.inFlight++
	d.scheduler.begin(l.app, t.class, t.cost)
	d.working.Add(1)
	select {
	case d.idleWorkers <- t:
	default:
		go d.work(t)
	}
}

func (d *Dispatcher) jobQuery(l *lane) store.JobQuery {
	q := store.JobQuery{Endpoint: l.id, Except: slices.Collect(maps.Keys(l.busy)), Limit: min(4*l.window, d.room(l))}
	if !l.tried {
		q.Limit = l.window
	} else if !l.troubled() && d.carried < maxCarried {
		q.Carry = maxSmallPayload
	}
	return q
}

func (d *Dispatcher) work(t *turn) {
	idle := time.NewTimer(workerLinger)
	for {
		t.run(d, t)
		d.working.Done()
		idle.Reset(workerLinger)
		select {
		case t = <-d.idleWorkers:
		case <-idle.C:
			return
		}
	}
}

// end gives a turn's place back, with what f makes of its lane.
func (d *Dispatcher) end(t *turn, f func(l *lane, now time.Time)) {
	d.change(func(now time.Time) {
		t.lane.inFlight--
		d.scheduler.end(t.lane.app, t.class, t.cost)
		f(t.lane, now)
		d.reconsider(t.lane, now)
	})
}

// useStore runs f as one of the dispatcher's few uses of the store.
func (d *Dispatcher) useStore(t *turn, f func() error) error {
	t.reads <- struct{}{}
	defer func() { <-t.reads }()
	if err := d.ctx.Err(); err != nil {
		return err
	}
	return f()
}

// refresh makes sure of the turn's endpoint. On SQLite every change is
// announced; in a cluster a copy is trusted only briefly.
func (d *Dispatcher) refresh(t *turn) error {
	if t.endpoint != nil && (d.cluster == nil || time.Since(t.asOf) < endpointTrust) {
		return nil
	}
	return d.useStore(t, func() (err error) {
		t.asOf = time.Now()
		t.endpoint, err = d.store.EndpointByID(d.ctx, t.lane.id)
		return err
	})
}
