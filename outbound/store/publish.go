package store

import (
	"context"
	"errors"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// ErrReserved is for a message to one of the gateway's own applications.
var ErrReserved = errors.New("the application is reserved")

// A Publication is a message on its way into the store.
type Publication struct {
	// To is the application's public id or uid.
	To string
	// Message gets its ID and Application from Publish.
	Message outbound.Message
	// Only, if set, is the one endpoint to deliver to, whatever its filters.
	Only outbound.ID
	// IdempotencyKey, if it has a hash, makes repeating the publication harmless.
	IdempotencyKey IdempotencyKey

	internal bool
	// taken is set when nothing was stored, because the message's id, idempotency key or event id is in use.
	taken bool
}

// An IdempotencyKey makes a repeated publication store nothing. It is kept in its message's row, and so
// lasts for Window or until the message is removed.
type IdempotencyKey struct {
	// Hash is that of the key and its scope.
	Hash []byte
	// Request is a checksum of what must be the same in a repeat.
	Request int64
	Window  time.Duration
}

// Publish stores a message and its deliveries, and returns once they are
// durable. For a repeat it stores nothing, and gives the message the first
// one's id. It returns ErrNotFound for an unknown application, ErrExists for
// an event id that is taken, ErrKeyReused, ErrReserved and database.ErrFull.
//
// Those conflicts would spoil a transaction, so Publish does not join one.
func (s *Store) Publish(ctx context.Context, p *Publication) (repeat bool, err error) {
	const tries = 4
	size := len(p.Message.Payload)
	ctx = database.WithSize(ctx, size)
	for range tries {
		err = s.db.Write(ctx, func(tx *database.Tx) error {
			if err := tx.Admit(size); err != nil {
				return err
			}
			return s.publish(tx, p)
		})
		if errors.Is(err, database.ErrFull) {
			// A repeat needs no room.
			if repeat, err := s.findRepeat(ctx, p); repeat || errors.Is(err, ErrKeyReused) {
				return repeat, err
			}
		}
		if conflict := errors.Is(err, database.ErrConflict) || err == nil && p.taken; !conflict {
			return false, err
		}
		// If the conflict is neither a repeat nor a taken event id, then the key had expired or another node chose
		// the same message id, and the next try can succeed.
		if repeat, err = s.findRepeat(ctx, p); repeat || err != nil {
			return repeat, err
		}
		if err := s.checkEventID(ctx, &p.Message); err != nil {
			return false, err
		}
	}
	return false, errors.New("found no free id for the message")
}

func (s *Store) publish(tx *database.Tx, p *Publication) error {
	to, asOf, err := s.recipient(tx, p.To)
	if err != nil {
		return err
	}
	if outbound.Reserved(to.uid) && !p.internal {
		return ErrReserved
	}
	m, now := &p.Message, s.now()
	m.Application = to.id

	var endpoints []*outbound.Endpoint
	for _, e := range to.endpoints {
		if e.ID == p.Only || p.Only == 0 && e.Wants(m.EventType, m.Channels) {
			endpoints = append(endpoints, e)
		}
	}
	if p.Only != 0 && len(endpoints) == 0 {
		return ErrNotFound
	}
	if m.ID, err = s.newMessageID(tx, endpoints); err != nil {
		return err
	}

	due := now
	if !m.DeliverAt.IsZero() {
		// DeliverAt is on the wall clock, and due on the steady one. Each rounding errs towards later.
		wait := max(time.Until(m.DeliverAt)+2*time.Millisecond, 0)
		due = s.now() + wait.Milliseconds()
	}
	deliveries := make([]outbound.Delivery, len(endpoints))
	for i, e := range endpoints {
		deliveries[i] = outbound.Delivery{Message: m.ID, Endpoint: e.ID, State: outbound.Pending, Scheduled: !m.DeliverAt.IsZero(), Due: time.UnixMilli(due)}
		if e.Disabled != outbound.Enabled {
			deliveries[i].State = outbound.Held
		}
	}
	if m.Payload == nil {
		m.Payload = []byte{} // NULL would say that it was deleted
	}
	content := m.Content
	tx.AfterCommit(func() {
		for i, d := range deliveries {
			switch e := endpoints[i]; {
			case p.taken:
			case d.State == outbound.Pending:
				s.watcher.Published(e, asOf, Job{d, len(content.Payload), &content})
			case e.Ordered && s.db.Shared():
				// Another node may have enabled it meanwhile, and no poll finds what is held.
				s.watcher.Due(e.Application, e.ID)
			}
		}
	})
	return s.insertMessage(tx, p, deliveries, now)
}

// findRepeat looks for the message that has p's key, and frees a key that has run out.
func (s *Store) findRepeat(ctx context.Context, p *Publication) (bool, error) {
	if p.IdempotencyKey.Hash == nil {
		return false, nil
	}
	var id outbound.ID
	var request, until int64
	err := s.withKey(s.db.Read(ctx), p.IdempotencyKey.Hash, `id, once_request, once_until`).Scan(&id, &request, &until)
	switch {
	case errors.Is(err, database.ErrNoRows):
		return false, nil
	case err != nil:
		return false, err
	case until <= s.now():
		return false, s.db.Write(ctx, func(tx *database.Tx) error {
			tx.Exec(`UPDATE messages SET once_key = NULL WHERE id = ?`, id)
			return nil
		})
	case request != p.IdempotencyKey.Request:
		return false, ErrKeyReused
	}
	p.Message.ID = id
	return true, nil
}

func (s *Store) checkEventID(ctx context.Context, m *outbound.Message) error {
	var id outbound.ID
	err := s.db.Read(ctx).Get(`SELECT id FROM messages WHERE event_id = ? AND application = ?`, m.EventID, m.Application).Scan(&id)
	switch {
	case errors.Is(err, database.ErrNoRows):
		return nil
	case err == nil:
		return ErrExists
	}
	return err
}
