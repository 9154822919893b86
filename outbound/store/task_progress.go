package store

import (
	"context"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// A Progress is what has become of the deliveries that a task put back on their schedule.
type Progress struct {
	Arrived int64
	// Waiting ones have not been attempted since. Retrying ones have, and failed.
	Waiting, Retrying int64
	// Lost ones were abandoned or held again.
	Lost int64
}

// Progress returns how far a replay's deliveries have come. It reads an index of those that have not
// arrived, so it costs less as the task goes on.
func (s *Store) Progress(ctx context.Context, t Task) (Progress, error) {
	p := Progress{Arrived: t.Done}
	err := s.db.Read(ctx).Query(`SELECT state, replayed, count(*) FROM deliveries WHERE task = ? AND state <> 0 GROUP BY state, replayed`,
		func(r database.Row) error {
			var state outbound.State
			var waiting bool
			var n int64
			err := r.Scan(&state, &waiting, &n)
			switch p.Arrived = max(p.Arrived-n, 0); {
			case state != outbound.Pending:
				p.Lost += n
			case waiting:
				p.Waiting += n
			default:
				p.Retrying += n
			}
			return err
		}, t.ID)
	return p, err
}

// markReplayedBy notes which task has just put some of its endpoint's deliveries back on their schedule.
func (s *Store) markReplayedBy(tx *database.Tx, t *Task, deliveries []outbound.Delivery) {
	for _, d := range deliveries {
		tx.Exec(`UPDATE deliveries SET task = ? WHERE message = ? AND endpoint = ?`, int64(t.ID), int64(d.Message), int64(d.Endpoint))
	}
}
