package store

import (
	"context"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// MaxFound is the most that one search returns.
const MaxFound = 50

// SearchMessages is FindMessage across all applications, which may have used
// the same event id.
func (s *Store) SearchMessages(ctx context.Context, ref string) ([]*MessageRecord, error) {
	if !outbound.ValidName(ref) {
		return nil, nil
	}
	id := outbound.MessageIDs.Parse(ref)
	if id == 0 {
		id, _ = outbound.ParseWebhookID(ref)
	}
	return database.All(s.db.Read(ctx), scanMessageRecord, selectMessageRecords+`WHERE id = ? UNION SELECT * FROM (`+
		selectMessageRecords+`WHERE event_id = ? ORDER BY application LIMIT ?) AS by_event_id`, id, ref, MaxFound)
}

// SearchApplications returns the application with a public id, and those with
// the text in their name or uid.
func (s *Store) SearchApplications(ctx context.Context, text string) ([]*outbound.Application, error) {
	pattern := "%" + strings.NewReplacer("!", "!!", "%", "!%", "_", "!_").Replace(text) + "%"
	return database.All(s.db.Read(ctx), scanApplication, selectApplications+`WHERE id = ? OR lower(name) LIKE lower(?) ESCAPE '!'
		OR lower(uid) LIKE lower(?) ESCAPE '!' ORDER BY length(name), id LIMIT ?`, outbound.ApplicationIDs.Parse(text), pattern, pattern, MaxFound)
}

// PayloadStarts returns the first n bytes of each payload that has not been deleted.
func (s *Store) PayloadStarts(ctx context.Context, messages []*MessageRecord, n int) (map[outbound.ID][]byte, error) {
	starts := map[outbound.ID][]byte{}
	// SQLite reads a whole payload to return its start, so batches keep each query short.
	for batch := range Batches(messages, payloadSize) {
		ids := make([]outbound.ID, len(batch))
		for i, m := range batch {
			ids[i] = m.ID
		}
		err := s.db.Read(ctx).Query(`SELECT id, substr(payload, 1, ?) FROM messages WHERE payload IS NOT NULL AND `+s.db.In("id"),
			func(r database.Row) error {
				var id outbound.ID
				var start []byte
				err := r.Scan(&id, &start)
				starts[id] = start
				return err
			}, n, database.List(s.db, ids))
		if err != nil {
			return nil, err
		}
	}
	return starts, nil
}

// MessageCounts returns how many of each message's deliveries are in each
// state, leaving out those to deleted endpoints.
func (s *Store) MessageCounts(ctx context.Context, messages []outbound.ID) (map[outbound.ID]outbound.Counts, error) {
	counts := map[outbound.ID]outbound.Counts{}
	return counts, s.db.Read(ctx).Query(`SELECT message, state FROM deliveries d WHERE `+s.db.In("message")+`
		AND EXISTS (SELECT 1 FROM endpoints e WHERE e.id = d.endpoint + 0)`, func(r database.Row) error {
		var id outbound.ID
		var state outbound.State
		if err := r.Scan(&id, &state); err != nil {
			return err
		}
		c := counts[id]
		*c.Of(state)++
		counts[id] = c
		return nil
	}, database.List(s.db, messages))
}
