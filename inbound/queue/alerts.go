package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// watchInterval is how often destinations are looked at for events, and announced to a cluster.
const watchInterval = 3 * time.Second

// announce tells the cluster which destinations this node runs.
func (q *Queue) announce(ctx context.Context) (time.Duration, error) {
	ids := slices.Collect(maps.Keys(q.running.Load().routes))
	if len(ids) == 0 && !q.announced.Load() {
		return watchInterval, nil
	}
	q.announced.Store(true)
	err := q.store.Announce(ctx, q.node, ids)
	q.announced.Store(len(ids) > 0 || err != nil)
	return watchInterval, err
}

// alertFor returns the Alert that a destination should have. One that is stuck stays so
// until an attempt succeeds, even if all that failed has been abandoned or discarded.
func alertFor(s *Standing, lastFailed bool, stuckAfter time.Duration) inbound.EventType {
	switch {
	case s.Held() > 0:
		return inbound.DestinationHeld
	case s.Alert == inbound.DestinationStuck && (s.Worst.Tries > 0 || lastFailed), s.Worst.Tries > 0 && !s.Paused && s.FailingFor >= stuckAfter:
		return inbound.DestinationStuck
	}
	return ""
}

// watch raises an event for each destination whose trouble has begun or ended.
func (q *Queue) watch(ctx context.Context) (time.Duration, error) {
	running := q.running.Load()
	if running.Config == nil || !running.Alerts {
		return watchInterval, nil
	}
	standings, err := q.Standings(ctx, "")
	if err != nil || q.running.Load() != running {
		return 0, err
	}
	for i := range standings {
		s := &standings[i]
		route := running.routes[s.ID]
		alert := alertFor(s, route != nil && route.lastFailed.Load(), running.StuckAfter)
		if alert != inbound.DestinationHeld {
			delete(q.heldSince, s.ID)
		}
		// Only a node that delivers to a destination can tell whether it is stuck.
		if alert == s.Alert || s.Live && route == nil || alert == inbound.DestinationHeld && q.mayReturn(s.ID) {
			continue
		}
		if err := q.changeAlert(ctx, s, alert); err != nil {
			return 0, err
		}
	}
	return min(watchInterval, max(running.StuckAfter/4, 100*time.Millisecond)), nil
}

// mayReturn reports whether it is too early to raise an event for a held destination, because another node may be
// about to announce it. Nodes start in any order, and all announcements are out of date after an outage of the
// database.
func (q *Queue) mayReturn(destination inbound.ID) bool {
	if q.heldSince[destination].IsZero() {
		q.heldSince[destination] = time.Now()
	}
	return q.db.Shared() && time.Since(q.heldSince[destination]) < 2*watchInterval
}

func (q *Queue) changeAlert(ctx context.Context, s *Standing, alert inbound.EventType) error {
	data := inbound.EventData{Source: s.Source, Destination: s.Name, Pending: s.Pending}
	if alert == inbound.DestinationStuck {
		receipt, err := q.store.ReceiptByID(ctx, s.Worst.Receipt)
		if err != nil {
			return err
		}
		last, err := q.store.Attempts(ctx, s.Worst, 1)
		if err != nil {
			return err
		}
		data.ReceiptID, data.WebhookID, data.EventType = inbound.ReceiptIDs.Format(receipt.ID), receipt.WebhookID, receipt.EventType
		if data.Failures = s.Worst.Tries; len(last) > 0 {
			data.LastCause = last[0].Summary()
		}
	}
	return q.db.Write(ctx, func(tx *database.Tx) error {
		if first, err := store.SwapAlert(tx, &s.Destination, alert); !first {
			return err
		}
		return q.raise(tx, cmp.Or(alert, inbound.DestinationRecovered), data)
	})
}

// raise raises an event if tx is committed.
func (q *Queue) raise(tx *database.Tx, kind inbound.EventType, data inbound.EventData) error {
	e := inbound.Event{Type: kind, Timestamp: time.Now().UTC().Truncate(time.Millisecond), Data: data}
	tx.AfterCommit(func() { q.host.Raise(e) })
	return q.host.Notify(tx, e)
}

// LogEvent writes the log's line for an event.
func LogEvent(log *zap.Logger, e inbound.Event) {
	level := zap.ErrorLevel
	if e.Type == inbound.DestinationRecovered {
		level = zap.InfoLevel
	}
	fields := []zap.Field{
		zap.String("reason", strings.ReplaceAll(string(e.Type), ".", "_")), zap.String("source", e.Data.Source), zap.String("destination", e.Data.Destination),
	}
	if e.Type != inbound.WebhookAbandoned {
		fields = append(fields, zap.Int64("pending", e.Data.Pending))
	}
	if e.Data.ReceiptID != "" {
		fields = append(fields, zap.String("receipt", e.Data.ReceiptID), zap.String("id", e.Data.WebhookID), zap.String("last_cause", e.Data.LastCause))
	}
	log.Log(level, strings.ReplaceAll(string(e.Type), ".", " "), fields...)
}
