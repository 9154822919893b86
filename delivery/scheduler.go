package delivery

import (
	"math/rand/v2"
	"time"
)

const (
	// targetLinger is how long an idle target keeps what has been learned of it.
	targetLinger = time.Minute
	// A read of the backlog costs 1/readsInFlight of all the slots, which bounds the reads in progress.
	readsInFlight = 128
	// readPause follows a read that failed.
	readPause = 500 * time.Millisecond
)

// The scheduler is told what has happened, and says what to do next. Each of its
// methods takes the time as an argument, and none blocks.
type scheduler struct {
	fairness
	separateRetries bool
	targets         map[ID]*target
	wakeups         wakeups
	readyBytes      int
	// setAside is offered each payload that a queue does not keep.
	setAside func(ID, Content)

	// These are for a cluster: see scheduler_leases.go. hints is nil outside one.
	hints  map[hint]struct{}
	random *rand.Rand
}

func newScheduler(separateRetries bool, setAside func(ID, Content)) *scheduler {
	return &scheduler{fairness: fairness{groups: map[ID]*group{}, fewTargets: separateRetries}, separateRetries: separateRetries,
		targets: map[ID]*target{}, setAside: setAside}
}

// target finds a target, or makes it.
func (s *scheduler) target(group, id ID, now time.Time) *target {
	if t := s.targets[id]; t != nil {
		return t
	}
	t := &target{id: id, group: s.join(group), busy: map[ID]bool{}, active: now,
		policy: Policy{Concurrency: firstLimit}, health: health{concurrencyLimit: firstLimit}}
	t.main = &queue{target: t}
	t.queues = []*queue{t.main}
	if s.separateRetries {
		// Ahead of main, so that a retry whose turn has come gets the next free place.
		t.retries = &queue{target: t}
		t.queues = []*queue{t.retries, t.main}
	}
	s.targets[id] = t
	return t
}

// reconsider puts each of a target's queues in a wait list if it can start a task now, or among the wakeups if it
// can at a known time. Call it after any change to the target.
func (s *scheduler) reconsider(t *target, now time.Time) {
	for _, q := range t.queues {
		wanted, at := q.wantsTask(now)
		s.wakeups.set(q, at)
		s.update(q, wanted)
	}
}

// configure sets the number of slots, and asks each Target for its Policy again.
func (s *scheduler) configure(slots int, now time.Time) {
	s.slots = slots
	for _, t := range s.targets {
		if t.loaded != nil {
			t.adopt(t.loaded, t.loadedAt)
		}
		s.reconsider(t, now)
		s.list(t.group)
	}
}

// offer lets a job that was just stored start without being read back, unless
// its queue is full, is ordered, or has older work on disk.
func (s *scheduler) offer(t *target, loaded Target, at time.Time, job Job, now time.Time) {
	if loaded == nil {
		loaded, at = t.loaded, t.loadedAt
	}
	if q := t.queueFor(job.Retry); loaded == nil || t.policy.Ordered || loaded.Policy().Ordered ||
		!s.holds(t) || q.hasDue(now) || len(q.ready) >= s.capacity(q) {
		s.expectWork(t, now, true)
		q.dueAt(now)
	} else {
		t.adopt(loaded, at)
		s.push(q, job)
	}
	s.reconsider(t, now)
}

// planned notes that this node has stored a job that is due at a later time.
func (s *scheduler) planned(t *target, at, now time.Time) {
	if t.due(at); t.session == nil {
		s.tell(t, hintDue) // the holder of its lease finds the time when it reads
	}
	s.reconsider(t, now)
}

// due notes that a target has work now. ours is whether this node stored it.
func (s *scheduler) due(t *target, now time.Time, ours bool) {
	s.expectWork(t, now, ours)
	t.due(now)
	s.reconsider(t, now)
}

// changed notes that this node has changed a target or its deliveries.
func (s *scheduler) changed(t *target, now time.Time) {
	s.forget(t, now)
	s.tell(t, hintChanged)
	s.reconsider(t, now)
}

// polled takes in one target that a poll of the backlog has found.
func (s *scheduler) polled(w Waiting, now time.Time) {
	t := s.target(w.Group, w.Target, now)
	if !t.tried && w.Failures > 0 {
		t.concurrencyLimit, t.failures = 1, w.Failures
	}
	if w.Next.After(now) {
		t.due(w.Next)
		s.reconsider(t, now)
	} else {
		s.due(t, now, false)
	}
}

// dropIdle forgets the targets that have nothing to do before horizon.
func (s *scheduler) dropIdle(horizon, now time.Time) {
	for id, t := range s.targets {
		idle := len(t.busy) == 0 && t.inFlight == 0 && t.session == nil && now.Sub(t.active) > targetLinger
		if next := t.next(); idle && (next.IsZero() || next.After(horizon)) {
			for _, q := range t.queues {
				s.wakeups.set(q, time.Time{})
				t.group.leave(q)
			}
			s.quit(t.group)
			delete(s.targets, id)
		}
	}
}

// nextTask returns a task that may start now, or nil. Each must be ended by the
// method for its kind, in tasks.go.
func (s *scheduler) nextTask(now time.Time) *task {
	for len(s.wakeups) > 0 && !s.wakeups.first().After(now) {
		s.reconsider(s.wakeups[0].target, now)
	}
	for q := s.next(now); q != nil; q = s.next(now) {
		// The queue may no longer need a task, since its target can change while it waits.
		var k *task
		if wanted, _ := q.wantsTask(now); wanted {
			k = s.beginTask(q, now)
		}
		if s.reconsider(q.target, now); k != nil {
			return k
		}
	}
	return nil
}

// nextWakeup returns when to call nextTask again if nothing else happens before, or the zero time for never.
func (s *scheduler) nextWakeup(now time.Time) time.Time {
	if s.waitsForTime(now) {
		return earlier(s.wakeups.first(), now.Add(startGap))
	}
	return s.wakeups.first()
}
