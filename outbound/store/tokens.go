package store

import (
	"context"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// A Token is what is kept of one application's token.
type Token struct {
	Hash         []byte
	Application  outbound.ID
	Capabilities string
	// Session is the operator's label, by which tokens can be revoked together.
	Session string
	// Expires is on the wall clock.
	Expires time.Time
}

// CreateToken stores a token. It returns ErrNotFound if its application is gone.
func (s *Store) CreateToken(ctx context.Context, t Token) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		if err := s.lockApplication(tx, t.Application); err != nil {
			return err
		}
		tx.Exec(`INSERT INTO tokens (hash, application, capabilities, session, expires) VALUES (?, ?, ?, ?, ?)`,
			t.Hash, t.Application, t.Capabilities, t.Session, t.Expires.UnixMilli())
		return nil
	})
}

// Token finds an application's token that has not expired. No node caches one, so a
// revocation holds everywhere once it is committed.
func (s *Store) Token(ctx context.Context, hash []byte) (t Token, err error) {
	var expires int64
	err = s.db.Read(ctx).Get(`SELECT application, capabilities, session, expires FROM tokens WHERE hash = ? AND expires > ? AND application <> 0`,
		hash, time.Now().UnixMilli()).Scan(&t.Application, &t.Capabilities, &t.Session, &expires)
	t.Hash, t.Expires = hash, time.UnixMilli(expires).UTC()
	return t, err
}

// DeleteToken revokes a token.
func (s *Store) DeleteToken(ctx context.Context, hash []byte) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		tx.Exec(`DELETE FROM tokens WHERE hash = ?`, hash)
		return nil
	})
}

// ExpireTokens makes an application's tokens expire no later than within from now. It covers the tokens of
// the given sessions, or all if none is given.
func (s *Store) ExpireTokens(ctx context.Context, application outbound.ID, sessions []string, within time.Duration) error {
	const expire = `UPDATE tokens SET expires = ? WHERE expires > ? AND application = ?`
	var at int64 // at once, whatever another node's clock says
	if within > 0 {
		at = time.Now().Add(within).UnixMilli()
	}
	return s.db.Write(ctx, func(tx *database.Tx) error {
		if len(sessions) == 0 {
			tx.Exec(expire, at, at, application)
		}
		for _, session := range sessions {
			tx.Exec(expire+` AND session = ?`, at, at, application, session)
		}
		return nil
	})
}
