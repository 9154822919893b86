package store

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// An ordered endpoint gets its pending deliveries by the ids of their messages.
// Nothing is stored about whose turn it is, so no crash can leave that wrong.

// ErrNotWaiting is for a delivery that has been delivered or abandoned already.
var ErrNotWaiting = errors.New("the delivery is not waiting")

// rereadPause is how soon the order is read again, when it waits for a write to the store.
const rereadPause = 20 * time.Millisecond

// isOrdered reports whether an endpoint is ordered. It reads no secrets, and so needs no encryption key.
func isOrdered(q database.Querier, endpoint outbound.ID) (bool, error) {
	var options outbound.Options
	text, err := database.Column[string](q.Get(`SELECT options FROM endpoints WHERE id = ?`, endpoint))
	if err == nil {
		err = json.Unmarshal([]byte(text), &options)
	}
	return options.Ordered, err
}

// newMessageID returns an id above those of all messages that wait for any ordered endpoint among
// endpoints. The time alone would not do: the node that stored the last message may have a clock that is
// ahead, and a clock may be set back.
func (s *Store) newMessageID(tx *database.Tx, endpoints []*outbound.Endpoint) (outbound.ID, error) {
	var newest []*outbound.ID
	var floor outbound.ID
	for _, e := range endpoints {
		if !e.Ordered {
			continue
		}
		id, err := newestWaiting(tx, e.ID)
		if err != nil {
			return 0, err
		}
		start, _ := s.cursorOf(e.ID).load() // the order is not read below it
		newest, floor = append(newest, id), max(floor, *id, start)
	}
	next := timeid.NewAbove(floor)
	for _, id := range newest {
		*id = next
	}
	return next, nil
}

// newestWaiting returns the last message that is pending or held for an endpoint.
// It is read once in a transaction, whose publishers then keep it current.
func newestWaiting(tx *database.Tx, endpoint outbound.ID) (*outbound.ID, error) {
	return database.Memo(tx, "newest for "+strconv.FormatInt(int64(endpoint), 10), func() (*outbound.ID, error) {
		const last = `coalesce((SELECT message FROM deliveries WHERE state = ? AND endpoint = ? ORDER BY message DESC LIMIT 1), 0)`
		var pending, held outbound.ID
		err := tx.Get(`SELECT `+last+`, `+last, outbound.Pending, endpoint, outbound.Held, endpoint).Scan(&pending, &held)
		return new(max(pending, held)), err
	})
}

// OrderedJobs is Jobs for an ordered endpoint. The jobs are to be sent one by
// one, and after a failure the rest are to be read again.
func (s *Store) OrderedJobs(ctx context.Context, q JobQuery) (jobs []Job, next time.Time, err error) {
	inOrder, held, err := s.pendingInOrder(ctx, q)
	if err != nil {
		return nil, next, err
	}
	if held {
		return nil, s.db.Now().Add(rereadPause), s.db.Write(ctx, func(tx *database.Tx) error { return s.releaseHeld(tx, q.Endpoint) })
	}
	if jobs, next, err = s.dueJobs(ctx, q, `(scheduled OR resends > 0)`); err != nil {
		return nil, next, err
	}
	// At most half of the jobs are outside the order, so that it moves on beside a large replay.
	now := s.db.Now()
	if half := (q.Limit + 1) / 2; len(jobs) > half && len(inOrder) > 0 {
		jobs, next = jobs[:half], now
	}
	for _, job := range inOrder {
		at := job.Due
		if job.Resends > 0 || slices.Contains(q.Except, job.Message) {
			at = now.Add(rereadPause)
		}
		if at.After(now) || len(jobs) == q.Limit {
			return jobs, sooner(next, at), nil
		}
		jobs = append(jobs, job)
	}
	if len(inOrder) == q.Limit {
		next = now
	}
	return jobs, next, nil
}

// pendingInOrder returns an endpoint's first pending deliveries that have no DeliverAt. While
// any delivery is held it returns none, and says so, since that one may belong before them.
func (s *Store) pendingInOrder(ctx context.Context, q JobQuery) (jobs []Job, held bool, err error) {
	const anyHeld = `EXISTS (SELECT 1 FROM deliveries WHERE state = ? AND endpoint = ?)`
	cursor := s.cursorOf(q.Endpoint)
	from, version := cursor.load()
	condition, args := `d.state = ? AND NOT d.scheduled AND NOT `+anyHeld, []any{outbound.Pending, outbound.Held, q.Endpoint}
	if from != 0 {
		condition, args = condition+` AND d.message >= ?`, append(args, from)
	}
	jobs, err = s.readJobs(ctx, q, condition+` ORDER BY d.message`, args...)
	if _, current := cursor.load(); err == nil && from != 0 && current != version {
		return s.pendingInOrder(ctx, q) // earlier messages may have become pending again
	}
	switch {
	case err != nil:
		return nil, false, err
	case len(jobs) > 0:
		from = jobs[0].Message
	case s.db.Shared():
		err = s.db.Read(ctx).Get(`SELECT `+anyHeld, outbound.Held, q.Endpoint).Scan(&held)
	default:
		// The order begins at a message that has come since, or else after the last scheduled one.
		const pending = `SELECT message FROM deliveries WHERE state = ? AND endpoint = ? AND message >= ?`
		err = s.db.Read(ctx).Get(`SELECT `+anyHeld+`, coalesce((`+pending+` AND NOT scheduled ORDER BY message LIMIT 1),
			(`+pending+` ORDER BY message DESC LIMIT 1), 0)`,
			outbound.Held, q.Endpoint, outbound.Pending, q.Endpoint, from, outbound.Pending, q.Endpoint, from).Scan(&held, &from)
	}
	if err == nil && !s.db.Shared() {
		cursor.advance(from, version)
	}
	return jobs, held, err
}

// sooner returns the earlier of two times. A zero a stands for never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

// releaseHeld puts one batch of an enabled endpoint's held deliveries back on their schedule.
func (s *Store) releaseHeld(tx *database.Tx, endpoint outbound.ID) error {
	if _, err := s.lockEnabled(tx, endpoint); isDisabledOrDeleted(err) {
		return nil
	} else if err != nil {
		return err
	}
	held, err := lockDeliveries(tx, s.db.ForUpdate(), `endpoint = ? AND state = ? ORDER BY message`, endpoint, outbound.Held)
	s.cursorOf(endpoint).rewind(tx)
	now := s.now()
	for _, d := range held {
		updateDelivery(tx, d, d.Restarted(time.UnixMilli(now)), now)
	}
	return err
}

// Skip abandons a pending or held delivery, so that an ordered endpoint goes on
// to the next. It returns ErrNotFound or ErrNotWaiting.
func (s *Store) Skip(ctx context.Context, e *outbound.Endpoint, message outbound.ID) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		d, err := s.lockDelivery(tx, message, e.ID)
		if err != nil {
			return err
		}
		if d.State != outbound.Pending && d.State != outbound.Held {
			return ErrNotWaiting
		}
		next := d
		next.State, next.Resends, next.Replayed = outbound.Abandoned, 0, false
		updateDelivery(tx, d, next, s.now())
		tx.AfterCommit(func() { s.watcher.DeliveriesChanged(e.Application, e.ID) })
		return nil
	})
}
