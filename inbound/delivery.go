package inbound

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/delivery"
	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
)

// A State is where a delivery stands. The numbers are stored.
//
//	          ┌──────── resend, replay ────────┐
//	          ▼                                │
//	queue ─▶ Pending ── 2xx ─────────────▶ Made
//	          ├─────── give_up_after ────▶ Abandoned
//	          └─────── discard ──────────▶ Discarded
//
// A pending delivery is called held while no running config has its destination.
type State int

// The states.
const (
	Made State = iota
	Pending
	Abandoned
	Discarded
)

// States has the name of each State, in order.
var States = []string{"delivered", "pending", "abandoned", "discarded"}

func (s State) String() string { return States[s] }

// Unsent reports whether a delivery in this state keeps its request from being removed.
func (s State) Unsent() bool { return s == Pending || s == Abandoned }

// A Delivery is one queued webhook on its way to one destination. Its times are on the steady clock.
type Delivery struct {
	Receipt, Destination ID
	State                State
	// Retry is set if it waits among the retries, which cannot crowd out first attempts.
	Retry bool
	// Manual is set if someone asked for its next attempt.
	Manual bool
	// Tries counts its failed attempts since it was queued or sent again.
	Tries            int
	Due, LastFailure time.Time
	// FailingFor is the time from the first failed attempt to the last, without the time that the destination was
	// paused or held.
	FailingFor time.Duration
	// Revision grows with each change.
	Revision int64
}

// Failing returns for how long a delivery has been failing, given since when its
// destination has been neither paused nor held.
func (d Delivery) Failing(now, activeSince time.Time) time.Duration {
	if d.Tries == 0 {
		return 0
	}
	return d.FailingFor + max(min(now.Sub(d.LastFailure), now.Sub(activeSince)), 0)
}

// SentAgain returns the delivery at the start of a new schedule.
func (d Delivery) SentAgain(due time.Time, amongRetries bool) Delivery {
	return Delivery{Receipt: d.Receipt, Destination: d.Destination, State: Pending, Retry: amongRetries, Manual: true, Due: due, Revision: d.Revision + 1}
}

// In returns the delivery in another state.
func (d Delivery) In(state State) Delivery {
	d.State, d.Manual = state, false
	d.Revision++
	return d
}

// A Step is an attempt that has ended, and the policy that it was made under.
type Step struct {
	// Sent is the delivery as the attempt began.
	Sent   Delivery
	Result httpresult.Result
	Ended  time.Time
	// ActiveSince is since when the destination has been neither paused nor held.
	ActiveSince time.Time
	Schedule    delivery.Schedule
	GiveUpAfter time.Duration
	// Luck is a random number in [0, 1), for the jitter.
	Luck float64
}

// Apply returns what the attempt makes of a delivery, which someone may have
// changed while it was in flight. Applying a step twice does no harm.
func (s Step) Apply(d Delivery) Delivery {
	changed := d.Revision != s.Sent.Revision
	switch {
	case changed && (d.State == Pending || d.State == Made || !s.Result.Succeeded()):
		return d
	case s.Result.Succeeded():
		return d.In(Made)
	case s.Result.Cause == httpresult.CauseDeleted:
		return d.In(Discarded)
	}
	d.FailingFor = d.Failing(s.Ended, s.ActiveSince)
	d.Tries, d.LastFailure, d.Retry = d.Tries+1, s.Ended, true
	gap := s.Schedule.Gap(d.Tries, s.Result.RetryAfter, s.Luck)
	if s.GiveUpAfter > 0 {
		if d.FailingFor >= s.GiveUpAfter {
			return d.In(Abandoned)
		}
		// The stored times are whole milliseconds, and the last attempt must not fall short.
		gap = min(gap, s.GiveUpAfter-d.FailingFor+time.Millisecond)
	}
	d.Due = s.Ended.Add(gap)
	return d.In(Pending)
}

// An Attempt is the record of one try at a delivery. Its ID tells when it began.
type Attempt struct {
	ID, Destination ID
	Manual          bool
	httpresult.Result
}
