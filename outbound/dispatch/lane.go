package dispatch

import (
	"container/list"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

const (
	// maxCarried bounds the payloads that wait in lanes. Past it a job waits
	// without its payload, and past twice that all but a few wait on disk.
	maxCarried = 8 << 20
	jobBytes   = 128
	// maxReady is how many jobs of a quick endpoint wait in memory.
	maxReady = 512
)

// A lane is one endpoint's work. All its times are on the steady clock.
type lane struct {
	id  outbound.ID
	app *application

	// endpoint is nil until it has been read, and after a change. ready is empty then.
	endpoint *outbound.Endpoint
	asOf     time.Time // when endpoint was current, on this process's clock
	epoch    int64     // the latest seen, to which pace belongs
	// generation grows when memory goes stale, so that a read from before is dropped.
	generation int

	ready []store.Job
	// busy has the messages that are ready, being sent (true) or not yet
	// recorded. None of them is read from the store again.
	busy map[outbound.ID]bool
	// next is when the first delivery outside busy is due; zero if none is.
	next time.Time
	// readAfter holds back the next read: after an error, or for another node.
	readAfter time.Time
	reading   bool
	// ended leave busy only after the read in progress, which may have seen them as they were.
	ended []outbound.ID

	pace
	lease
	inFlight int
	// halts counts 410s that are not yet recorded.
	halts int
	// rejected counts the outcomes that the store would not take. Their messages stay in busy.
	rejected int
	active   time.Time

	waitList waitList
	place    *list.Element // in app.lanes[waitList]; nil if not waiting for a turn
	ticket   uint64
	timer    *time.Timer
	timerAt  time.Time
}

func (d *Dispatcher) lane(application, endpoint outbound.ID, now time.Time) *lane {
	l := d.lanes[endpoint]
	if l == nil {
		l = &lane{id: endpoint, app: d.scheduler.join(application), busy: map[outbound.ID]bool{}, pace: pace{window: firstWindow}, active: now}
		d.lanes[endpoint] = l
	}
	return l
}

// due notes that the store has a delivery for the lane at a time.
func (l *lane) due(at time.Time) {
	if !at.IsZero() && (l.next.IsZero() || at.Before(l.next)) {
		l.next = at
	}
}

func (l *lane) hasDue(now time.Time) bool { return !l.next.IsZero() && !l.next.After(now) }

// adopt takes a copy of the endpoint, unless the lane has a later one.
func (l *lane) adopt(e *outbound.Endpoint, asOf time.Time) {
	if l.tried && e.Epoch > l.epoch {
		l.pace = pace{window: firstWindow, nextSend: l.nextSend}
	}
	l.epoch = max(l.epoch, e.Epoch)
	if l.endpoint == nil || e.Revision >= l.endpoint.Revision {
		l.endpoint, l.asOf = e, asOf
	}
}

func jobCost(job store.Job) int {
	if job.Content == nil {
		return jobBytes
	}
	return jobBytes + job.Size + len(job.Content.Head)
}

// push makes a job ready, unless the lane has it already.
func (d *Dispatcher) push(l *lane, job store.Job) {
	if _, have := l.busy[job.Message]; have {
		return
	}
	if job.Content != nil && (l.troubled() || d.carried+job.Size > maxCarried) {
		d.remember(job.Message, job.Content)
		job.Content = nil
	}
	d.carried += jobCost(job)
	l.busy[job.Message] = false
	l.ready = append(l.ready, job)
}

func (d *Dispatcher) pop(l *lane) store.Job {
	job := l.ready[0]
	l.ready[0] = store.Job{}
	if l.ready = l.ready[1:]; len(l.ready) == 0 {
		l.ready = nil
	}
	d.carried -= jobCost(job)
	return job
}

// room is how many jobs may wait in a lane.
func (d *Dispatcher) room(l *lane) int {
	if l.troubled() || d.carried > 2*maxCarried {
		return 2 * l.window
	}
	return maxReady
}

// release lets a message be read from the store again.
func (l *lane) release(message outbound.ID) {
	if l.reading {
		l.busy[message] = false
		l.ended = append(l.ended, message)
	} else {
		delete(l.busy, message)
	}
}

// unload sends the ready jobs back to wait on disk.
func (d *Dispatcher) unload(l *lane, now time.Time) {
	l.generation++
	for len(l.ready) > 0 {
		l.release(d.pop(l).Message)
		l.due(now)
	}
}

// forget drops all that the lane has from the store, to read it anew.
func (d *Dispatcher) forget(l *lane, now time.Time) {
	d.unload(l, now)
	l.endpoint = nil
	l.due(now)
}

// wants reports whether the lane has use for a turn, or else when it will:
// the zero time if that depends on something other than the time.
func (l *lane) wants(now time.Time, limit int) (bool, time.Time) {
	var at time.Time
	switch {
	case l.halts > 0 || l.rejected >= maxRejected || l.inFlight >= min(l.window, limit):
		return false, at
	case len(l.ready) > 0 || l.yielding && len(l.busy) == l.rejected && !l.reading:
		at = l.nextSend
	case l.yielding || l.reading || l.next.IsZero():
		return false, at
	default:
		at = later(l.next, l.readAfter)
	}
	if at.After(now) {
		return false, at
	}
	return true, time.Time{}
}

// reconsider puts a lane in the wait list that it belongs in, after any change to it.
func (d *Dispatcher) reconsider(l *lane, now time.Time) {
	c := d.config.Load()
	if c == nil || d.draining {
		return
	}
	wanted, at := l.wants(now, c.EndpointConcurrency)
	l.setTimer(d, at, now)
	d.scheduler.update(l, wanted)
}

func (l *lane) setTimer(d *Dispatcher, at, now time.Time) {
	switch {
	case at.Equal(l.timerAt):
	case at.IsZero():
		l.timer.Stop()
	case l.timer != nil:
		l.timer.Reset(at.Sub(now))
	default:
		l.timer = time.AfterFunc(at.Sub(now), func() {
			d.change(func(now time.Time) {
				if l.timerAt = (time.Time{}); d.lanes[l.id] == l {
					d.reconsider(l, now)
				}
			})
		})
	}
	l.timerAt = at
}
