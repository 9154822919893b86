package delivery

import "time"

type taskKind int

const (
	attemptTask taskKind = iota
	readTask             // fills a queue from the backlog
	yieldTask            // gives a target's lease back
)

// A task is one piece of work that the scheduler has handed out.
type task struct {
	kind  taskKind
	queue *queue
	class class
	cost  cost

	// These fields are copied from the target when the task begins. A worker may load a newer copy of the Target.
	generation int
	loaded     Target
	loadedAt   time.Time
	session    *leaseSession

	job   Job   // of an attempt
	query Query // of a read
}

func (s *scheduler) beginTask(q *queue, now time.Time) *task {
	k := &task{queue: q, class: q.waitList.class(), cost: cost{slots: 1},
		generation: q.generation, loaded: q.loaded, loadedAt: q.loadedAt, session: q.session}
	switch {
	case len(q.ready) > 0:
		k.kind, k.job = attemptTask, s.pop(q)
		k.cost = s.attemptCost(k.job.Size)
		q.busy[k.job.ID], q.active = true, now
		q.throttle(q.policy.Interval, now)
		q.retryShare.started(q == q.retries, now)
	case q.yielding:
		k.kind, q.reading = yieldTask, true
	default:
		k.kind, k.query = readTask, s.query(q)
		// A read costs extra slots, so that reads queue in the scheduler, where the order is fair, and not for a database
		// connection.
		k.cost.slots += s.slots / readsInFlight
		q.reading, q.nextDue = true, time.Time{}
	}
	q.tasks++
	q.inFlight++
	s.begin(q.group, k.class, k.cost)
	return k
}

// endTask gives a task's room back, and returns its target.
func (s *scheduler) endTask(k *task) *target {
	k.queue.tasks--
	k.queue.inFlight--
	s.end(k.queue.group, k.class, k.cost)
	return k.queue.target
}

// stillWanted reports whether an attempt that has waited for the store may go on.
func (k *task) stillWanted() bool { return k.queue.generation == k.generation && k.queue.halts == 0 }

// attempted ends an attempt. Its job stays busy until recorded is called with the Outcome.
func (s *scheduler) attempted(k *task, r Report, now time.Time) *Outcome {
	t, verdict := s.endTask(k), r.Verdict()
	t.busy[k.job.ID], t.active = false, now
	if t.generation == k.generation {
		t.adopt(k.loaded, k.loadedAt)
	}
	t.observe(k.class, verdict, now)
	ordered := t.policy.Ordered
	if verdict.Halts || ordered {
		t.halts++
	}
	if ordered && !verdict.Succeeded {
		s.unload(t, now)
	}
	if !verdict.Succeeded && k.job.Content != nil {
		s.setAside(k.job.ID, k.job.Content)
	}
	s.reconsider(t, now)
	return &Outcome{Report: r, Ended: now, target: t, job: k.job.ID, halts: verdict.Halts || ordered, ordered: ordered}
}

func (s *scheduler) recorded(o *Outcome, now time.Time) {
	t := o.target
	t.release(o.job)
	t.queueFor(o.NextIsRetry).dueAt(o.Next)
	if o.ordered && len(t.main.ready) == 0 {
		t.due(now) // jobs that waited for this one have no later time of their own
	}
	if o.halts {
		t.halts--
	}
	s.reconsider(t, now)
}

// putBack ends an attempt that was not made, or does not count. With pause set,
// the job is not read again at once.
func (s *scheduler) putBack(k *task, pause bool, now time.Time) {
	t := s.endTask(k)
	t.release(k.job.ID)
	if s.forget(t, now); pause {
		t.readAfter = now.Add(readPause)
	}
	s.reconsider(t, now)
}

// A readResult is what a read task found.
type readResult struct {
	jobs   []Job
	next   time.Time
	failed bool
	// won is set if the read took the target's lease, and taken if another node has it.
	won   *leaseSession
	taken bool
}

// readEnded ends a read. current is the node's lease session.
func (s *scheduler) readEnded(k *task, r readResult, current *leaseSession, now time.Time) {
	t, q := s.endTask(k), k.queue
	if s.leaseAsked(k, r, current, now); r.failed {
		t.readAfter = now.Add(readPause)
	}
	if r.failed || t.generation != k.generation {
		q.dueAt(now)
	} else if q.dueAt(r.next); len(r.jobs) > 0 {
		t.adopt(k.loaded, k.loadedAt)
		for _, job := range r.jobs {
			s.push(q, job)
		}
	}
	t.endRead()
	s.reconsider(t, now)
}
