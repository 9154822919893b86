package delivery

import "time"

const (
	// firstLimit is a target's concurrency limit before any of its attempts has ended.
	firstLimit = 4
	// A target whose attempts take moderateAnswer or slowAnswer on average is in the class moderate or slow.
	moderateAnswer, slowAnswer = time.Second, 2 * time.Second
	// failingRun is how many failures in a row put a target in the class failing.
	failingRun = 3
)

// health sums up a target's recent attempts, and decides its class and its concurrency limit. It is not used under
// SeparateRetries, where a failure may be the fault of one job and not of the target.
type health struct {
	// concurrencyLimit is how many attempts the target may have in flight. learn adjusts it.
	concurrencyLimit int
	tried            bool
	usual            time.Duration // a moving average of its attempts' durations
	failures         int           // in a row
	timedOut         bool          // in its last attempt
	lastEnded        time.Time
}

// learn raises the limit by one for each success, and halves it for each sign of overload.
func (h *health) learn(v Verdict, most int) {
	if v.NotSent {
		return
	}
	if !h.tried {
		// A target that has never been seen to work is failing from its first failure.
		h.tried, h.usual, h.failures = true, v.Duration, failingRun-1
	}
	h.usual += (v.Duration - h.usual) / 4
	h.concurrencyLimit, h.timedOut = min(h.concurrencyLimit, most), v.TimedOut
	switch {
	case v.Succeeded:
		h.concurrencyLimit, h.failures = min(h.concurrencyLimit+1, most), 0
	case v.Overloaded:
		h.concurrencyLimit = max(h.concurrencyLimit/2, 1)
		fallthrough
	default:
		h.failures++
	}
}

func (h *health) unhealthy() bool { return h.usual >= moderateAnswer || h.failures >= failingRun }

// observe takes in the verdict of an attempt that was made in a class.
//
// A group's targets often share a server. So when one that used to answer times
// out, the others count as untried until they have ended an attempt since. Each
// would otherwise hold a healthy class's room for a timeout of its own.
func (t *target) observe(c class, v Verdict, now time.Time) {
	if t.retries != nil {
		t.retryShare.observe(v)
		return
	}
	if t.learn(v, t.policy.Concurrency); t.timedOut && (c == quick || c == moderate) {
		t.group.hungAt = later(t.group.hungAt, now.Add(-v.Duration))
	}
	t.lastEnded = now
}

func (q *queue) classify() class {
	switch {
	case q == q.retries:
		return slow
	case q.retries != nil:
		return quick
	case q.failures >= failingRun:
		return failing
	case q.usual >= slowAnswer, q.timedOut, !q.tried && len(q.ready) > 0 && q.ready[0].Retry:
		return slow
	case !q.tried, q.lastEnded.Before(q.group.hungAt):
		return untried
	case q.usual >= moderateAnswer:
		return moderate
	}
	return quick
}
