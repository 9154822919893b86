package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/delivery"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// backlog is the store, as the engine sees it. A target is an endpoint, its
// group is its application, and a job's id is that of its message.
type backlog struct{ d *Dispatcher }

func (b backlog) Waiting(ctx context.Context, before time.Time) ([]delivery.Waiting, error) {
	return b.d.store.Backlogs(ctx, before)
}

// Target returns an endpoint to send to, or nil if nothing is to be sent to it. For one that is disabled or
// deleted, it also moves a batch of its waiting deliveries to the state Held.
func (b backlog) Target(ctx context.Context, id outbound.ID) (delivery.Target, error) {
	e, err := b.d.store.EndpointByID(ctx, id)
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && e.Disabled != outbound.Enabled:
		more, err := b.d.store.Hold(ctx, id)
		if more {
			b.d.engine.Due(0, id) // the engine knows the group of a target that it asks about
		}
		return nil, err
	case err != nil:
		return nil, err
	case e.Kind == outbound.FormerQueue, b.d.Settings().NotifyOnly && (e.Kind != outbound.Notify || !b.d.Settings().Notifies()):
		return nil, nil
	}
	return target{b.d, e}, nil
}

func (b backlog) Due(ctx context.Context, q delivery.Query) ([]delivery.Job, time.Time, error) {
	read := b.d.store.Jobs
	if q.Ordered {
		read = b.d.store.OrderedJobs
	}
	stored, next, err := read(ctx, store.JobQuery{Endpoint: q.Target, Except: q.Except, Limit: q.Limit, MaxContent: q.MaxContent})
	jobs := make([]delivery.Job, len(stored))
	for i, job := range stored {
		jobs[i] = engineJob(job)
	}
	return jobs, next, err
}

func engineJob(stored store.Job) delivery.Job {
	job := delivery.Job{ID: stored.Message, Size: stored.Size, Retry: stored.Tries > 0, Delivery: stored.Delivery}
	if stored.Content != nil {
		job.Content = stored.Content
	}
	return job
}

func (b backlog) Content(ctx context.Context, message outbound.ID) (delivery.Content, error) {
	switch content, err := b.d.store.Content(ctx, message); {
	case errors.Is(err, store.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return content, nil
	}
}

func (b backlog) Record(ctx context.Context, batch []*delivery.Outcome) error {
	d, settings := b.d, b.d.Settings()
	outcomes := make([]*store.Outcome, len(batch))
	for i, ended := range batch {
		outcomes[i] = ended.Report.(report).Outcome
		outcomes[i].Ended, outcomes[i].Owner = ended.Ended, ended.Owner
	}
	policy := outbound.HealthPolicy{DisableAfter: settings.DisableAfter, Watching: d.started}
	events, err := d.store.Record(ctx, outcomes, policy, settings.Notifies())
	if err != nil {
		return err
	}
	now := d.db.Now()
	for i, o := range outcomes {
		if at, waiting := o.After.Wake(now); waiting && !o.Removed {
			batch[i].Next = at
		}
		d.logOutcome(o)
		d.host.Attempted(o)
	}
	for _, event := range events {
		d.logEvent(event)
		d.host.Raise(event)
	}
	return nil
}

func (b backlog) Ping(ctx context.Context) error { return b.d.db.Ping(ctx) }
