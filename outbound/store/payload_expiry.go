package store

import (
	"context"
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// A payload that is past its retention, but still to be sent, is looked at again
// after a tenth of its age, within these bounds.
const (
	leastExpiryDelay = time.Minute
	mostExpiryDelay  = time.Hour
)

// ExpirePayloads erases one batch of the payloads whose own retention has ended,
// and reports whether more may be left. It keeps those that are still to be sent.
func (s *Store) ExpirePayloads(ctx context.Context) (more bool, err error) {
	due, err := database.All(s.db.Read(ctx), database.Column[outbound.ID],
		`SELECT message FROM payload_expiries WHERE due <= ? ORDER BY due LIMIT ?`, s.now(), eraseBatch)
	if err != nil || len(due) == 0 {
		return false, err
	}
	due, size, err := s.erasable(ctx, due)
	if err != nil {
		return false, err
	}
	err = s.db.Write(database.WithSize(ctx, size), func(tx *database.Tx) (err error) {
		if more, err = tx.TryLock(expiryLock); !more {
			return err
		}
		needed, err := s.stillToBeSent(tx, due)
		if err != nil {
			return err
		}
		var expired []outbound.ID
		for _, id := range due {
			if !needed[id] {
				expired = append(expired, id)
				continue
			}
			delay := min(max(time.Since(id.Time())/10, leastExpiryDelay), mostExpiryDelay)
			tx.Exec(`UPDATE payload_expiries SET due = ? WHERE message = ?`, s.now()+delay.Milliseconds(), id)
		}
		if err := s.erasePayloads(tx, expired); err != nil {
			return err
		}
		tx.Exec(`DELETE FROM payload_expiries WHERE `+s.db.In("message"), database.List(s.db, expired))
		return nil
	})
	return more, err
}

// stillToBeSent locks the deliveries of some messages. It returns the messages that have one
// which waits for an attempt, is held for an endpoint that exists, or is ahead of a running replay.
func (s *Store) stillToBeSent(tx *database.Tx, messages []outbound.ID) (map[outbound.ID]bool, error) {
	// The tasks are read first. One that ends after that has left its deliveries pending.
	running, err := database.All(tx, scanTask, selectTasks+`WHERE status = 'running'`)
	if err != nil {
		return nil, err
	}
	deliveries, err := s.lockDeliveriesOf(tx, messages)
	if err != nil {
		return nil, err
	}
	var endpoints []outbound.ID
	for _, d := range deliveries {
		if d.State == outbound.Held {
			endpoints = append(endpoints, d.Endpoint)
		}
	}
	endpoints, err = database.All(tx, database.Column[outbound.ID], `SELECT id FROM endpoints WHERE `+s.db.In("id"), database.List(s.db, endpoints))
	needed := map[outbound.ID]bool{}
	for _, d := range deliveries {
		_, waits := d.Wake(s.db.Now())
		ahead := func(t Task) bool { return t.Subject == d.Endpoint && t.position <= d.Message && d.Message < t.until }
		if waits || d.State == outbound.Held && slices.Contains(endpoints, d.Endpoint) || slices.ContainsFunc(running, ahead) {
			needed[d.Message] = true
		}
	}
	return needed, err
}

// removeExpiries deletes the payload_expiries rows of those of some messages that no longer exist.
func (s *Store) removeExpiries(tx *database.Tx, messages []outbound.ID) {
	if len(messages) > 0 {
		tx.Exec(`DELETE FROM payload_expiries WHERE `+s.db.In("message")+`
			AND NOT EXISTS (SELECT 1 FROM messages m WHERE m.id = payload_expiries.message)`, database.List(s.db, messages))
	}
}
