// Package delivery decides which delivery is attempted next, and when. It serves
// both directions, and knows neither: a target is a customer's endpoint or a
// queue's destination, and each direction supplies a [Backlog] of its own.
//
// The backlog is on disk. Memory holds a few due deliveries for each target that
// has work now or soon, and what its attempts have shown of it.
//
// Start at scheduler.go, a state machine with no lock, clock or goroutine. It
// keeps targets (target.go) and their queues (queue.go), and picks among them
// (fairness.go) within the node's budgets (budget.go). The [Engine] drives it:
// workers carry out its tasks (worker.go), outcomes are written in batches
// (recorder.go), and in a cluster one node at a time has a target (leases.go).
package delivery

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

// An ID names a target, a group of targets, or a job.
type ID = timeid.ID

// A Backlog is one direction's stored deliveries. Its times are on the clock of Options.Now.
type Backlog interface {
	// Waiting returns the targets that have a delivery due before a time.
	Waiting(ctx context.Context, before time.Time) ([]Waiting, error)
	// Target returns a target as it stands now, or nil if this node may send it nothing.
	Target(ctx context.Context, id ID) (Target, error)
	// Due returns a target's most overdue jobs, and when the next after them is
	// due: the zero time if there is none.
	Due(ctx context.Context, q Query) (jobs []Job, next time.Time, err error)
	// Content returns what a job sends, or nil if that has been erased.
	Content(ctx context.Context, job ID) (Content, error)
	// Record stores outcomes in one transaction, and sets the Next of each.
	Record(ctx context.Context, outcomes []*Outcome) error
	// Ping checks the store after Record has failed, to tell an outage from an outcome that the store rejects.
	Ping(ctx context.Context) error
}

// Waiting is a target with stored deliveries.
type Waiting struct {
	Group, Target ID
	// Next is when the first of them is due.
	Next time.Time
	// Failures is how many of its attempts have failed since one succeeded.
	Failures int
}

// A Query asks for a target's most overdue jobs.
type Query struct {
	Target ID
	// Retries asks for retries in place of first attempts. It is set only under Options.SeparateRetries.
	Retries bool
	// Ordered is the Ordered field of the target's Policy.
	Ordered bool
	Except  []ID
	Limit   int
	// MaxContent is the size up to which a job comes with its Content.
	MaxContent int
}

// A Target is where deliveries go, as it stood when it was read.
type Target interface {
	Policy() Policy
	// Attempt sends a job once, and returns within the target's timeout. A job
	// without Content has been erased, and is only reported as such.
	Attempt(ctx context.Context, job Job) Report
}

// A Policy is a target's limits on concurrency, rate and order.
type Policy struct {
	// Concurrency is the most attempts in flight.
	Concurrency int
	// Interval is the least time between the starts of two attempts.
	Interval time.Duration
	// Ordered has its jobs sent as the Backlog gives them, each only once the one
	// before has been recorded. After a failure the Backlog is asked again.
	Ordered bool
	// Revision grows with each change to the target, and Epoch with each change
	// after which earlier attempts say nothing of its health.
	Revision, Epoch int64
}

// A Job is a delivery whose next attempt is due.
type Job struct {
	// ID identifies the message or receipt that is sent. Jobs for several targets may share it, and its Content.
	ID ID
	// Size is the payload's length, or Erased.
	Size int
	// Retry is set if the delivery has been attempted before.
	Retry bool
	// Content is nil until it has been read.
	Content Content
	// Delivery is the Backlog's own record, which the Engine only hands back.
	Delivery any
}

// Erased is the Size of a payload that is gone.
const Erased = -1

// Content is what an attempt sends. It is shared, and never changed.
type Content interface {
	// MemorySize is about how many bytes it holds.
	MemorySize() int
}

// A Report is the result of an attempt, in a type that the Backlog defines.
type Report interface {
	Verdict() Verdict
	// LogFields name the delivery in the log.
	LogFields() []zap.Field
}

// A Verdict is what the scheduler learns from an attempt.
type Verdict struct {
	Succeeded bool
	// Overloaded is set if fewer attempts might serve the target better.
	Overloaded, TimedOut bool
	// Answered is set if the target itself replied, whatever it said.
	Answered bool
	// NotSent is set if there was nothing to send.
	NotSent bool
	// Halts stops the target's attempts until this one has been recorded.
	Halts    bool
	Duration time.Duration
}

// An Outcome is an attempt that has ended, on its way to the Backlog.
type Outcome struct {
	Report
	Ended time.Time
	// Owner had the target's lease when the attempt began. It is 0 outside a cluster.
	Owner ID

	// Next is when the delivery is due again, or zero if it is not.
	Next time.Time
	// NextIsRetry is set if the delivery's next Job will have Retry set.
	NextIsRetry bool

	target *target
	job    ID
	// halts is set if the target's next attempt waits until this is recorded, and
	// ordered if that is because its Policy is Ordered.
	halts, ordered bool
}

// A Cluster lets the nodes that share a Backlog agree on which of them delivers
// to a target. That is what makes a target's Policy hold for all of them together.
type Cluster interface {
	// Lease takes a target for owner, for at least term, unless another has it.
	Lease(ctx context.Context, target, owner ID, term time.Duration) (got bool, err error)
	// RenewLeases returns the targets that owner still had.
	RenewLeases(ctx context.Context, targets []ID, owner ID, term time.Duration) (kept []ID, err error)
	EndLeases(ctx context.Context, targets []ID, owner ID) error
	// Notify sends a text to every node. It may be lost.
	Notify(ctx context.Context, text string) error
	// Listen calls heard with each text until ctx ends, and with "" whenever some may have been missed.
	Listen(ctx context.Context, heard func(text string))
}
