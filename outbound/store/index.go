package store

import (
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// A messageIndex finds messages by their Once key and by their application.
// What it returns are conditions on the table, with their arguments.
type messageIndex interface {
	// insert stores a message: its id, its key or nil, and the rest of
	// messageColumns. A key that is taken is a database.ErrConflict.
	insert(tx *database.Tx, id outbound.ID, key []byte, rest ...any) error
	withKey(key []byte) (string, []any, error)
	withKeyBetween(first, last []byte) (string, []any)
	// first ends a query for the first n of an application's messages in a span.
	first(application outbound.ID, at span, n int) (string, []any)
}

const messageColumns = `(id, once_key, once_request, once_until, application, event_type, event_id, channels, content_type, unrouted, envelope, payload)`

// nativeIndex is PostgreSQL's, which keeps it by itself.
type nativeIndex struct{ s *Store }

func (nativeIndex) insert(tx *database.Tx, id outbound.ID, key []byte, rest ...any) error {
	tx.Exec(`INSERT INTO messages `+messageColumns+` VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, append([]any{int64(id), key}, rest...)...)
	return nil
}

func (nativeIndex) withKey(key []byte) (string, []any, error) {
	return `once_key = ?`, []any{key}, nil
}

func (nativeIndex) withKeyBetween(first, last []byte) (string, []any) {
	return `once_key BETWEEN ? AND ?`, []any{first, last}
}

func (x nativeIndex) first(application outbound.ID, at span, n int) (string, []any) {
	owner, arg := x.s.leading("application", application)
	return owner + ` AND id >= ? AND id < ?` + at.orderBy("application", "id"), []any{arg, at.from, at.until, n}
}
