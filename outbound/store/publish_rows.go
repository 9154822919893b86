package store

import (
	"errors"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// The columns once_* hold a message's idempotency key.
const messageColumns = `id, once_key bytea, once_request, once_until, application, event_type text, event_id text, channels text,
	content_type text, trace text, tags text, deliver_at, unrouted, payload bytea`

var (
	insertMessages            = database.BulkInsert("messages", messageColumns, "")
	insertMessagesUnlessTaken = database.BulkInsert("messages", messageColumns, "ON CONFLICT DO NOTHING").Returning("id")
	insertPayloadExpiries     = database.BulkInsert("payload_expiries", "message, due", "")
)

// messageRow returns the values of messageColumns. routed says whether the message has a delivery.
func messageRow(p *Publication, routed bool, now int64) []any {
	m, key := &p.Message, p.IdempotencyKey
	var keyHash, keyRequest, keyUntil, deliverAt, unrouted any
	if key.Hash != nil {
		keyHash, keyRequest, keyUntil = key.Hash, key.Request, now+key.Window.Milliseconds()
	}
	if !m.DeliverAt.IsZero() {
		deliverAt = m.DeliverAt.UnixMilli()
	}
	if !routed {
		unrouted = now
	}
	optional := database.NullIfEmpty
	return []any{int64(m.ID), keyHash, keyRequest, keyUntil, int64(m.Application), m.EventType, optional(m.EventID), optional(strings.Join(m.Channels, ",")),
		optional(m.ContentType), optional(m.Trace), optional(strings.Join(m.Tags, ",")), deliverAt, unrouted, m.Payload}
}

// insertMessage stores a message with its deliveries. If its idempotency key or event id is in use, it stores
// nothing. On SQLite it then returns database.ErrConflict. On PostgreSQL it sets p.taken by the next
// Flush instead, since a failed statement would end the transaction that other publishers share.
func (s *Store) insertMessage(tx *database.Tx, p *Publication, deliveries []outbound.Delivery, now int64) error {
	m, row := &p.Message, messageRow(p, len(deliveries) > 0, now)
	insertRest := func() {
		for _, d := range deliveries {
			insertDelivery(tx, d, now)
		}
		if m.PayloadRetention > 0 {
			insertPayloadExpiries.Add(tx, int64(m.ID), now+m.PayloadRetention.Milliseconds())
		}
	}
	switch {
	case !s.db.Shared():
		if err := s.insertAndIndex(tx, p, row); err != nil {
			return err
		}
		insertRest()
	case p.IdempotencyKey.Hash == nil && m.EventID == "":
		insertMessages.Add(tx, row...)
		insertRest()
	default:
		insertMessagesUnlessTaken.AddThen(tx, func(stored bool) {
			if p.taken = !stored; stored {
				insertRest()
			}
		}, row...)
	}
	return nil
}

// insertAndIndex stores a message's row in SQLite, and tells the deferred indexes of it.
func (s *Store) insertAndIndex(tx *database.Tx, p *Publication, row []any) error {
	m, key := &p.Message, p.IdempotencyKey.Hash
	if key != nil {
		switch err := s.withKey(tx, key, `id`).Scan(new(outbound.ID)); {
		case err == nil:
			return database.ErrConflict
		case !errors.Is(err, ErrNotFound):
			return err
		}
	}
	if m.EventID == "" {
		insertMessages.Add(tx, row...)
	} else if err := insertMessages.AddAlone(tx, row...); err != nil {
		return err
	}
	if key != nil {
		if err := s.byKey.Add(tx, key, m.ID); err != nil {
			return err
		}
	}
	return s.byApplication.Add(tx, int64(m.Application), m.ID)
}
