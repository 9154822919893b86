package dispatch

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

const (
	// recordLinger lets outcomes gather. Nobody waits for them, and a crash in
	// that time only repeats their attempts. On a busy node they gather for
	// longer, as many then share each page that is written.
	recordLinger, busyLinger = 10 * time.Millisecond, 40 * time.Millisecond
	busyBatch                = 16
	recordBatch              = 256
	// No attempt starts while maxUnrecorded outcomes wait.
	maxUnrecorded = 4096
	// No attempt to an endpoint starts while the store rejects maxRejected of its outcomes.
	maxRejected = 4
	// A rejected outcome is tried again after a pause that doubles up to longestRejectedPause.
	longestRejectedPause = 30 * time.Second
	// maxUnraised bounds the events that wait for a slow subscriber.
	maxUnraised = 1024
)

// A recorder holds outcomes until the store has them. Their deliveries stay
// busy meanwhile, so a store that cannot write causes no attempt to be repeated.
type recorder struct {
	wake     signal
	watching time.Time

	waiting  []*store.Outcome
	rejected []*rejectedOutcome
	stalled  bool // the store takes no writes
}

// A rejectedOutcome could not be recorded although the store worked, as when its
// row is damaged. It is tried again alone, so that it spoils no batch.
type rejectedOutcome struct {
	*store.Outcome
	pause   time.Duration
	retryAt time.Time
}

func (r *recorder) add(o *store.Outcome) {
	r.waiting = append(r.waiting, o)
	r.wake.send()
}

func (r *recorder) behind() bool { return r.stalled || len(r.waiting)+len(r.rejected) >= maxUnrecorded }

// record runs until the Dispatcher stops, and then writes what is left.
func (d *Dispatcher) record() {
	events := make(chan outbound.Event, maxUnraised)
	defer close(events)
	go func() {
		for event := range events {
			d.config.Load().raise(event)
		}
	}()

	var failures trouble
	for d.pause(d.retryRejected(events), d.recorder.wake) && d.pause(recordLinger, nil) {
		if d.busy() {
			d.pause(busyLinger-recordLinger, nil)
		}
		err := d.recordAll(events)
		if failures.note(d, "record attempts, so none is made", err); err != nil && d.pause(retryPause, nil) {
			d.recorder.wake.send()
		}
	}
	d.working.Wait()
	_ = d.recordAll(events) // what is not recorded is attempted again
}

func (d *Dispatcher) busy() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.recorder.waiting) >= busyBatch
}

// recordAll leaves less than a batch, and at a stop nothing.
func (d *Dispatcher) recordAll(events chan<- outbound.Event) error {
	for {
		d.mu.Lock()
		batch := slices.Clone(d.recorder.waiting[:min(len(d.recorder.waiting), recordBatch)])
		d.mu.Unlock()
		if len(batch) == 0 {
			return nil
		}
		if err := d.recordBatch(batch, events); err != nil || len(batch) < recordBatch {
			return err
		}
	}
}

// recordBatch records the first outcomes that wait. If they fail while the store
// works, it halves them until it has found those at fault, and sets those aside.
func (d *Dispatcher) recordBatch(batch []*store.Outcome, events chan<- outbound.Event) error {
	r := &d.recorder
	dequeue := func() { r.waiting, r.stalled = slices.Delete(r.waiting, 0, len(batch)), false }
	err := d.write(batch, events, dequeue)
	switch half := len(batch) / 2; {
	case err == nil:
		return nil
	case d.db.Ping(d.ctx) != nil:
		d.change(func(time.Time) { r.stalled = true })
		return err
	case half > 0:
		if err := d.recordBatch(batch[:half], events); err != nil {
			return err
		}
		return d.recordBatch(batch[half:], events)
	}
	d.logRejected(batch[0], err)
	d.change(func(now time.Time) {
		dequeue()
		r.rejected = append(r.rejected, &rejectedOutcome{batch[0], retryPause, now.Add(retryPause)})
		d.lanes[batch[0].Sent.Endpoint].rejected++
	})
	return nil
}

// retryRejected tries rejected outcomes that are due until one fails, and returns
// how long until the next is due. Only the recorder's goroutine changes their list.
func (d *Dispatcher) retryRejected(events chan<- outbound.Event) time.Duration {
	r := &d.recorder
	for len(r.rejected) > 0 && d.ctx.Err() == nil {
		first := slices.MinFunc(r.rejected, func(a, b *rejectedOutcome) int { return a.retryAt.Compare(b.retryAt) })
		if wait := first.retryAt.Sub(d.db.Now()); wait > 0 {
			return wait
		}
		err := d.write([]*store.Outcome{first.Outcome}, events, func() {
			r.rejected = slices.DeleteFunc(r.rejected, func(o *rejectedOutcome) bool { return o == first })
			d.lanes[first.Sent.Endpoint].rejected--
		})
		if err != nil {
			first.pause = min(2*first.pause, longestRejectedPause)
			first.retryAt = d.db.Now().Add(first.pause)
			return retryPause
		}
	}
	return time.Hour
}

// write records outcomes in one transaction. If that succeeds it calls dequeue
// under the mutex, and frees their deliveries.
func (d *Dispatcher) write(batch []*store.Outcome, events chan<- outbound.Event, dequeue func()) error {
	c := d.config.Load()
	policy := outbound.HealthPolicy{DisableAfter: c.DisableAfter, Watching: d.recorder.watching}
	raised, err := d.store.Record(context.Background(), batch, policy, c.notify)
	if err != nil {
		return err
	}
	d.change(func(now time.Time) {
		dequeue()
		for _, o := range batch {
			l := d.lanes[o.Sent.Endpoint]
			l.release(o.Sent.Message)
			if at, waiting := o.After.Wake(now); waiting && !o.Removed {
				l.due(at)
			}
			if halts(o) {
				l.halts--
			}
			d.reconsider(l, now)
		}
	})
	for _, o := range batch {
		d.logOutcome(o)
		d.host.Attempted(o)
	}
	for _, event := range raised {
		d.logEvent(event)
		select {
		case events <- event:
		default:
			d.host.Log.Warn("an event's subscribers are too slow, and miss it", zap.String("reason", "event_dropped"))
		}
	}
	return nil
}
