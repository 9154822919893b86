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
	// sweepPause follows a batch that has caught up. On a busy node the history then goes in
	// small batches, for which publishers hardly wait, and new messages take the freed pages at once.
	sweepPause = 15 * time.Millisecond
)

// RemoveOld removes one batch of the history that retention has let go, and
// returns how long it can wait before the next.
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

// RemoveExpired removes one batch of each smaller thing that has had its day,
// and reports whether more may be left.
func (s *Store) RemoveExpired(ctx context.Context) (more bool, err error) {
	// What is dated by the wall clock goes only once both clocks agree.
	return s.removeExpired(ctx, time.UnixMilli(min(s.now(), time.Now().UnixMilli())))
}

func (s *Store) removeExpired(ctx context.Context, now time.Time) (more bool, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		more = false
		if got, err := tx.TryLock(sweepLock); !got {
			return err
		}
		remove := func(table, key, condition string, args ...any) {
			tx.ExecThen(func(removed int64) { more = more || removed >= batchSize },
				`DELETE FROM `+table+` WHERE (`+key+`) IN (SELECT `+key+` FROM `+table+` WHERE `+condition+` LIMIT ?)`, append(args, batchSize)...)
		}
		remove("answers", "key", `expires < ?`, s.now())
		remove("tokens", "hash", `expires < ?`, now.UnixMilli())
		remove("audit", "id", `id < ?`, timeid.FirstAt(now.Add(-audit.Kept)))
		remove("tasks", "id", `id < ? AND status <> 'running'`, timeid.FirstAt(now.Add(-tasksKept)))
		remove("activity", "hour, application, shard", `hour < ?`, hourOf(now.Add(-ActivityKept)))
		remove("delivery_counts", "endpoint, shard", `NOT EXISTS (SELECT 1 FROM endpoints e WHERE e.id = delivery_counts.endpoint)
			AND NOT EXISTS (SELECT 1 FROM deliveries d WHERE d.state IN (0, 1, 2, 4) AND d.endpoint = delivery_counts.endpoint)`)
		remove("leases", "endpoint", `NOT EXISTS (SELECT 1 FROM endpoints e WHERE e.id = leases.endpoint)
			AND NOT EXISTS (SELECT 1 FROM destinations d WHERE d.id = leases.endpoint)`)
		return tx.Flush()
	})
	return more, err
}
