package outbound

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/delivery"
	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
)

// DefaultSchedule makes 13 attempts in about 72 hours.
var DefaultSchedule = delivery.Schedule{
	5 * time.Second, 30 * time.Second, 2 * time.Minute, 10 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 4 * time.Hour, 8 * time.Hour, 12 * time.Hour, 20 * time.Hour, 24 * time.Hour,
}

// A Step is an attempt, and all that the retry policy needs to know of it.
type Step struct {
	// Sent is the delivery as it stood when the attempt began.
	Sent     Delivery
	Result   httpresult.Result
	Kind     Kind
	Schedule delivery.Schedule
	// Ended is when the attempt ended. Luck is a random number in [0, 1), for the jitter of the next wait.
	Ended time.Time
	Luck  float64
}

// Apply returns the delivery after the attempt. d is the delivery as it is stored now, which may differ
// from Sent. A success always counts. A failure counts only if d is still pending for the very attempt that
// was made.
func (s Step) Apply(d Delivery) Delivery {
	resend := s.Sent.Resends > 0
	if resend && d.Resends > 0 {
		d.Resends--
	}
	if s.Result.Succeeded() {
		d.State, d.Replayed = Delivered, false
		return d
	}
	if resend || d.State != Pending || d.Tries != s.Sent.Tries || !d.Due.Equal(s.Sent.Due) {
		return d
	}
	d.Tries++
	d.Replayed = false
	// After a 410 the delivery is held with the rest, even on its last attempt.
	disablesEndpoint := s.Result.Gone() && !s.Kind.Internal()
	if s.Result.Cause == httpresult.CauseDeleted || d.Tries > len(s.Schedule) && !disablesEndpoint {
		d.State = Abandoned
		return d
	}
	d.Due = s.Ended.Add(s.Schedule.Gap(d.Tries, s.Result.RetryAfter, s.Luck)).Truncate(time.Millisecond)
	return d
}
