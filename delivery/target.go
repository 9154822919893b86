package delivery

import "time"

// If a rate-limited attempt starts up to timerSlack late, the next one is not delayed by that.
const timerSlack = 2 * time.Millisecond

// A target is the scheduler's state for one Target.
type target struct {
	id    ID
	group *group
	// retries is nil without SeparateRetries, and main then has all the jobs.
	main, retries *queue
	queues        []*queue

	// loaded is nil until it has been read, and after a change. No job is ready then.
	loaded   Target
	loadedAt time.Time // on this process's clock
	policy   Policy
	// generation grows when memory goes stale, so that a read from before is dropped.
	generation int

	// busy has the jobs that are ready, being sent (true) or not yet recorded.
	// None of them is read from the backlog again.
	busy map[ID]bool
	// reading is set during a read, or the return of a lease: one at a time.
	reading bool
	// releaseAfterRead has the jobs to remove from busy once the read in progress has ended. That read may have seen
	// their rows before the outcome was recorded, and must not make them ready again.
	releaseAfterRead []ID
	// readAfter holds back the next read: after an error, or for another node.
	readAfter time.Time

	health
	retryShare retryShare
	lease
	inFlight int // tasks, of all its queues
	// nextStart is when its rate allows the next attempt.
	nextStart time.Time
	// halts counts the unrecorded outcomes that stop its attempts.
	halts int
	// rejected counts the outcomes that the backlog would not take. Their jobs stay in busy.
	rejected int
	active   time.Time
}

func (t *target) queueFor(retry bool) *queue {
	if retry && t.retries != nil {
		return t.retries
	}
	return t.main
}

// limit is how many tasks it may have in flight.
func (t *target) limit() int {
	switch {
	case t.policy.Ordered:
		return 1
	case t.retries != nil:
		return t.policy.Concurrency
	}
	return min(t.concurrencyLimit, t.policy.Concurrency)
}

// due notes that the backlog may have a job for any of its queues at a time.
func (t *target) due(at time.Time) {
	for _, q := range t.queues {
		q.dueAt(at)
	}
}

// next is when the first job outside busy is due, or zero if none is.
func (t *target) next() (first time.Time) {
	for _, q := range t.queues {
		first = earlier(first, q.nextDue)
	}
	return first
}

func (t *target) anyDue(now time.Time) bool { return !t.next().IsZero() && !t.next().After(now) }

// adopt stores a copy of the Target and its Policy, unless the stored copy has a later Revision. A later Epoch
// resets the target's health.
func (t *target) adopt(loaded Target, at time.Time) {
	p := loaded.Policy()
	if t.tried && p.Epoch > t.policy.Epoch {
		t.health = health{concurrencyLimit: firstLimit}
	}
	p.Epoch = max(p.Epoch, t.policy.Epoch)
	if t.policy.Epoch = p.Epoch; t.loaded == nil || p.Revision >= t.policy.Revision {
		// The gap after the last attempt is the new rate's, if that is higher.
		if p.Interval < t.policy.Interval && !t.nextStart.IsZero() {
			t.nextStart = t.nextStart.Add(p.Interval - t.policy.Interval)
		}
		t.loaded, t.loadedAt, t.policy = loaded, at, p
	}
}

// throttle notes an attempt. Attempts are spaced evenly, without bursts.
func (t *target) throttle(interval time.Duration, now time.Time) {
	if interval == 0 {
		t.nextStart = time.Time{}
		return
	}
	if now.Sub(t.nextStart) > timerSlack {
		t.nextStart = now
	}
	t.nextStart = t.nextStart.Add(interval)
}

// release lets a job be read from the backlog again.
func (t *target) release(job ID) {
	if t.reading {
		t.busy[job] = false
		t.releaseAfterRead = append(t.releaseAfterRead, job)
	} else {
		delete(t.busy, job)
	}
}

func (t *target) endRead() {
	for _, job := range t.releaseAfterRead {
		delete(t.busy, job)
	}
	t.reading, t.releaseAfterRead = false, nil
}

// earlier returns the earlier of two times, where the zero time means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
