package delivery

import "time"

// This file is the scheduler's part in a cluster: when to ask for a target's
// lease, and when to give it back. leases.go does the asking.

const (
	// A lease is given up when unused for leaseIdle, and after leaseTenure so
	// that nodes that came later get their share.
	leaseIdle   = 2 * time.Second
	leaseTenure = 30 * time.Second
	// Nodes wait up to leaseJitter before asking, so that the first to hear of
	// a message does not get all its targets.
	leaseJitter = 15 * time.Millisecond
	// takenPause is how long a lease that was refused is not asked for again.
	takenPause = time.Second
)

// A lease is what this node knows of which node delivers to a target.
type lease struct {
	session *leaseSession // nil unless this node delivers to the target
	since   time.Time
	// A yielding target starts nothing more, and gives the lease up when all is recorded.
	yielding bool
	// Until takenUntil, this node assumes that another node has the lease.
	takenUntil time.Time
	// untold is set if this node has stored work for the target, and has not yet sent the lease's holder a hint about
	// it.
	untold bool
}

func (s *scheduler) clustered() bool { return s.hints != nil }

// holds reports whether this node may start attempts for a target.
func (s *scheduler) holds(t *target) bool { return !s.clustered() || t.session != nil && !t.yielding }

// tell queues a hint about a target, to be sent to the other nodes.
func (s *scheduler) tell(t *target, kind rune) {
	if s.clustered() {
		s.hints[hint{kind, t.group.id, t.id}] = struct{}{}
	}
}

func (s *scheduler) jitter() time.Duration { return time.Duration(s.random.Int64N(int64(leaseJitter))) }

// expectWork prepares for work at a target whose lease this node may not have.
// ours is whether this node stored the work.
func (s *scheduler) expectWork(t *target, now time.Time, ours bool) {
	if !s.clustered() || t.session != nil {
		return
	}
	if !t.anyDue(now) && t.readAfter.Before(now) {
		t.readAfter = now.Add(s.jitter())
	}
	if ours && now.Before(t.takenUntil) {
		s.tell(t, hintDue)
	} else if ours {
		t.untold = true
	}
}

// leaseAsked updates a target's lease after a read, which may have won it or found that another node has it.
func (s *scheduler) leaseAsked(k *task, r readResult, current *leaseSession, now time.Time) {
	switch t := k.queue.target; {
	case r.taken:
		if t.untold {
			s.tell(t, hintDue)
		}
		t.lease = lease{takenUntil: now.Add(takenPause)}
		t.readAfter = t.takenUntil
	case r.won != nil && r.won != current:
		t.generation++
	case r.won != nil:
		// The last holder may have left jobs in either queue.
		for _, q := range t.queues {
			if q != k.queue {
				q.dueAt(now)
			}
		}
		// A lease that brought no jobs is given back at once. Otherwise leases would gather on the node that created the
		// targets.
		t.lease, t.active = lease{session: r.won, since: now, yielding: len(r.jobs) == 0 && t.retries == nil}, now
		// The last holder may have made an attempt just now, so the first one here waits out the rate limit.
		t.throttle(k.loaded.Policy().Interval, now)
	}
}

// yieldSpare begins to give up the leases that are idle, or have been held for long.
func (s *scheduler) yieldSpare(now time.Time) {
	for _, t := range s.targets {
		if t.session == nil || t.yielding {
			continue
		}
		idle := len(t.busy) == 0 && t.inFlight == 0 && !t.anyDue(now) && now.Sub(t.active) > leaseIdle
		// Nothing starts until all in flight has ended, so that must be soon.
		endsSoon := !t.unhealthy() && (t.retries == nil || t.inFlight == 0)
		if idle || now.Sub(t.since) > leaseTenure && endsSoon {
			t.yielding = true
			s.unload(t, now)
			s.reconsider(t, now)
		}
	}
}

// yielded ends the task that gave a lease up.
func (s *scheduler) yielded(k *task, now time.Time) {
	t := s.endTask(k)
	t.endRead()
	if t.lease = (lease{}); t.anyDue(now) {
		t.untold, t.readAfter = true, now.Add(hintLinger+s.jitter())
		s.tell(t, hintDue)
	}
	s.reconsider(t, now)
}

func (s *scheduler) leaseLost(t *target, now time.Time) {
	t.lease = lease{}
	s.forget(t, now)
	s.reconsider(t, now)
}

// heard takes in another node's hint.
func (s *scheduler) heard(h hint, now time.Time) {
	switch t := s.target(h.group, h.target, now); {
	case h.kind == hintDue:
		s.due(t, now, false)
	case t.session != nil || t.reading:
		s.forget(t, now)
		s.reconsider(t, now)
	}
}

// leased returns the targets whose lease this node has, and those for which a
// read in progress may have won it.
func (s *scheduler) leased() (held, perhaps []ID) {
	for id, t := range s.targets {
		if t.session != nil {
			held = append(held, id)
		} else if t.reading {
			perhaps = append(perhaps, id)
		}
	}
	return held, perhaps
}
