package queue

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
)

// examined is how many of a destination's oldest pending deliveries its Standing is judged by.
const examined = 64

// A Standing is a destination with the status of its backlog.
type Standing struct {
	inbound.Destination
	// Live is set if a running config has it. Otherwise its pending deliveries are held.
	Live bool
	// Oldest is when its oldest pending webhook arrived, or the zero time.
	Oldest time.Time
	// Overdue is the longest that a due attempt has waited. It is 0 while paused or held.
	Overdue time.Duration
	// Worst is, of its oldest pending deliveries, the one that has been failing for
	// longest, and FailingFor is for how long. It has no Tries if none has failed.
	Worst      inbound.Delivery
	FailingFor time.Duration
}

// Waiting is how many of its deliveries are pending and not held.
func (s *Standing) Waiting() int64 { return s.Pending - s.Held() }

// Held is how many of its deliveries wait for a config that has it, or for a move.
func (s *Standing) Held() int64 {
	if s.Live {
		return 0
	}
	return s.Pending
}

// Listed reports whether the API and the console show the destination: it is in a running config, or has unsent
// deliveries.
func (s *Standing) Listed() bool { return s.Live || s.Unsent() > 0 }

// Standings returns every destination of a source, or for "" of all, by source and name.
func (q *Queue) Standings(ctx context.Context, source string) (standings []Standing, err error) {
	routes := q.running.Load().routes
	all, err := q.store.Destinations(ctx)
	var elsewhere []inbound.ID
	if len(all) > 0 && q.db.Shared() {
		elsewhere, err = q.store.Announced(ctx, q.node)
	}
	for _, d := range all {
		if source != "" && d.Source != source {
			continue
		}
		s := Standing{Destination: d, Live: routes[d.ID] != nil || slices.Contains(elsewhere, d.ID)}
		if d.Pending > 0 {
			err = cmp.Or(err, q.examine(ctx, &s, cmp.Or(routes[d.ID], &runningRoute{})))
		}
		standings = append(standings, s)
	}
	return standings, err
}

func (q *Queue) examine(ctx context.Context, s *Standing, route *runningRoute) error {
	oldest, err := q.store.Oldest(ctx, s.ID, examined)
	if len(oldest) == 0 {
		return err
	}
	now := q.db.Now()
	activeSince := (&target{route, &s.Destination}).activeSince()
	if s.Paused || !s.Live {
		activeSince = now
	}
	s.Oldest = oldest[0].Receipt.Time()
	for _, d := range oldest {
		if failing := d.Failing(now, activeSince); d.Tries > 0 && (s.Worst.Tries == 0 || failing > s.FailingFor) {
			s.Worst, s.FailingFor = d, failing
		}
		// Manual deliveries do not count as overdue: a resend has a due time in 1970 so that it goes first, and a replay
		// is meant to wait behind new webhooks.
		if !d.Manual {
			s.Overdue = max(s.Overdue, min(now.Sub(d.Due), now.Sub(activeSince)))
		}
	}
	return nil
}

// Replay fills in the fields of a replay that the user does not choose. to is its destination, and source has all
// the destinations of the same source.
func Replay(chosen store.Replay, to *Standing, source []Standing) *store.Replay {
	chosen.Source, chosen.Destination, chosen.Wants = to.Source, to.ID, to.EventTypes
	for _, other := range source {
		if other.Block == to.Block {
			chosen.Siblings = append(chosen.Siblings, other.ID)
		} else if other.Listed() {
			chosen.Others = append(chosen.Others, other.ID)
		}
	}
	return &chosen
}
