package store

import (
	"context"
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// eraseBatch bounds the payloads that one transaction erases. On SQLite each
// may cost over a hundred pages of reading.
const eraseBatch = 32

// DeletePayload erases the content of some of an application's messages, and the
// bodies of the responses to them, which may quote it. Deliveries that still wait
// come due, and are then abandoned. database.Tx.Erase says when the bytes
// leave the files. Many or large messages take several transactions.
func (s *Store) DeletePayload(ctx context.Context, application outbound.ID, messages ...outbound.ID) error {
	for len(messages) > 0 {
		batch, size, err := s.erasable(ctx, messages)
		if err != nil {
			return err
		}
		messages = messages[len(batch):]
		err = s.db.Write(database.WithSize(ctx, size), func(tx *database.Tx) error {
			own, err := database.All(tx, database.Column[outbound.ID],
				`SELECT id FROM messages WHERE application + 0 = ? AND `+s.db.In("id"), application, database.List(s.db, batch))
			if err != nil {
				return err
			}
			return s.expunge(tx, application, own)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// erasable returns the first of some messages, as many as one transaction may
// erase, and about how many bytes that writes.
func (s *Store) erasable(ctx context.Context, messages []outbound.ID) (batch []outbound.ID, size int, err error) {
	batch = messages[:min(len(messages), eraseBatch)]
	sizes, err := s.storedSizes(s.db.Read(ctx), batch)
	for i, id := range batch {
		if i > 0 && size+sizes[id] > database.BatchBytes {
			batch = batch[:i]
			break
		}
		size += sizes[id]
	}
	return batch, size + database.EraseSize, err
}

// expunge erases the payloads of an application's messages, also of those that are still to be sent.
func (s *Store) expunge(tx *database.Tx, application outbound.ID, messages []outbound.ID) error {
	deliveries, err := s.lockDeliveriesOf(tx, messages)
	if err != nil {
		return err
	}
	notified := map[outbound.ID]bool{}
	for _, d := range deliveries {
		s.endWait(tx, d)
		if _, waits := d.Wake(s.db.Now()); waits && !notified[d.Endpoint] {
			notified[d.Endpoint] = true
			tx.AfterCommit(func() { s.watcher.DeliveriesChanged(application, d.Endpoint) })
		}
	}
	return s.erasePayloads(tx, messages)
}

// endWait makes a pending delivery of an erased message due, and returns it as it then is.
func (s *Store) endWait(tx *database.Tx, d outbound.Delivery) outbound.Delivery {
	next := d
	if now := s.now(); d.State == outbound.Pending && d.Due.UnixMilli() > now {
		next.Due = time.UnixMilli(now)
		updateDelivery(tx, d, next, now)
	}
	return next
}

// lockDeliveriesOf locks all the deliveries of some messages, before their
// payloads are erased. Record locks a delivery before it stores a response. So
// that response is either stored in time to be erased, or finds the payload gone.
func (s *Store) lockDeliveriesOf(tx *database.Tx, messages []outbound.ID) ([]outbound.Delivery, error) {
	return database.All(tx, func(r database.Row) (outbound.Delivery, error) { return scanDelivery(r) },
		selectDeliveries+`WHERE `+s.db.In("message")+` ORDER BY message, endpoint`+s.db.ForUpdate(), database.List(s.db, messages))
}

// erasePayloads erases some messages' payloads and the responses to them. The caller has called
// lockDeliveriesOf.
func (s *Store) erasePayloads(tx *database.Tx, messages []outbound.ID) error {
	if len(messages) == 0 {
		return nil
	}
	keys, list := make([]int64, len(messages)), database.List(s.db, messages)
	for i, id := range messages {
		keys[i] = int64(id)
	}
	return tx.Erase(keys, []string{"messages", "attempts"}, func() {
		tx.Exec(`UPDATE messages SET payload = NULL WHERE `+s.db.In("id"), list)
		// An attempt without a status has our own explanation in place of a response.
		tx.Exec(`UPDATE attempts SET response = NULL, location = NULL WHERE `+s.db.In("message")+`
			AND status <> 0 AND (response IS NOT NULL OR location IS NOT NULL)`, list)
	})
}

// DeleteResponse erases the body of the response to one attempt.
func (s *Store) DeleteResponse(ctx context.Context, a *outbound.Attempt) error {
	return s.db.Write(database.WithSize(ctx, database.EraseSize), func(tx *database.Tx) error {
		return tx.Erase([]int64{int64(a.Message)}, []string{"attempts"}, func() {
			tx.Exec(`UPDATE attempts SET response = NULL, location = NULL WHERE message = ? AND endpoint = ? AND id = ?`, a.Message, a.Endpoint, a.ID)
		})
	})
}

// DeleteAllPayloads starts a PurgeContent task, for the messages that an application has by now.
func (s *Store) DeleteAllPayloads(ctx context.Context, application outbound.ID) (t Task, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		// The newest message may be from a node whose clock is ahead.
		newest, err := s.messageIDs(tx, application, paging.Span{Cursor: paging.Cursor{Descending: true}, Until: timeid.Max}, 1)
		if err == nil {
			t = s.addTask(tx, Task{Kind: PurgeContent, Subject: application, until: slices.Max(append(newest, 0)) + 1})
		}
		return err
	})
	return t, err
}

func (s *Store) purgeSomeContent(tx *database.Tx, t *Task) error {
	messages, err := s.messageIDs(tx, t.Subject, paging.Span{From: t.position, Until: t.until}, eraseBatch)
	if err != nil {
		return err
	}
	if len(messages) == 0 {
		t.Status = Finished
		return nil
	}
	if messages, _, err = s.erasable(tx.Context(), messages); err != nil {
		return err
	}
	t.position = messages[len(messages)-1] + 1
	erased, err := s.erasedAmong(tx, messages)
	if err != nil {
		return err
	}
	messages = slices.DeleteFunc(messages, func(id outbound.ID) bool { return slices.Contains(erased, id) })
	t.Done += int64(len(messages))
	return s.expunge(tx, t.Subject, messages)
}

// messageIDs returns the first n of an application's messages in a span.
func (s *Store) messageIDs(q database.Querier, application outbound.ID, at paging.Span, n int) ([]outbound.ID, error) {
	first, args, err := s.firstMessages(application, at, n)
	if err != nil {
		return nil, err
	}
	return database.All(q, database.Column[outbound.ID], `SELECT id FROM messages WHERE `+first, args...)
}

// erasedMeanwhile returns the messages that got a response or are to be retried, but whose
// payload was erased while the attempt was in flight. Their deliveries are locked.
func (s *Store) erasedMeanwhile(tx *database.Tx, outcomes []*Outcome) ([]outbound.ID, error) {
	var messages []outbound.ID
	for _, o := range outcomes {
		if o.After.State == outbound.Pending || o.Result.Status != 0 && len(o.Result.Response)+len(o.Result.Location) > 0 {
			messages = append(messages, o.Sent.Message)
		}
	}
	return s.erasedAmong(tx, messages)
}

// erasedAmong returns those of some messages whose payload is gone.
func (s *Store) erasedAmong(q database.Querier, messages []outbound.ID) ([]outbound.ID, error) {
	if len(messages) == 0 {
		return nil, nil
	}
	// SQLite knows a value's length without reading the value.
	return database.All(q, database.Column[outbound.ID],
		`SELECT id FROM messages WHERE length(payload) IS NULL AND `+s.db.In("id"), database.List(s.db, messages))
}
