package store

import (
	"cmp"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// messageIndexes find messages by their idempotency key and by their application.
type messageIndexes struct {
	byKey         *database.DeferredIndex[[]byte]
	byApplication *database.DeferredIndex[int64]
}

func newMessageIndexes(db *database.DB) messageIndexes {
	return messageIndexes{
		database.NewDeferredIndex[[]byte](db, database.IndexOptions{Table: "messages", Column: "once_key", Name: "messages_by_once_key", Hashes: true}),
		database.NewDeferredIndex[int64](db, database.IndexOptions{Table: "messages", Column: "application", Name: "messages_by_application"}),
	}
}

// withKey returns some columns of the message that has an idempotency key.
func (s *Store) withKey(q database.Querier, key []byte, columns string) database.Row {
	return rowFunc(func(dest ...any) error {
		ids, args, err := s.byKey.Find(key, database.AllIDs)
		if ids == "" {
			return cmp.Or(err, ErrNotFound)
		}
		return q.Get(`SELECT `+columns+` FROM messages WHERE id IN (`+ids+`)`, args...).Scan(dest...)
	})
}

// firstMessages returns the WHERE condition, with ORDER BY and LIMIT, for the first n of an application's
// messages in a span.
func (s *Store) firstMessages(application outbound.ID, at paging.Span, n int) (condition string, args []any, err error) {
	ids, args, err := s.byApplication.Find(int64(application), database.Range{From: at.From, Until: at.Until, Limit: n, Descending: at.Descending})
	return `id IN (` + ids + `)` + at.OrderBy("id"), append(args, n), err
}
