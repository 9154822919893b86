package delivery

import (
	"container/list"
	"maps"
	"slices"
	"time"
)

const (
	// maxReadyBytes bounds the payloads of all ready jobs. Past it a job waits
	// without its payload, and past twice that all but a few wait on disk.
	maxReadyBytes = 8 << 20
	jobOverhead   = 128
	// maxReady is how many jobs of a healthy queue wait in memory.
	maxReady = 512
	// orderedBatch is how many jobs of a healthy ordered queue are read at once.
	orderedBatch = 32
)

// A queue is jobs of one target that go in the order in which they came due.
type queue struct {
	*target
	ready []Job
	// nextDue is when the first job that is only on disk (not in target.busy) is due, or zero if there is none.
	nextDue time.Time
	tasks   int // in flight

	// Its place while it waits for room: see fairness.go.
	waitList waitList
	place    *list.Element // in group.queues[waitList], or nil
	ticket   uint64
	// Its place while it waits for a time: see wakeups.go.
	wakeAt    time.Time
	wakeIndex int
}

func (q *queue) dueAt(at time.Time) { q.nextDue = earlier(q.nextDue, at) }

func (q *queue) hasDue(now time.Time) bool { return !q.nextDue.IsZero() && !q.nextDue.After(now) }

// keepsLittle reports whether the queue's jobs may have to wait long. Such a queue keeps few jobs in memory, and
// no payloads.
func (q *queue) keepsLittle() bool { return q == q.retries || q.unhealthy() }

// wantsTask reports whether the queue has use for a task, or else when it will:
// the zero time if that depends on something other than the time.
func (q *queue) wantsTask(now time.Time) (bool, time.Time) {
	var at time.Time
	switch {
	case q.halts > 0 || q.rejected >= maxRejected || q.inFlight >= q.limit():
		return false, at
	case len(q.ready) > 0 && q == q.retries:
		if !q.mayRetry(now) {
			return false, at
		}
		at = later(q.nextStart, q.retryShare.notBefore())
	case len(q.ready) > 0, q == q.main && q.yielding && len(q.busy) == q.rejected && !q.reading:
		at = q.nextStart
	case q.yielding || q.reading || q.nextDue.IsZero():
		return false, at
	default:
		at = later(q.nextDue, q.readAfter)
	}
	if at.After(now) {
		return false, at
	}
	return true, time.Time{}
}

func memoryOf(job Job) int {
	if job.Content == nil {
		return jobOverhead
	}
	return jobOverhead + job.Content.MemorySize()
}

// push makes a job ready, unless the target has it already.
func (s *scheduler) push(q *queue, job Job) {
	if _, have := q.busy[job.ID]; have {
		return
	}
	if job.Content != nil && (q.keepsLittle() || s.readyBytes+job.Size > maxReadyBytes) {
		s.setAside(job.ID, job.Content)
		job.Content = nil
	}
	s.readyBytes += memoryOf(job)
	q.busy[job.ID] = false
	q.ready = append(q.ready, job)
}

func (s *scheduler) pop(q *queue) Job {
	job := q.ready[0]
	q.ready[0] = Job{}
	if q.ready = q.ready[1:]; len(q.ready) == 0 {
		q.ready = nil
	}
	s.readyBytes -= memoryOf(job)
	return job
}

// capacity is how many jobs may be ready in a queue.
func (s *scheduler) capacity(q *queue) int {
	if q.keepsLittle() || s.readyBytes > 2*maxReadyBytes {
		return min(2*q.limit(), maxReady)
	}
	return maxReady
}

// query asks for a queue's next jobs.
func (s *scheduler) query(q *queue) Query {
	query := Query{Target: q.id, Retries: q == q.retries, Except: slices.Collect(maps.Keys(q.busy)), Limit: min(4*q.limit(), s.capacity(q))}
	if q.policy.Ordered {
		query.Limit = min(orderedBatch, s.capacity(q))
	}
	if !q.tried && q.retries == nil {
		query.Limit = q.limit()
	} else if !q.keepsLittle() && s.readyBytes < maxReadyBytes {
		query.MaxContent = maxSmallPayload
	}
	return query
}

// unload sends a target's ready jobs back to wait on disk.
func (s *scheduler) unload(t *target, now time.Time) {
	t.generation++
	for _, q := range t.queues {
		for len(q.ready) > 0 {
			t.release(s.pop(q).ID)
			q.dueAt(now)
		}
	}
}

// forget drops a target's ready jobs and its copy of the Target, so that both are read from the backlog again.
func (s *scheduler) forget(t *target, now time.Time) {
	s.unload(t, now)
	t.loaded = nil
	t.due(now)
}
