package dispatch

import (
	"container/list"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

const (
	// The attempts of a class that is paced start about startGap apart. Endpoints
	// that fail at once would otherwise take the processor, and those that take
	// equally long would start and end in waves that others have to wait out.
	startGap   = time.Millisecond
	widestGap  = 5 * startGap
	startBurst = 3 * startGap
)

// A waitList is where lanes wait for room. Each class has two, so that a small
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

type application struct {
	id      outbound.ID
	members int // lanes
	load    load
	// hungAt is the start of its latest attempt that timed out at an endpoint known to answer.
	hungAt time.Time
	lanes  [waitLists]list.List
	// Its place in each of the node's wait lists, and since when it has had that.
	places  [waitLists]*list.Element
	tickets [waitLists]uint64
}

func (a *application) leave(l *lane) {
	if l.place != nil {
		a.lanes[l.waitList].Remove(l.place)
		l.place = nil
	}
}

// A scheduler picks the lane that goes next: among those that budget.go has room
// for, the application that has waited longest, and its lane that has. It uses
// no lock, clock or store.
type scheduler struct {
	slots   int // max_concurrency
	apps    map[outbound.ID]*application
	waiting [waitLists]list.List // of applications
	ticket  uint64
	load    load
	// notBefore is when each class may start its next attempt.
	notBefore [classes]time.Time
}

func (s *scheduler) join(id outbound.ID) *application {
	a := s.apps[id]
	if a == nil {
		a = &application{id: id}
		s.apps[id] = a
	}
	a.members++
	return a
}

func (s *scheduler) quit(l *lane) {
	l.app.leave(l)
	if l.app.members--; l.app.members == 0 {
		delete(s.apps, l.app.id)
	}
}

// update puts a lane in the wait list that it now belongs in, or in none if it wants no room.
func (s *scheduler) update(l *lane, wanted bool) {
	large := len(l.ready) > 0 && attemptCost(l.ready[0].Size).bytes > 0
	if w := waitListOf(l.classify(), large); !wanted || w != l.waitList {
		l.app.leave(l)
		l.waitList = w
	}
	if wanted && l.place == nil {
		s.ticket++
		l.place, l.ticket = l.app.lanes[l.waitList].PushBack(l), s.ticket
		s.list(l.app)
	}
}

// list puts an application at the end of each wait list that it has lanes for and is not in.
func (s *scheduler) list(a *application) {
	s.ticket++
	for w := range waitLists {
		if a.places[w] == nil && a.lanes[w].Len() > 0 {
			a.places[w], a.tickets[w] = s.waiting[w].PushBack(a), s.ticket
		}
	}
}

func (s *scheduler) unlist(a *application, w waitList) {
	if a.places[w] != nil {
		s.waiting[w].Remove(a.places[w])
		a.places[w] = nil
	}
}

// admits reports whether the node has room in a wait list for an application with this load.
func (s *scheduler) admits(w waitList, held *load) bool {
	c := w.class()
	return roomOf(c, s.slots, &slotShares, &s.load.slots).admitsApplication(c, held.slots[c]) &&
		(!w.large() || roomOf(c, maxBytesInFlight, &byteShares, &s.load.bytes).admitsApplication(c, held.bytes[c]))
}

// firstLane returns an application's first lane in a wait list that there is
// room for, or nil. Lanes that it passes over have something in flight, and
// leave the list until that ends.
func (s *scheduler) firstLane(a *application, w waitList) *lane {
	if a.lanes[w].Len() == 0 || !s.admits(w, &a.load) {
		return nil
	}
	r := roomOf(w.class(), max(s.slots/4, 1), &applicationShares, &a.load.slots)
	for r.free > 0 && a.lanes[w].Len() > 0 {
		l := a.lanes[w].Front().Value.(*lane)
		switch {
		case l.classify() != w.class(): // another of its endpoints has begun to hang
			s.update(l, true)
		case r.admitsEndpoint(l.inFlight):
			return l
		default:
			a.leave(l)
		}
	}
	return nil
}

// firstApplication returns the first in a wait list that there is room for, or
// nil. Those that it passes over leave the list, until end or update lists them again.
func (s *scheduler) firstApplication(w waitList) *application {
	if s.waiting[w].Len() == 0 || !s.admits(w, &load{}) {
		return nil
	}
	for s.waiting[w].Len() > 0 {
		a := s.waiting[w].Front().Value.(*application)
		if s.firstLane(a, w) != nil {
			return a
		}
		s.unlist(a, w)
	}
	return nil
}

// next takes the lane that goes next out of its wait list, and moves its
// application to the end of all of them. It returns nil if none can go.
func (s *scheduler) next(now time.Time) *lane {
	var app *application
	var oldest uint64
	for w := range waitLists {
		if s.isPaused(w, now) {
			continue
		}
		if a := s.firstApplication(w); a != nil && (app == nil || a.tickets[w] < oldest) {
			app, oldest = a, a.tickets[w]
		}
	}
	if app == nil {
		return nil
	}
	var next *lane
	for w := range waitLists {
		s.unlist(app, w)
		if s.isPaused(w, now) {
			continue
		}
		if l := s.firstLane(app, w); l != nil && (next == nil || l.ticket < next.ticket) {
			next = l
		}
	}
	app.leave(next)
	s.list(app)
	s.space(next, now)
	return next
}

// space sets when the next attempt in a lane's class may start.
func (s *scheduler) space(l *lane, now time.Time) {
	c := l.waitList.class()
	if c == quick || c == untried {
		return
	}
	// The longer an attempt keeps its slot, the wider the gap that fills half of the slots.
	gap := min(2*max(l.usual, moderateAnswer)/time.Duration(max(s.slots, 1)), widestGap)
	if l.usual < moderateAnswer {
		gap = min(gap, startGap)
	}
	s.notBefore[c] = later(s.notBefore[c], now.Add(-startBurst)).Add(gap)
}

func (s *scheduler) isPaused(w waitList, now time.Time) bool {
	return s.notBefore[w.class()].After(now)
}

// waitsForTime reports whether next may find a lane after startGap, with no other change.
func (s *scheduler) waitsForTime(now time.Time) bool {
	for w := range waitLists {
		if s.waiting[w].Len() > 0 && s.isPaused(w, now) {
			return true
		}
	}
	return false
}

func (s *scheduler) begin(a *application, c class, k cost) {
	s.load.add(c, k)
	a.load.add(c, k)
}

func (s *scheduler) end(a *application, c class, k cost) {
	s.load.remove(c, k)
	a.load.remove(c, k)
	s.list(a)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
