package dispatch

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

var deletedPayload = outbound.Result{Cause: outbound.CauseDeleted, Response: []byte("Not sent: the message's payload was deleted.")}

// attempt sends the turn's job, and hands the outcome to the recorder.
func (d *Dispatcher) attempt(t *turn) {
	content, err := d.content(t)
	if err == nil {
		err = d.refresh(t)
	}
	if err != nil || !d.mayStillSend(t) {
		d.putBack(t, err)
		return
	}

	o := &store.Outcome{Attempt: outbound.NewID(), Endpoint: t.endpoint, Step: outbound.Step{
		Sent: t.job.Delivery, Result: deletedPayload, Kind: t.endpoint.Kind, Schedule: t.config.Schedule, Luck: rand.Float64()}}
	if t.endpoint.Kind == outbound.Queue {
		o.Schedule = t.endpoint.Queue.Schedule
	}
	if content != nil {
		o.Result = t.config.client.Send(t.ctx(d), t.endpoint, t.job.WebhookID(), content)
	}
	if t.tenancy != nil {
		o.Owner = t.tenancy.owner
	}
	// An exit closes this process's own listeners too, which an endpoint may be.
	if ours := d.ctx.Err() != nil || d.host.Exiting(); o.Result.Status == 0 && ours || !t.tenancy.valid() && !o.Result.Succeeded() {
		d.putBack(t, nil)
		return
	}

	d.end(t, func(l *lane, now time.Time) {
		o.Ended, l.active = now, now
		l.busy[t.job.Message] = false
		if l.generation == t.generation {
			l.adopt(t.endpoint, t.asOf)
		}
		l.observe(t.class, o.Result, t.config.EndpointConcurrency, now)
		if halts(o) {
			l.halts++
		}
		if !o.Result.Succeeded() && content != nil {
			d.remember(t.job.Message, content)
		}
		d.recorder.add(o)
	})
}

// halts reports whether an outcome is about to disable its endpoint.
func halts(o *store.Outcome) bool { return o.Result.Gone() && !o.Kind.Internal() }

// mayStillSend looks again at a turn that may have waited for the store.
func (d *Dispatcher) mayStillSend(t *turn) bool {
	if t.job.Content == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		if t.lane.generation != t.generation || t.lane.halts > 0 || d.draining {
			return false
		}
	}
	return t.endpoint.Disabled == outbound.Enabled && t.tenancy.valid()
}

// putBack ends a turn whose attempt was not made, or does not count.
func (d *Dispatcher) putBack(t *turn, err error) {
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	d.unreadable.note(d, "read deliveries", err)
	d.end(t, func(l *lane, now time.Time) {
		l.release(t.job.Message)
		d.forget(l, now)
		if err != nil || d.host.Exiting() {
			l.readAfter = now.Add(retryPause)
		}
		d.cluster.checkTenancy(now)
	})
}

// content returns nil for a payload that was deleted.
func (d *Dispatcher) content(t *turn) (content *outbound.Content, err error) {
	job := t.job
	if job.Content != nil || job.Size == store.Deleted {
		return job.Content, nil
	}
	if content, ok := d.cache.Get(int64(job.Message)); ok {
		return content, nil
	}
	err = d.useStore(t, func() (err error) {
		content, err = d.store.Content(d.ctx, job.Message)
		return err
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err == nil {
		d.remember(job.Message, content)
	}
	return content, err
}

// remember offers a payload to the cache, for other endpoints and for retries.
func (d *Dispatcher) remember(message outbound.ID, c *outbound.Content) {
	d.cache.Set(int64(message), c, int64(jobBytes+cap(c.Payload)+len(c.Head)))
}
