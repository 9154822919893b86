package store

import (
	"context"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// formsKept is for how long a second submission of a form is recognised.
const formsKept = time.Hour

// NoteFormSent returns the context in which to act on one of the console's forms. A write with that context
// also stores the form's key in the table answers, and so fails if the form was submitted before.
func (s *Store) NoteFormSent(ctx context.Context, key []byte) context.Context {
	return database.WithCompanion(ctx, func(tx *database.Tx) error {
		nothing, err := s.db.Seal([]byte{})
		tx.Exec(`INSERT INTO answers (key, request, status, body, expires) VALUES (?, ?, 0, ?, ?)`, key, key, nothing, s.now()+formsKept.Milliseconds())
		return err
	})
}

// FormWasSent reports whether a change is known to be stored with a form's key.
func (s *Store) FormWasSent(ctx context.Context, key []byte) bool {
	return s.db.Read(ctx).Get(`SELECT 1 FROM answers WHERE key = ?`, key).Scan(new(int)) == nil
}
