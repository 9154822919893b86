package dedupe

import (
	"context"
	"time"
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

// acquire claims the key in the store. The caller has the key's turn.
func (c *Claim) acquire(ctx context.Context, deadline time.Time) error {
	d := c.deduper
	if target, ok := d.unsaved.Peek(c.key); ok {
		if err := c.complete(ctx, target); err != nil {
			return err
		}
		d.unsaved.Remove(c.key)
		return c.completedAt(target)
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

func (c *Claim) complete(ctx context.Context, target int64) error {
	w := write{webhookKeys: c.webhookKeys, target: target, ttl: max(c.window, time.Millisecond)}
	return c.deduper.store.complete(ctx, w, c.deduper.inFlight())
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
func (c *Claim) Commit(ctx context.Context) error {
	err := c.complete(ctx, c.target)
	if err != nil {
		c.deduper.unsaved.Add(c.key, c.target)
	}
	c.settle(false)
	return err
}

// Release frees the id for the next copy. After Commit it does nothing, so it
// can be deferred.
func (c *Claim) Release() { c.settle(true) }

func (c *Claim) settle(free bool) {
	if c.hold != nil {
		c.hold.end(free)
		c.hold = nil
		c.deduper.endTurn(c.key)
	}
}
