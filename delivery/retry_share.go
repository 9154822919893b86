package delivery

import "time"

// Under Options.SeparateRetries a target has two queues. First attempts go
// ahead, whatever has become of other jobs. This file has what retries get:
// up to half of the concurrency, and at least a tenth of the attempts.

const (
	firstsPerRetry = 9
	// After outageRun attempts in a row that showed overload, the target is taken
	// to be down. Each further one then adds a millisecond between the starts of
	// its retries, up to outageGap.
	outageRun = 32
	outageGap = 50 * time.Millisecond
)

type retryShare struct {
	// firstsAhead is the credit that retries have: each first attempt adds one, and each retry spends firstsPerRetry.
	firstsAhead int
	overloads   int // in a row
	lastStart   time.Time
}

func (r *retryShare) started(retry bool, now time.Time) {
	if retry {
		r.firstsAhead, r.lastStart = max(r.firstsAhead-firstsPerRetry, 0), now
	} else {
		// The bound lets a retry that missed its turn catch up, and no more.
		r.firstsAhead = min(r.firstsAhead+1, 2*firstsPerRetry)
	}
}

func (r *retryShare) observe(v Verdict) {
	if v.Overloaded {
		r.overloads++
	} else if !v.NotSent {
		r.overloads = 0
	}
}

// notBefore is when the next retry may start.
func (r *retryShare) notBefore() time.Time {
	if r.overloads <= outageRun {
		return time.Time{}
	}
	return r.lastStart.Add(min(time.Duration(r.overloads-outageRun)*time.Millisecond, outageGap))
}

// mayRetry reports whether a retry may take the target's next free place.
func (t *target) mayRetry(now time.Time) bool {
	firstsWait := len(t.main.ready) > 0 || t.main.hasDue(now)
	return t.retries.tasks < max(t.limit()/2, 1) && (!firstsWait || t.retryShare.firstsAhead >= firstsPerRetry)
}
