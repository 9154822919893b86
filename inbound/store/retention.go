package store

import (
	"context"
	"errors"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

const (
	// sweepLock lets one node at a time remove what is old.
	sweepLock = 0x7265636569707473 // "receipts"
	tasksKept = 24 * time.Hour
)

// RemoveOld removes one batch of the requests whose retention has ended, and one
// of the receipts that have expired. It reports whether more may be left.
func (s *Store) RemoveOld(ctx context.Context) (more bool, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		more = false
		if got, err := tx.TryLock(sweepLock); !got {
			return err
		}
		moreRequests, err := s.removeOldRequests(tx)
		if err != nil {
			return err
		}
		expired, err := database.All(tx, database.Column[inbound.ID],
			`SELECT id FROM receipts WHERE retained_by IS NULL AND expires < ? ORDER BY expires LIMIT ?`+s.db.SkipLocked(), s.now(), batchSize)
		if more = moreRequests || len(expired) == batchSize; len(expired) > 0 {
			list := database.List(s.db, expired)
			tx.Exec(`DELETE FROM receipts WHERE `+s.db.In("id"), list)
			tx.Exec(`DELETE FROM queue_deliveries WHERE `+s.db.In("receipt"), list)
			tx.Exec(`DELETE FROM queue_attempts WHERE `+s.db.In("receipt"), list)
		}
		return err
	})
	return more, err
}

func (s *Store) removeOldRequests(tx *database.Tx) (more bool, err error) {
	usual, err := database.Retention(tx)
	if err != nil {
		return false, err
	}
	var destination inbound.ID
	var cutoff int64
	err = tx.Get(`SELECT id, cutoff FROM (SELECT id, ? - coalesce(nullif(retention, 0), ?) AS cutoff FROM destinations) d
		WHERE (SELECT min(settled) FROM receipts WHERE retained_by = d.id AND settled IS NOT NULL) < cutoff LIMIT 1`,
		s.now(), usual.Milliseconds()).Scan(&destination, &cutoff)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var old []inbound.ID
	var bytes int64
	err = tx.Query(`SELECT id, size FROM receipts WHERE retained_by = ? AND settled < ? ORDER BY settled LIMIT ?`+s.db.SkipLocked(),
		func(r database.Row) error {
			var id inbound.ID
			var size int64
			err := r.Scan(&id, &size)
			// Deleting a body writes as much again, since SQLite zeroes it.
			if bytes += size; len(old) == 0 || bytes <= database.BatchBytes {
				old = append(old, id)
			}
			return err
		}, destination, cutoff, batchSize)
	s.removeRequests(tx, old...)
	tx.Exec(`UPDATE receipts SET retained_by = NULL, settled = NULL WHERE `+s.db.In("id"), database.List(s.db, old))
	return len(old) > 0, err
}

// RemoveExpired removes old hourly counts, finished tasks and the announcements of nodes that have stopped.
func (s *Store) RemoveExpired(ctx context.Context) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		if got, err := tx.TryLock(sweepLock); !got {
			return err
		}
		// Counts and tasks are dated by the wall clock, which may be wrong. They are removed only when they are old by the
		// steady clock too.
		now := time.UnixMilli(min(s.now(), time.Now().UnixMilli()))
		tx.Exec(`DELETE FROM receipt_counts WHERE hour < ?`, hourOf(now.Add(-CountsKept)))
		tx.Exec(`DELETE FROM queue_tasks WHERE updated < ? AND status <> 'running'`, now.Add(-tasksKept).UnixMilli())
		tx.Exec(`DELETE FROM destination_nodes WHERE seen < ?`, s.now()-time.Hour.Milliseconds())
		return nil
	})
}
