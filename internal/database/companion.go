package database

import (
	"context"
	"sync/atomic"
)

// A companion is a write, such as an audit entry, that is committed together with a change which other code makes.
type companion struct {
	write     func(*Tx) error
	outer     *companion
	committed atomic.Bool
	// writtenBy is the open transaction that runs this write, and may yet be rolled back. Only the writer's goroutine
	// uses it.
	writtenBy *Tx
}

type companionKey struct{}

// WithCompanion returns a context under which the first Write that changes something
// also runs write, after its own function and in its transaction. So both are stored
// or neither is, as a change and its entry in the audit log must be.
func WithCompanion(ctx context.Context, write func(*Tx) error) context.Context {
	return context.WithValue(ctx, companionKey{}, &companion{write: write, outer: companionOf(ctx)})
}

func companionOf(ctx context.Context) *companion {
	c, _ := ctx.Value(companionKey{}).(*companion)
	return c
}

// withCompanions returns f, followed by the companions in ctx that are not stored yet.
func withCompanions(ctx context.Context, f func(*Tx) error) func(*Tx) error {
	innermost := companionOf(ctx)
	if innermost == nil {
		return f
	}
	return func(tx *Tx) error {
		// The companions are reserved before f runs, so that a Write nested in f does not run them before f has finished.
		var own []*companion
		for c := innermost; c != nil; c = c.outer {
			if !c.committed.Load() && c.writtenBy != tx {
				own, c.writtenBy = append(own, c), tx
			}
		}
		before := tx.job.writes
		err := f(tx)
		changed := tx.job.writes > before
		for _, c := range own {
			if err == nil && changed {
				err = tx.withAuditRoom(c.write)
				tx.AfterCommit(func() { c.committed.Store(true) })
			} else {
				c.writtenBy = nil
			}
		}
		return err
	}
}
