package delivery

import (
	"container/list"
	"slices"
	"time"
)

const (
	// Attempts in the classes moderate, slow and failing start about startGap apart. Otherwise targets that fail at
	// once would use up the processor, and targets that take equally long would start and end in waves that others
	// have to wait out.
	startGap   = time.Millisecond
	widestGap  = 5 * startGap
	startBurst = 3 * startGap
)

// A waitList is where queues wait for room. Each class has two, so that a small
// payload never waits behind a large one for bytes that it does not need.
type waitList int

const waitLists = waitList(2 * classes)

func waitListOf(c class, large bool) waitList {
	if large {
		return waitList(2*c + 1)
	}
	return waitList(2 * c)
}

func (w waitList) class() class { return class(w / 2) }
func (w waitList) large() bool  { return w%2 == 1 }

// A group is the targets of one owner, which together get a fair share of the node.
type group struct {
	id      ID
	members int // targets
	load    load
	// hungAt is the start of its latest attempt that timed out at a target known to answer.
	hungAt time.Time
	queues [waitLists]list.List
	// places has the group's element in each of the node's wait lists. tickets has the sequence number that it got on
	// joining each list: the lowest has waited longest.
	places  [waitLists]*list.Element
	tickets [waitLists]uint64
}

func (g *group) leave(q *queue) {
	if q.place != nil {
		g.queues[q.waitList].Remove(q.place)
		q.place = nil
	}
}

// fairness picks the queue that goes next. Among the groups for which the budgets (budget.go) have room, it takes
// the one that has waited longest, and of that group's queues the one that has waited longest.
type fairness struct {
	slots int
	// fewTargets is set where a config names every target, and so bounds what they can have in
	// memory. Each group may then send one large payload whatever the others hold,
	// and its small ones do not wait behind a second.
	fewTargets bool
	groups     map[ID]*group
	waiting    [waitLists]list.List // of groups
	ticket     uint64
	load       load
	// notBefore is when each class may start its next attempt.
	notBefore [classes]time.Time
}

func (f *fairness) join(id ID) *group {
	g := f.groups[id]
	if g == nil {
		g = &group{id: id}
		f.groups[id] = g
	}
	g.members++
	return g
}

func (f *fairness) quit(g *group) {
	if g.members--; g.members == 0 {
		delete(f.groups, g.id)
	}
}

// update puts a queue in the wait list that it now belongs in, or in none if it wants no room.
func (f *fairness) update(q *queue, wanted bool) {
	large := len(q.ready) > 0 && f.attemptCost(q.ready[0].Size).bytes > 0
	if large && wanted && f.fewTargets && q.group.load.hasBytes() {
		if i := slices.IndexFunc(q.ready, func(j Job) bool { return f.attemptCost(j.Size).bytes == 0 }); i > 0 {
			small := q.ready[i]
			copy(q.ready[1:i+1], q.ready[:i])
			q.ready[0], large = small, false
		}
	}
	if w := waitListOf(q.classify(), large); !wanted || w != q.waitList {
		q.group.leave(q)
		q.waitList = w
	}
	if wanted && q.place == nil {
		f.ticket++
		q.place, q.ticket = q.group.queues[q.waitList].PushBack(q), f.ticket
		f.list(q.group)
	}
}

// list appends a group to each of the node's wait lists in which it has a waiting queue, unless it is there
// already.
func (f *fairness) list(g *group) {
	f.ticket++
	for w := range waitLists {
		if g.places[w] == nil && g.queues[w].Len() > 0 {
			g.places[w], g.tickets[w] = f.waiting[w].PushBack(g), f.ticket
		}
	}
}

func (f *fairness) unlist(g *group, w waitList) {
	if g.places[w] != nil {
		f.waiting[w].Remove(g.places[w])
		g.places[w] = nil
	}
}

// admits reports whether the node has room in a wait list for a group with this load.
func (f *fairness) admits(w waitList, held *load) bool {
	c := w.class()
	return roomOf(c, f.slots, &slotShares, &f.load.slots).admitsGroup(c, held.slots[c]) &&
		(!w.large() || f.fewTargets && !held.hasBytes() || roomOf(c, maxBytesInFlight, &byteShares, &f.load.bytes).admitsGroup(c, held.bytes[c]))
}

// firstQueue returns a group's first queue in a wait list that there is
// room for, or nil. Queues that it passes over have something in flight, and
// leave the list until that ends.
func (f *fairness) firstQueue(g *group, w waitList) *queue {
	if g.queues[w].Len() == 0 || !f.admits(w, &g.load) {
		return nil
	}
	r := roomOf(w.class(), max(f.slots/4, 1), &groupShares, &g.load.slots)
	for r.free > 0 && g.queues[w].Len() > 0 {
		q := g.queues[w].Front().Value.(*queue)
		switch {
		case q.classify() != w.class(): // another of its targets has begun to hang
			f.update(q, true)
		case r.admitsTarget(q.tasks):
			return q
		default:
			g.leave(q)
		}
	}
	return nil
}

// firstGroup returns the first group in a wait list that there is room for, or nil. The groups that it skips are
// taken out of the list, until end or update puts them back.
func (f *fairness) firstGroup(w waitList) *group {
	if f.waiting[w].Len() == 0 || !f.admits(w, &load{}) {
		return nil
	}
	for f.waiting[w].Len() > 0 {
		g := f.waiting[w].Front().Value.(*group)
		if f.firstQueue(g, w) != nil {
			return g
		}
		f.unlist(g, w)
	}
	return nil
}

// next takes the queue that goes next out of its wait list, and moves its
// group to the end of all of them. It returns nil if none can go.
func (f *fairness) next(now time.Time) *queue {
	var chosen *group
	var oldest uint64
	for w := range waitLists {
		if f.isPaused(w, now) {
			continue
		}
		if g := f.firstGroup(w); g != nil && (chosen == nil || g.tickets[w] < oldest) {
			chosen, oldest = g, g.tickets[w]
		}
	}
	if chosen == nil {
		return nil
	}
	var next *queue
	for w := range waitLists {
		f.unlist(chosen, w)
		if f.isPaused(w, now) {
			continue
		}
		if q := f.firstQueue(chosen, w); q != nil && (next == nil || q.ticket < next.ticket) {
			next = q
		}
	}
	chosen.leave(next)
	f.list(chosen)
	f.space(next, now)
	return next
}

// space spaces attempts out: it sets when the next attempt in a queue's class may start.
func (f *fairness) space(q *queue, now time.Time) {
	c := q.waitList.class()
	if c == quick || c == untried {
		return
	}
	// The longer an attempt keeps its slot, the wider the gap that fills half of the slots.
	gap := min(2*max(q.usual, moderateAnswer)/time.Duration(max(f.slots, 1)), widestGap)
	if q.usual < moderateAnswer {
		gap = min(gap, startGap)
	}
	f.notBefore[c] = later(f.notBefore[c], now.Add(-startBurst)).Add(gap)
}

func (f *fairness) isPaused(w waitList, now time.Time) bool {
	return f.notBefore[w.class()].After(now)
}

// waitsForTime reports whether next may find a queue after startGap, with no other change.
func (f *fairness) waitsForTime(now time.Time) bool {
	for w := range waitLists {
		if f.waiting[w].Len() > 0 && f.isPaused(w, now) {
			return true
		}
	}
	return false
}

func (f *fairness) begin(g *group, c class, k cost) {
	f.load.add(c, k)
	g.load.add(c, k)
}

func (f *fairness) end(g *group, c class, k cost) {
	f.load.remove(c, k)
	g.load.remove(c, k)
	f.list(g)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
