// Package background runs a store's maintenance loops, logs their failures and stops them together. Start at
// [Group.Repeat].
package background

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// RetryPause follows a failure of the store.
const RetryPause = 500 * time.Millisecond

// A Signal wakes a loop.
type Signal chan struct{}

// NewSignal returns a Signal that remembers one Send until it is heard.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// A Group is goroutines that end together.
type Group struct {
	// Ctx ends with Cancel.
	Ctx    context.Context
	Cancel context.CancelFunc
	sync.WaitGroup
	log *zap.Logger
}

// NewGroup returns a Group that logs its loops' failures.
func NewGroup(log *zap.Logger) *Group {
	g := &Group{log: log}
	g.Ctx, g.Cancel = context.WithCancel(context.Background())
	return g
}

// Stop ends the goroutines, and waits for them.
func (g *Group) Stop() {
	g.Cancel()
	g.Wait()
}

// Pause waits for a while or for a signal, and reports false once the Group is cancelled.
func (g *Group) Pause(while time.Duration, or Signal) bool {
	select {
	case <-time.After(while):
	case <-or:
	case <-g.Ctx.Done():
	}
	return g.Ctx.Err() == nil
}

// A Step does some work, and returns how long to wait before it is called again.
type Step func(context.Context) (time.Duration, error)

// WhileMore makes a Step that runs batch until it has no more to do, and again after each interval.
func WhileMore(interval time.Duration, batch func(context.Context) (more bool, err error)) Step {
	return func(ctx context.Context) (time.Duration, error) {
		if more, err := batch(ctx); err != nil || more {
			return 0, err
		}
		return interval, nil
	}
}

// Repeat calls runOnce until the Group stops. A signal cuts a wait short. what
// follows "cannot" in the log.
func (g *Group) Repeat(what string, sooner Signal, runOnce Step) {
	g.Go(func() {
		failures := g.Failures(what)
		for {
			wait, err := runOnce(g.Ctx)
			if failures.Note(err); err != nil {
				wait = RetryPause
			}
			if !g.Pause(wait, sooner) {
				return
			}
		}
	})
}

// A FailureLog logs the first of each run of failures of one kind of work.
type FailureLog struct {
	group   *Group
	what    string
	failing atomic.Bool
}

// Failures returns a FailureLog. what follows "cannot" in the log.
func (g *Group) Failures(what string) *FailureLog { return &FailureLog{group: g, what: what} }

// Note takes the result of one try.
func (f *FailureLog) Note(err error) {
	if was := f.failing.Swap(err != nil); err != nil && !was && f.group.Ctx.Err() == nil {
		f.group.log.Error("cannot "+f.what+", and will keep trying", zap.String("reason", "store_unavailable"), zap.Error(err))
	}
}
