package store

import (
	"context"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

const (
	// clockSlack covers the difference between two nodes' steady clocks.
	clockSlack = time.Second
	// resumeFor is how long after an endpoint's return held deliveries are looked
	// for. A transaction that began before it can still add some.
	resumeFor = 10 * time.Second
	// resumeRound bounds how long one endpoint's backlog delays the next heartbeat.
	resumeRound = time.Second
)

// resume sends what was held for an endpoint after its ResumeAfter, and clears
// that field once no more can come. It is called at each heartbeat until then.
func (s *Store) resume(ctx context.Context, e *outbound.Endpoint) error {
	lastRound := e.Disabled != outbound.Enabled || time.Since(e.Updated).Abs() > resumeFor
	for began, more := time.Now(), true; more; {
		var err error
		if more, err = s.resumeBatch(ctx, e); err != nil || more && time.Since(began) > resumeRound {
			return err
		}
	}
	if !lastRound {
		return nil
	}
	_, err := s.UpdateEndpoint(ctx, e.ID, func(e *outbound.Endpoint) error {
		if e.Disabled != outbound.DisabledRemoved {
			e.ResumeAfter = time.Time{}
		}
		return nil
	})
	return err
}

func (s *Store) resumeBatch(ctx context.Context, e *outbound.Endpoint) (more bool, err error) {
	// The search may pass over many older deliveries, so the writer does not make it.
	messages, err := database.All(s.db.Read(ctx), database.Column[outbound.ID],
		`SELECT message FROM deliveries WHERE endpoint = ? AND state = ? AND settled > ? LIMIT ?`,
		e.ID, outbound.Held, e.ResumeAfter.UnixMilli(), batchSize)
	if err != nil || len(messages) == 0 {
		return false, err
	}
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		if _, err := s.lockEnabled(tx, e.ID); err != nil {
			return err
		}
		held, err := lockDeliveries(tx, s.db.ForUpdate(), `endpoint = ? AND state = ? AND `+s.db.In("message"),
			e.ID, outbound.Held, database.List(s.db, messages))
		now := s.now()
		for _, d := range held {
			next := d
			next.State = outbound.Pending
			updateDelivery(tx, d, next, now)
		}
		tx.AfterCommit(func() { s.watcher.Due(e.Application, e.ID) })
		return err
	})
	if isDisabledOrDeleted(err) {
		return false, nil
	}
	return len(messages) == batchSize, err
}
