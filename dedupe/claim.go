package dedupe

import (
	"context"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// A Claim is the sole right to hand one id to the app. It belongs to one
// goroutine.
type Claim struct {
	webhookKeys
	deduper *Deduper
	target  int64
	window  time.Duration
	hold    hold // nil once settled
}

// acquire claims the key in the store. The caller holds the key's in-process lock (see lockKey).
func (c *Claim) acquire(ctx context.Context, deadline time.Time) error {
	d := c.deduper
	if w, ok := d.unsaved.Peek(c.key); ok {
		if err := d.store.complete(ctx, w, d.inFlight()); err != nil {
			return err
		}
		d.unsaved.Remove(c.key)
		return c.completedAt(w.target)
	}
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		held, other, err := d.store.claim(ctx, c.webhookKeys)
		switch {
		case err != nil:
			return err
		case held != nil:
			c.hold = held
			return nil
		case other.completed:
			return c.completedAt(other.target)
		case !time.Now().Before(deadline):
			return ErrInFlight
		}
		select {
		case <-time.After(min(pause, time.Until(deadline))):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (c *Claim) completion(record Record) write {
	return write{webhookKeys: c.webhookKeys, target: c.target, ttl: max(c.window, time.Millisecond), record: record}
}

func (c *Claim) completedAt(target int64) error {
	if target != c.target {
		return ErrOtherURL
	}
	return ErrDuplicate
}

// Commit records that the app has handled the id, and returns once that is
// durable. If it fails, the sender must not be told of success; this process
// then saves the id when the retry comes, and keeps that retry from the app.
//
// record is run in the same transaction if the ids are InDatabase, and else not at all.
// It is nil for an id that needs no record.
func (c *Claim) Commit(ctx context.Context, record Record) error {
	w := c.completion(record)
	err := c.deduper.store.complete(ctx, w, c.deduper.inFlight())
	if err != nil {
		c.deduper.unsaved.Add(c.key, w)
	}
	c.settle(false)
	return err
}

// CommitWith is Commit for a webhook that record stores for later: if that
// fails, nothing has handled the id, and the claim is still to be released.
//
// With ids in Redis, the record is what makes the id durable. So the ledger is
// asked first, and CommitWith may return ErrDuplicate or ErrOtherURL.
func (c *Claim) CommitWith(ctx context.Context, db *database.DB, ledger Ledger, record Record) error {
	d, w := c.deduper, c.completion(record)
	if !d.inDatabase {
		if earlier, err := ledger.Completed(ctx, c.key, c.anyBody); err != nil {
			return err
		} else if !earlier.Expires.IsZero() {
			return c.completedAt(earlier.Target)
		}
	}
	err := db.WriteNew(ctx, func(tx *database.Tx) error {
		if err := w.writeRecord(tx, db); err != nil {
			return err
		}
		d.store.completeIn(tx, w)
		return nil
	})
	if err != nil {
		return err
	}
	// If Redis misses the completion, the next copy is found in the ledger.
	c.settle(!d.inDatabase && d.store.complete(ctx, w, d.inFlight()) != nil)
	return nil
}

// Release frees the id for the next copy. After Commit it does nothing, so it
// can be deferred.
func (c *Claim) Release() { c.settle(true) }

func (c *Claim) settle(free bool) {
	if c.hold != nil {
		c.hold.end(free)
		c.hold = nil
		c.deduper.unlockKey(c.key)
	}
}
