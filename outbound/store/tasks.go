package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// A TaskKind says what a task does.
type TaskKind string

const (
	// Recover sends an endpoint's held and abandoned deliveries.
	Recover TaskKind = "endpoint.recover"
	// ReplayMissing sends an endpoint's held deliveries.
	ReplayMissing TaskKind = "endpoint.replay"
	// RetryNow attempts an endpoint's deliveries that wait for a retry.
	RetryNow TaskKind = "endpoint.retry-now"
	// BulkReplay sends the deliveries of an endpoint that pass a ReplayFilter, in any state.
	BulkReplay TaskKind = "endpoint.bulk-replay"
	// PurgeContent erases the payloads of an application's messages.
	PurgeContent TaskKind = "application.purge_content"

	purge TaskKind = "application.purge"
)

// A TaskStatus is where a task stands.
type TaskStatus string

const (
	// Running tasks go on after a restart.
	Running TaskStatus = "running"
	// Finished replays have put all their deliveries back on a schedule.
	Finished TaskStatus = "finished"
	// Failed replays met an endpoint that was disabled again, or deleted.
	Failed TaskStatus = "failed"
)

// A Task is work too large for one transaction.
type Task struct {
	ID      outbound.ID
	Kind    TaskKind
	Subject outbound.ID // an endpoint, or for a purge an application
	Status  TaskStatus
	// Done counts the deliveries or payloads handled so far.
	Done    int64
	Updated time.Time

	// The messages still to be looked at are from position to before until.
	position, until outbound.ID
	filter          ReplayFilter // of a BulkReplay
}

const selectTasks = `SELECT id, kind, subject, status, done, updated, position, until, coalesce(criteria, '') FROM tasks `

func scanTask(r database.Row) (t Task, err error) {
	var updated int64
	var criteria string
	err = r.Scan(&t.ID, &t.Kind, &t.Subject, &t.Status, &t.Done, &updated, &t.position, &t.until, &criteria)
	if err == nil && criteria != "" {
		err = json.Unmarshal([]byte(criteria), &t.filter)
	}
	t.Updated = time.UnixMilli(updated).UTC()
	return t, err
}

// Task finds a task by its id.
func (s *Store) Task(ctx context.Context, id outbound.ID) (Task, error) {
	return scanTask(s.db.Read(ctx).Get(selectTasks+`WHERE id = ?`, id))
}

// LatestTask returns an endpoint's newest replay, or ErrNotFound.
func (s *Store) LatestTask(ctx context.Context, endpoint outbound.ID) (Task, error) {
	return scanTask(s.db.Read(ctx).Get(selectTasks+`WHERE subject = ? ORDER BY id DESC LIMIT 1`, endpoint))
}

// Replay starts a Recover, ReplayMissing or RetryNow task, for the messages published
// from since to until. A zero until has no end. It returns ErrNotFound or
// ErrDisabled for an endpoint that could not take them.
func (s *Store) Replay(ctx context.Context, kind TaskKind, endpoint outbound.ID, since, until time.Time) (Task, error) {
	t := Task{Kind: kind, Subject: endpoint}
	t.position, t.until = publishedBetween(since, until)
	return s.startReplay(ctx, t)
}

// publishedBetween returns the ids from since to until, with both included. A zero until has no end.
func publishedBetween(since, until time.Time) (from, before outbound.ID) {
	if until.IsZero() {
		return timeid.FirstAt(since), timeid.Max
	}
	return timeid.FirstAt(since), timeid.FirstAt(until.Add(time.Millisecond))
}

func (s *Store) startReplay(ctx context.Context, replay Task) (t Task, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		_, err := s.lockEnabled(tx, replay.Subject)
		if err == nil {
			t = s.addTask(tx, replay)
		}
		return err
	})
	return t, err
}

// addTask returns the task as it is stored.
func (s *Store) addTask(tx *database.Tx, t Task) Task {
	t.ID, t.Status, t.Updated = timeid.New(), Running, wallNow()
	var criteria []byte
	if t.Kind == BulkReplay {
		criteria, _ = json.Marshal(t.filter) // it has only strings and numbers
	}
	tx.Exec(`INSERT INTO tasks (id, kind, subject, position, until, done, status, updated, criteria) VALUES (?, ?, ?, ?, ?, 0, ?, ?, ?)`,
		t.ID, string(t.Kind), t.Subject, t.position, t.until, string(t.Status), t.Updated.UnixMilli(), database.NullIfEmpty(string(criteria)))
	tx.AfterCommit(s.watcher.TaskAdded)
	return t
}

// RunTask does one batch of the task that has waited longest, so that a large
// one keeps no other waiting. It reports whether there was one.
func (s *Store) RunTask(ctx context.Context) (found bool, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		t, err := scanTask(tx.Get(selectTasks + `WHERE status = 'running' ORDER BY updated LIMIT 1` + s.db.SkipLocked()))
		if found = !errors.Is(err, ErrNotFound); !found {
			return nil
		}
		switch {
		case err != nil:
		case t.Kind == purge:
			err = s.purgeSome(tx, &t)
		case t.Kind == PurgeContent:
			err = s.purgeSomeContent(tx, &t)
		default:
			err = s.replaySome(tx, &t)
		}
		if err == nil {
			tx.Exec(`UPDATE tasks SET position = ?, done = ?, status = ?, updated = ? WHERE id = ?`,
				t.position, t.Done, string(t.Status), wallNow().UnixMilli(), t.ID)
		}
		return err
	})
	return found, err
}

// replaySome does one batch of a replay. The task's position only moves forward, so a delivery that is
// abandoned again while the task runs is not sent a second time.
func (s *Store) replaySome(tx *database.Tx, t *Task) error {
	application, err := s.lockEnabled(tx, t.Subject)
	if isDisabledOrDeleted(err) {
		t.Status = Failed
		return nil
	} else if err != nil {
		return err
	}
	lockNext, plan := s.nextToRecover, outbound.Delivery.Restarted
	switch t.Kind {
	case BulkReplay:
		lockNext = s.nextToBulkReplay
	case RetryNow:
		lockNext, plan = s.nextToRetry, outbound.Delivery.RetriedNow
	}
	found, err := lockNext(tx, t)
	if err != nil {
		return err
	}
	s.cursorOf(t.Subject).rewind(tx)
	now := s.now()
	for _, d := range found {
		next := plan(d, time.UnixMilli(now))
		next.Replayed = true
		updateDelivery(tx, d, next, now)
	}
	s.markReplayedBy(tx, t, found)
	t.Done += int64(len(found))
	endpoint, tell := t.Subject, s.watcher.Due
	ordered, err := isOrdered(tx, endpoint)
	if ordered && len(found) > 0 {
		tell = s.watcher.DeliveriesChanged // these belong before what has been read ahead
	}
	tx.AfterCommit(func() { tell(application, endpoint) })
	return err
}

// nextToRecover locks the next deliveries of a Recover or ReplayMissing task, and moves it past them.
func (s *Store) nextToRecover(tx *database.Tx, t *Task) (found []outbound.Delivery, err error) {
	states := []outbound.State{outbound.Held}
	if t.Kind == Recover {
		states = append(states, outbound.Abandoned)
	}
	for _, state := range states {
		some, err := lockDeliveries(tx, s.db.ForUpdate(), `endpoint = ? AND state = ? AND message >= ? AND message < ? ORDER BY message`,
			t.Subject, state, t.position, t.until)
		if err != nil {
			return nil, err
		}
		found = append(found, some...)
	}
	slices.SortFunc(found, func(a, b outbound.Delivery) int { return cmp.Compare(a.Message, b.Message) })
	if len(found) < batchSize {
		t.Status = Finished
		return found, nil
	}
	t.position = found[batchSize-1].Message + 1
	return found[:batchSize], nil
}

// nextToRetry locks the next deliveries of a RetryNow task, and moves it past them.
func (s *Store) nextToRetry(tx *database.Tx, t *Task) ([]outbound.Delivery, error) {
	// The task stops at messages published after it began: they have had no time to fail, and it would
	// otherwise never end.
	found, err := lockDeliveries(tx, s.db.ForUpdate(), `endpoint = ? AND state = ? AND message >= ? AND message < ? ORDER BY message`,
		t.Subject, outbound.Pending, t.position, min(t.until, t.ID))
	if len(found) < batchSize {
		t.Status = Finished
	} else {
		t.position = found[batchSize-1].Message + 1
	}
	now := s.db.Now()
	return slices.DeleteFunc(found, func(d outbound.Delivery) bool { return d.Tries == 0 || !d.Due.After(now) }), err
}

func (s *Store) purgeSome(tx *database.Tx, t *Task) error {
	first, args, err := s.firstMessages(t.Subject, paging.Span{Until: timeid.Max}, batchSize)
	if err != nil {
		return err
	}
	messages, _, err := s.messageBatch(tx, `SELECT id FROM messages WHERE `+first, args...)
	if err != nil {
		return err
	}
	list := database.List(s.db, messages)
	deliveries, err := lockDeliveries(tx, s.db.ForUpdate(), s.db.In("message"), list)
	removeDeliveries(tx, deliveries)
	if len(deliveries) < batchSize {
		tx.Exec(`DELETE FROM messages WHERE `+s.db.In("id"), list)
		s.removeExpiries(tx, messages)
	}
	if len(messages) == 0 {
		t.Status = Finished
	}
	return err
}
