package outbound

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
)

const (
	// FailuresToDisable is the fewest failures that disable an endpoint.
	FailuresToDisable = 10

	failuresToWarn = 3
	warnAfter      = time.Hour
)

// An Outage is an endpoint's run of failed attempts. The zero value is a
// healthy endpoint.
type Outage struct {
	// Since is when the first of them began, on the wall clock.
	Since    time.Time
	Failures int
	// Observed is how long the run has lasted, less the time in which no node
	// was there to try.
	Observed time.Duration
	// LastFailure is on the store's steady clock.
	LastFailure time.Time
	// LastCause is a Cause, or a status such as "HTTP 500".
	LastCause string
	// Warned is set once EndpointFailing has been raised.
	Warned bool
	// Announced is set once any event has reported the outage. Its end then raises EndpointRecovered.
	Announced bool
}

// A HealthPolicy decides when an endpoint's failures are reported, and when
// they disable it.
type HealthPolicy struct {
	DisableAfter time.Duration
	// Watching is when this node started, on the steady clock. Time before that does not count as Observed.
	Watching time.Time
}

// Apply returns the outage after one more attempt, the event that this raises
// if any, and the reason to disable the endpoint if there is one.
func (p HealthPolicy) Apply(o Outage, s Step) (Outage, EventType, DisabledReason) {
	switch {
	case s.Result.Cause == httpresult.CauseDeleted:
		return o, "", Enabled
	case s.Result.Succeeded() && o.Announced:
		return Outage{}, EndpointRecovered, Enabled
	case s.Result.Succeeded():
		return Outage{}, "", Enabled
	}
	if o.Failures > 0 {
		o.Observed += max(min(s.Ended.Sub(o.LastFailure), s.Ended.Sub(p.Watching)), 0)
	}
	if s.Ended.After(o.LastFailure) {
		o.LastFailure = s.Ended
	}
	o.Failures++

	switch {
	case !s.Kind.Internal() && s.Result.Gone():
		o.Announced = true
		return o, EndpointDisabled, DisabledGone
	case !s.Kind.Internal() && o.Failures >= FailuresToDisable && o.Observed >= p.DisableAfter:
		o.Announced = true
		return o, EndpointDisabled, DisabledFailing
	case !o.Warned && o.Failures >= failuresToWarn && o.Observed >= min(warnAfter, p.DisableAfter/4):
		o.Warned, o.Announced = true, true
		return o, EndpointFailing, Enabled
	}
	return o, "", Enabled
}
