package dispatch

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

const (
	// firstWindow is how many connections an endpoint gets before it has earned more.
	firstWindow = 4
	// moderateAnswer and slowAnswer are the usual durations from which an endpoint is in those classes.
	moderateAnswer, slowAnswer = time.Second, 2 * time.Second
	// failingRun is the failures in a row from which an endpoint counts as failing.
	failingRun = 3
	// timerSlack is how much of a timer's lateness a throttled lane makes up for.
	timerSlack = 2 * time.Millisecond
)

// A pace is what an endpoint's attempts have shown of how to treat it.
type pace struct {
	// window is how many attempts it may have in flight.
	window    int
	tried     bool
	usual     time.Duration // a moving average
	failures  int
	timedOut  bool // in its last attempt
	lastEnded time.Time
	// nextSend is when its throttle allows the next attempt.
	nextSend time.Time
}

// learn widens the window by one for each success, and halves it for each sign
// of overload.
func (p *pace) learn(r outbound.Result, limit int) {
	if r.Cause == outbound.CauseDeleted {
		return
	}
	if !p.tried {
		// An endpoint that has never been seen to work is failing from its first failure.
		p.tried, p.usual, p.failures = true, r.Duration, failingRun-1
	}
	p.usual += (r.Duration - p.usual) / 4
	p.window, p.timedOut = min(p.window, limit), r.Cause == outbound.CauseTimeout
	switch {
	case r.Succeeded():
		p.window, p.failures = min(p.window+1, limit), 0
	case r.Overloaded():
		p.window = max(p.window/2, 1)
		fallthrough
	default:
		p.failures++
	}
}

func (p *pace) troubled() bool { return p.usual >= moderateAnswer || p.failures >= failingRun }

// throttle notes an attempt. Attempts are spaced evenly, without bursts.
func (p *pace) throttle(rate int, now time.Time) {
	if rate == 0 {
		p.nextSend = time.Time{}
		return
	}
	if now.Sub(p.nextSend) > timerSlack {
		p.nextSend = now
	}
	p.nextSend = p.nextSend.Add(time.Second / time.Duration(rate))
}

// observe takes in the result of an attempt that the lane made in a class.
//
// An application's endpoints often share a server. So when one that used to answer
// times out, the others count as untried until they have ended an attempt since.
// Each would otherwise hold a healthy class's room for a timeout of its own.
func (l *lane) observe(c class, r outbound.Result, limit int, now time.Time) {
	if l.learn(r, limit); l.timedOut && (c == quick || c == moderate) {
		l.app.hungAt = later(l.app.hungAt, now.Add(-r.Duration))
	}
	l.lastEnded = now
}

func (l *lane) classify() class {
	switch {
	case l.failures >= failingRun:
		return failing
	case l.usual >= slowAnswer, l.timedOut, !l.tried && len(l.ready) > 0 && l.ready[0].Tries > 0:
		return slow
	case !l.tried, l.lastEnded.Before(l.app.hungAt):
		return untried
	case l.usual >= moderateAnswer:
		return moderate
	}
	return quick
}
