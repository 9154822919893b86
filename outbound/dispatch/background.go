package dispatch

import (
	"context"
	"time"
)

// laneLinger is how long an idle lane keeps what it has learned.
const laneLinger = time.Minute

// On SQLite a poll only brings back lanes that were dropped for having nothing
// to do soon. In a cluster it also finds a dead node's work.
func (d *Dispatcher) pollInterval() time.Duration {
	if d.cluster != nil {
		return 5 * time.Second
	}
	return time.Minute
}

// poll keeps a lane for each endpoint that has work before the next poll but one.
func (d *Dispatcher) poll(ctx context.Context) (time.Duration, error) {
	horizon := d.db.Now().Add(2 * d.pollInterval())
	backlogs, err := d.store.Backlogs(ctx, horizon)
	if err != nil {
		return 0, err
	}
	d.change(func(now time.Time) {
		for id, l := range d.lanes {
			idle := len(l.busy) == 0 && l.inFlight == 0 && l.tenancy == nil && now.Sub(l.active) > laneLinger
			if idle && (l.next.IsZero() || l.next.After(horizon)) {
				l.setTimer(d, time.Time{}, now)
				d.scheduler.quit(l)
				delete(d.lanes, id)
			}
		}
	})
	for _, b := range backlogs {
		d.touch(b.Application, b.Endpoint, func(l *lane, now time.Time) {
			if !l.tried && b.Failures > 0 {
				l.window, l.failures = 1, b.Failures
			}
			if b.Next.After(now) {
				l.due(b.Next)
			} else {
				d.cluster.due(l, now, false)
			}
		})
	}
	return d.pollInterval(), nil
}

// keepHouse starts the loops that poll, and that do the store's long jobs a batch at a time.
func (d *Dispatcher) keepHouse() {
	whileMore := func(interval time.Duration, batch func(context.Context) (bool, error)) chore {
		return func(ctx context.Context) (time.Duration, error) {
			if more, err := batch(ctx); err != nil || more {
				return 0, err
			}
			return interval, nil
		}
	}
	d.repeat("look for waiting deliveries", d.pollNow, d.poll)
	d.repeat("run a replay or a purge", d.tasksNow, whileMore(d.pollInterval(), d.store.RunTask))
	d.repeat("remove old history", d.sweepNow, d.store.RemoveOld)
	d.repeat("remove what has expired", nil, whileMore(time.Minute, d.store.RemoveExpired))
}

// A chore does some work, and returns how long to wait before it is called again.
type chore func(context.Context) (time.Duration, error)

// repeat calls a chore until the Dispatcher stops. A signal cuts a wait short.
func (d *Dispatcher) repeat(what string, sooner signal, runOnce chore) {
	d.background.Go(func() {
		var failures trouble
		for {
			wait, err := runOnce(d.ctx)
			if failures.note(d, what, err); err != nil {
				wait = retryPause
			}
			if !d.pause(wait, sooner) {
				return
			}
		}
	})
}
