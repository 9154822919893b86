package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// A MessageRecord is a stored message. It has its
// Payload only after LoadPayloads.
type MessageRecord struct {
	outbound.Message
	// Size is that of the payload, unless it was Deleted.
	Size    int
	Deleted bool
}

// A MessageFilter narrows a list by what it says of messages. The zero value lets all through.
type MessageFilter struct {
	paging.Window
	// EventTypes are names, or families such as "invoice.*".
	EventTypes   []string
	Channel, Tag string
	// WithContent ends a page at MaxPageBytes of payloads, which the caller loads
	// in Batches. In a list of attempts it asks for the responses.
	WithContent bool
}

// keeps reports whether a message passes the filter. m is nil if it was removed while the page was read.
func (f *MessageFilter) keeps(m *MessageRecord) bool {
	wanted := outbound.Options{EventTypes: f.EventTypes}
	if f.Channel != "" {
		wanted.Channels = []string{f.Channel}
	}
	return m != nil && wanted.Wants(m.EventType, m.Channels) && (f.Tag == "" || slices.Contains(m.Tags, f.Tag))
}

const selectMessageRecords = `SELECT id, application, event_type, coalesce(event_id, ''), coalesce(channels, ''),
	coalesce(tags, ''), coalesce(deliver_at, 0), coalesce(content_type, ''), coalesce(length(payload), -1) FROM messages `

func scanMessageRecord(r database.Row) (*MessageRecord, error) {
	var m MessageRecord
	var channels, tags string
	var deliverAt int64
	err := r.Scan(&m.ID, &m.Application, &m.EventType, &m.EventID, &channels, &tags, &deliverAt, &m.ContentType, &m.Size)
	if channels != "" {
		m.Channels = strings.Split(channels, ",")
	}
	if tags != "" {
		m.Tags = strings.Split(tags, ",")
	}
	if deliverAt != 0 {
		m.DeliverAt = time.UnixMilli(deliverAt).UTC()
	}
	m.Deleted, m.Size = m.Size < 0, max(m.Size, 0)
	return &m, err
}

// parseMessageRef returns the message that a public id or a webhook-id names, or 0 for any other text.
func parseMessageRef(ref string) outbound.ID {
	id := outbound.MessageIDs.Parse(ref)
	if id == 0 {
		id, _ = outbound.ParseWebhookID(ref)
	}
	return id
}

// FindMessage finds one of an application's messages by its public id, the
// webhook-id of one of its deliveries, or else its event id.
func (s *Store) FindMessage(ctx context.Context, application outbound.ID, ref string) (*MessageRecord, error) {
	id := parseMessageRef(ref)
	m, err := scanMessageRecord(s.db.Read(ctx).Get(selectMessageRecords+`WHERE id = ? AND application = ?`, id, application))
	if errors.Is(err, ErrNotFound) && outbound.ValidName(ref) {
		return scanMessageRecord(s.db.Read(ctx).Get(selectMessageRecords+`WHERE event_id = ? AND application = ?`, ref, application))
	}
	return m, err
}

// ListMessages returns a page of an application's messages.
func (s *Store) ListMessages(ctx context.Context, application outbound.ID, f MessageFilter, p paging.Page) (paging.List[*MessageRecord], error) {
	l := paging.ByID(outbound.MessageIDs, f.Window, func(m *MessageRecord) outbound.ID { return m.ID },
		func(at paging.Span, n int) ([]*MessageRecord, error) {
			first, args, err := s.firstMessages(application, at, n)
			if err != nil {
				return nil, err
			}
			return database.All(s.db.Read(ctx), scanMessageRecord, selectMessageRecords+`WHERE `+first, args...)
		})
	l.Keep = f.keeps
	if f.WithContent {
		l.Bytes, l.MaxBytes = payloadSize, MaxPageBytes
	}
	return l.Walk(p)
}

func payloadSize(m *MessageRecord) int { return m.Size }

// LoadPayloads gives each message its payload, or marks it Deleted.
func (s *Store) LoadPayloads(ctx context.Context, messages ...*MessageRecord) error {
	ids, byID := make([]outbound.ID, len(messages)), map[outbound.ID]*MessageRecord{}
	for i, m := range messages {
		ids[i], byID[m.ID], m.Deleted = m.ID, m, true
	}
	return s.db.Read(ctx).Query(`SELECT id, payload FROM messages WHERE payload IS NOT NULL AND `+s.db.In("id"), func(r database.Row) error {
		var id outbound.ID
		var payload []byte
		if err := r.Scan(&id, &payload); err != nil {
			return err
		}
		byID[id].Payload, byID[id].Deleted = payload, false
		return nil
	}, database.List(s.db, ids))
}

// messagesOf reads the messages that rows refer to. It is not a join, which a
// planner might serve by reading every message.
func messagesOf[T any](ctx context.Context, s *Store, rows []T, id func(T) outbound.ID) (map[outbound.ID]*MessageRecord, error) {
	ids := make([]outbound.ID, len(rows))
	for i, row := range rows {
		ids[i] = id(row)
	}
	found := map[outbound.ID]*MessageRecord{}
	return found, s.db.Read(ctx).Query(selectMessageRecords+`WHERE `+s.db.In("id"), func(r database.Row) error {
		m, err := scanMessageRecord(r)
		found[m.ID] = m
		return err
	}, database.List(s.db, ids))
}
