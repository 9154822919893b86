package store

import (
	"context"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/audit"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

const (
	// sweepLock lets one node at a time remove history. Two that each removed
	// one of a message's deliveries would both leave the message.
	sweepLock = 0x7377656570 // "sweep"
	// expiryLock keeps nodes from erasing the same payloads.
	expiryLock = 0x657870697279 // "expiry"
	tasksKept  = 24 * time.Hour
	// sweepPause is the wait after a batch that left nothing to remove. On a busy node history is then removed
	// in small batches, for which publishers hardly wait, and new messages take the freed pages at once.
	sweepPause = 15 * time.Millisecond
)

// RemoveOld removes one batch of the history that is older than the retention, and returns how long it can
// wait before the next.
func (s *Store) RemoveOld(ctx context.Context) (wait time.Duration, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		wait = time.Second
		if got, err := tx.TryLock(sweepLock); !got {
			return err
		}
		retention, err := database.Retention(tx)
		if err != nil {
			return err
		}
		cutoff := s.now() - retention.Milliseconds()
		settled, err := lockDeliveries(tx, s.db.SkipLocked(), `settled < ? ORDER BY settled`, cutoff)
		if err != nil {
			return err
		}
		old, err := withinBatchBytes(s, tx, settled, func(d outbound.Delivery) outbound.ID { return d.Message })
		if err != nil {
			return err
		}
		removeDeliveries(tx, old)
		removed := make([]outbound.ID, len(old))
		for i, d := range old {
			removed[i] = d.Message
		}
		if len(removed) > 0 {
			tx.Exec(`DELETE FROM messages WHERE `+s.db.In("id")+` AND NOT EXISTS (SELECT 1 FROM deliveries WHERE message = id)`, database.List(s.db, removed))
		}
		unrouted, more, err := s.messageBatch(tx, `SELECT id FROM messages WHERE unrouted < ? ORDER BY unrouted LIMIT ?`, cutoff, batchSize)
		if len(unrouted) > 0 {
			tx.Exec(`DELETE FROM messages WHERE `+s.db.In("id"), database.List(s.db, unrouted))
		}
		s.removeExpiries(tx, append(removed, unrouted...))
		switch {
		case more || len(old) < len(settled) || len(settled) == batchSize:
			wait = 0
		case len(old)+len(unrouted) > 0:
			wait = sweepPause
		default:
			wait = min(max(retention/10, wait), time.Minute)
		}
		return err
	})
	return wait, err
}

var (
	deleteDeliveries = database.BulkDelete("deliveries", "message, endpoint")
	deleteAttempts   = database.BulkDelete("attempts", "message, endpoint")
)

func removeDeliveries(tx *database.Tx, deliveries []outbound.Delivery) {
	for _, d := range deliveries {
		deleteDeliveries.Add(tx, int64(d.Message), int64(d.Endpoint))
		deleteAttempts.Add(tx, int64(d.Message), int64(d.Endpoint))
		count(tx, d.Endpoint, d.State, -1)
	}
}

// RemoveExpired removes one batch of expired rows from each of the tables in expiries, such as tokens and
// stored answers, and reports whether more may be left.
func (s *Store) RemoveExpired(ctx context.Context) (more bool, err error) {
	// Rows that are dated by the wall clock are removed only once the steady clock has passed that time too.
	return s.removeExpired(ctx, time.UnixMilli(min(s.now(), time.Now().UnixMilli())))
}

// An expiry selects the expired rows of one table.
type expiry struct {
	table, key, condition string
	args                  []any
}

func (s *Store) expiries(now time.Time) []expiry {
	return []expiry{
		{"answers", "key", `expires < ?`, []any{s.now()}},
		{"tokens", "hash", `expires < ?`, []any{now.UnixMilli()}},
		{"audit", "id", `id < ?`, []any{timeid.FirstAt(now.Add(-audit.Kept))}},
		{"tasks", "id", `id < ? AND status <> 'running'`, []any{timeid.FirstAt(now.Add(-tasksKept))}},
		{"activity", "hour, application, shard", `hour < ?`, []any{hourOf(now.Add(-ActivityKept))}},
		{"delivery_counts", "endpoint, shard", `NOT EXISTS (SELECT 1 FROM endpoints e WHERE e.id = delivery_counts.endpoint)
			AND NOT EXISTS (SELECT 1 FROM deliveries d WHERE d.state IN (0, 1, 2, 4) AND d.endpoint = delivery_counts.endpoint)`, nil},
		{"leases", "endpoint", `NOT EXISTS (SELECT 1 FROM endpoints e WHERE e.id = leases.endpoint)
			AND NOT EXISTS (SELECT 1 FROM destinations d WHERE d.id = leases.endpoint)`, nil},
	}
}

func (s *Store) removeExpired(ctx context.Context, now time.Time) (more bool, err error) {
	// Some of these conditions look at every endpoint, and publishers would wait for that
	// in the writer. So a reader first finds the tables that have anything to remove.
	var found []expiry
	for _, e := range s.expiries(now) {
		var exist bool
		if err := s.db.Read(ctx).Get(`SELECT EXISTS (SELECT 1 FROM `+e.table+` WHERE `+e.condition+`)`, e.args...).Scan(&exist); err != nil {
			return false, err
		}
		if exist {
			found = append(found, e)
		}
	}
	if len(found) == 0 {
		return false, nil
	}
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		more = false
		if got, err := tx.TryLock(sweepLock); !got {
			return err
		}
		for _, e := range found {
			tx.ExecThen(func(removed int64) { more = more || removed >= batchSize },
				`DELETE FROM `+e.table+` WHERE (`+e.key+`) IN (SELECT `+e.key+` FROM `+e.table+` WHERE `+e.condition+` LIMIT ?)`, append(e.args, batchSize)...)
		}
		return tx.Flush()
	})
	return more, err
}
