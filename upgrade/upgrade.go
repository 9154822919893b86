// Package upgrade moves what webhook_queue stored under schema 1 into the tables of
// package inbound/store. There a queue was an endpoint of the application
// caddy.queue, and a queued webhook was a message. No SQL migration can move them,
// since the heads of those messages are encrypted.
//
// It has two steps. [Begin] makes a destination for each endpoint, in one
// transaction. [Upgrade.Step] then moves the webhooks a batch at a time, while the
// gateway runs: the backlog first, and then the history. Each batch is a transaction
// that also deletes what it has moved, so a kill at any point loses nothing, and
// several nodes can share the work.
package upgrade

import (
	"context"
	"encoding/json"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

const (
	queueApplication = "caddy.queue"
	// planSetting holds the queues, as JSON, until all their webhooks have moved.
	planSetting = "queue_upgrade"
	// advisoryLock lets one node at a time take a step.
	advisoryLock = 0x75706772616465 // "upgrade"
	// logInterval is how often progress is logged.
	logInterval = 5 * time.Second
)

// A queue is one of schema 1's endpoints, and the destination that it has become.
type queue struct {
	Endpoint    timeid.ID `json:"endpoint"`
	Destination timeid.ID `json:"destination"`
	Source      string    `json:"source"`
}

// An Upgrade is the work that is left.
type Upgrade struct {
	store  *store.Store
	db     *database.DB
	log    *zap.Logger
	queues []queue
	// batchSize bounds the webhooks in one transaction.
	batchSize int
	// Moved is called with each destination that has been given a backlog.
	Moved func(destination timeid.ID)

	// total is how many webhooks were left at Begin, and done how many of them this node has moved.
	done, total int64
	logged      time.Time
}

// Begin returns nil if there is nothing to do. The database must have its keys.
func Begin(ctx context.Context, s *store.Store, log *zap.Logger) (*Upgrade, error) {
	u := &Upgrade{store: s, db: s.DB(), log: log, batchSize: 256}
	plan, err := database.Setting(u.db.Read(ctx), planSetting)
	var found bool
	if err == nil {
		err = u.db.Read(ctx).Get(`SELECT EXISTS (SELECT 1 FROM applications WHERE uid = ?)`, queueApplication).Scan(&found)
	}
	if err == nil && found {
		err = u.db.Write(ctx, makeDestinations)
	}
	if err == nil && plan == nil {
		plan, err = database.Setting(u.db.Read(ctx), planSetting) // another node may just have written it
	}
	if err != nil || plan == nil {
		return nil, err
	}
	if err := json.Unmarshal(plan, &u.queues); err != nil {
		return nil, err
	}
	return u, u.db.Read(ctx).Get(`SELECT CAST(coalesce(sum(delivered + pending + abandoned + held), 0) AS BIGINT) FROM delivery_counts
		WHERE `+u.db.In("endpoint"), u.endpoints()).Scan(&u.total)
}

func (u *Upgrade) endpoints() string {
	ids := make([]timeid.ID, len(u.queues))
	for i, q := range u.queues {
		ids[i] = q.Endpoint
	}
	return database.List(u.db, ids)
}

// Step moves one batch, and reports whether more may be left.
func (u *Upgrade) Step(ctx context.Context) (more bool, err error) {
	moved := 0
	err = u.db.Write(database.WithSize(ctx, database.BatchBytes), func(tx *database.Tx) (err error) {
		tx.Lock(advisoryLock)
		more = true
		if moved, err = u.moveSome(tx); moved == 0 && err == nil {
			more, err = u.finish(tx)
		}
		return err
	})
	if err != nil {
		return true, err
	}
	if u.done += int64(moved); !more {
		u.log.Info("all queued webhooks are now receipts", zap.String("reason", "upgrade_finished"), zap.Int64("moved", u.done))
	} else if time.Since(u.logged) >= logInterval {
		u.logged = time.Now()
		u.log.Info("turning queued webhooks into receipts", zap.String("reason", "upgrade_progress"),
			zap.Int64("moved", u.done), zap.Int64("total", max(u.total, u.done)))
	}
	return more, nil
}

// finish deletes the endpoints and the plan, unless a webhook is left. moveSome looks
// at one state after another, and misses one whose state another node changes meanwhile.
func (u *Upgrade) finish(tx *database.Tx) (left bool, err error) {
	endpoints := u.endpoints()
	err = tx.Get(`SELECT EXISTS (SELECT 1 FROM deliveries WHERE state IN (0, 1, 2, 4) AND `+u.db.In("endpoint")+`)`, endpoints).Scan(&left)
	if err == nil && !left {
		tx.Exec(`DELETE FROM endpoints WHERE `+u.db.In("id"), endpoints)
		tx.Exec(`DELETE FROM outages WHERE `+u.db.In("endpoint"), endpoints)
		tx.Exec(`DELETE FROM delivery_counts WHERE `+u.db.In("endpoint"), endpoints)
		tx.Exec(`DELETE FROM settings WHERE name IN (?, ?)`, planSetting, forgottenSetting)
	}
	return left, err
}
