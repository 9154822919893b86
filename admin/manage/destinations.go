package manage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
)

var errHeld = conflict("destination_held", "", "no running config has this destination: bring it back, or move its backlog to another")

// AllDestinations returns the Destinations of every source.
func (s *Session) AllDestinations(ctx context.Context) ([]queue.Standing, error) {
	if err := s.Require(ViewAll); err != nil {
		return nil, err
	}
	return s.listedDestinations(ctx, "")
}

func (s *Session) listedDestinations(ctx context.Context, source string) ([]queue.Standing, error) {
	all, err := s.service.Queue.Standings(ctx, source)
	return slices.DeleteFunc(all, func(d queue.Standing) bool { return !d.Listed() }), err
}

// Destinations lists a source's destinations, sorted by name. It includes each one that is in a running config
// or still has unsent webhooks.
func (s *Session) Destinations(ctx context.Context, source string, p paging.Page) (list paging.List[queue.Standing], err error) {
	if err := cmp.Or(s.checkSource(ctx, source), checkPageOfNames(&p)); err != nil {
		return list, err
	}
	all, err := s.listedDestinations(ctx, source)
	if err != nil {
		return list, err
	}
	return paging.InMemory(all, paging.Ascending, func(d queue.Standing) string { return d.Name }).Walk(p)
}

// Destination finds a source's destination by its name. It finds only those that Destinations lists.
func (s *Session) Destination(ctx context.Context, source, name string) (*queue.Standing, error) {
	d, _, err := s.destination(ctx, source, name)
	return d, err
}

// destination is like Destination, and also returns all the source's destinations, listed or not.
func (s *Session) destination(ctx context.Context, source, name string) (*queue.Standing, []queue.Standing, error) {
	if err := s.checkSource(ctx, source); err != nil {
		return nil, nil, err
	}
	all, err := s.service.Queue.Standings(ctx, source)
	i := slices.IndexFunc(all, func(d queue.Standing) bool { return d.Name == name && d.Listed() })
	if err != nil || i < 0 {
		return nil, nil, cmp.Or(err, orMissing(store.ErrNotFound, "destination"))
	}
	return &all[i], all, nil
}

// SetPaused pauses or resumes a destination, and returns its new state.
func (s *Session) SetPaused(ctx context.Context, source, name string, paused bool) (*queue.Standing, error) {
	d, _, err := s.destination(ctx, source, name)
	if err := cmp.Or(s.Require(Operate), err); err != nil {
		return nil, err
	}
	action := "destination.resume"
	if d.Paused = paused; paused {
		action = "destination.pause"
	}
	return d, s.inboundStore().SetPaused(s.withAudit(ctx, sourceEntry(action, source, name)), d.ID, paused)
}

// A Replay selects stored webhooks to send to a destination again. Its fields are those of store.Replay.
type Replay struct {
	Since, Until time.Time
	EventTypes   []string
	Status       string
}

// prepareReplay validates a replay, and converts it to the form that the store takes.
func (s *Session) prepareReplay(ctx context.Context, source, name string, r Replay) (*store.Replay, error) {
	to, all, err := s.destination(ctx, source, name)
	switch err := cmp.Or(err, CheckInboundTypes("eventTypes", r.EventTypes), checkTimeRange(r.Since, r.Until)); {
	case err != nil:
		return nil, err
	case r.Since.IsZero():
		return nil, Invalid("since", "is required")
	case r.Status != "" && !slices.Contains(store.ReplayStatuses, r.Status):
		return nil, Invalid("status", "must be one of %s", strings.Join(store.ReplayStatuses, ", "))
	case !to.Live:
		return nil, errHeld
	}
	return queue.Replay(store.Replay{Since: r.Since, Until: r.Until, EventTypes: r.EventTypes, Status: r.Status}, to, all), nil
}

// CountReplay returns how many webhooks StartReplay would send. If exact is false, counting stopped at its
// limit and there may be more.
func (s *Session) CountReplay(ctx context.Context, source, name string, r Replay) (count int, exact bool, err error) {
	replay, err := s.prepareReplay(ctx, source, name, r)
	if err != nil {
		return 0, false, err
	}
	return s.inboundStore().CountReplay(ctx, replay)
}

// StartReplay starts a task that sends stored webhooks to a destination again.
func (s *Session) StartReplay(ctx context.Context, source, name string, r Replay) (store.Task, error) {
	replay, err := s.prepareReplay(ctx, source, name, r)
	if err := cmp.Or(s.Require(Operate), err); err != nil {
		return store.Task{}, err
	}
	return s.inboundStore().StartReplay(s.withAudit(ctx, sourceEntry("destination.replay", source, name, timeRangeDetail(r.Since, r.Until)...)), replay)
}

// Move starts a task that moves a destination's unsent webhooks to another destination of the same source.
func (s *Session) Move(ctx context.Context, source, name, toName string) (store.Task, error) {
	from, all, err := s.destination(ctx, source, name)
	if err := cmp.Or(s.Require(Operate), err); err != nil {
		return store.Task{}, err
	}
	i := slices.IndexFunc(all, func(d queue.Standing) bool { return d.Name == toName && d.Live && d.ID != from.ID })
	if i < 0 {
		return store.Task{}, Invalid("to", "must name another of this source's destinations that a running config has")
	}
	return s.inboundStore().StartMove(s.withAudit(ctx, sourceEntry("destination.move", source, name, "to "+toName)), from.ID, all[i].ID)
}

// QueueTask finds a task that StartReplay or Move started.
func (s *Session) QueueTask(ctx context.Context, task string) (store.Task, error) {
	if err := s.Require(ViewAll); err != nil {
		return store.Task{}, err
	}
	t, err := s.inboundStore().Task(ctx, inbound.TaskIDs.Parse(task))
	return t, orMissing(err, "task")
}

// LatestQueueTask returns a destination's newest task, or nil.
func (s *Session) LatestQueueTask(ctx context.Context, d *queue.Standing) (*store.Task, error) {
	t, err := s.inboundStore().LatestTask(ctx, d.ID)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return &t, err
}
