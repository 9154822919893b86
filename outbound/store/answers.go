package store

import (
	"bytes"
	"context"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// An Answer is the response to a request that succeeded.
type Answer struct {
	Status int
	Body   []byte
}

// AnswerOnce runs do, and stores its answer under key in the transaction that
// do's context joins. Until the window ends, it returns that answer again, or
// ErrKeyReused for another request. do may be run more than once, and takes
// effect at most once.
//
// An answer may hold a token, of which the store otherwise has only a hash. So
// key is not stored, and encrypts the answer even without an encryption key.
func (s *Store) AnswerOnce(ctx context.Context, key, request []byte, window time.Duration, do func(context.Context) (Answer, error)) (a Answer, err error) {
	aead, err := database.CipherFor(string(key))
	if err != nil {
		return a, err
	}
	hash := sha256.Sum256(append(binary.AppendUvarint(nil, uint64(len(key))), key...))
	key = hash[:16]
	var refusal error
	err = s.db.Write(ctx, func(tx *database.Tx) (err error) {
		refusal = nil
		if a, err = s.storedAnswer(tx, key, request, aead); !errors.Is(err, ErrNotFound) {
			return err
		}
		if a, refusal = do(tx.Context()); refusal != nil {
			return refusal
		}
		sealed, err := s.db.Seal(aead.Seal(nil, nil, a.Body, nil))
		if err != nil {
			return err
		}
		tx.Exec(`DELETE FROM answers WHERE key = ? AND expires <= ?`, key, s.now())
		tx.Exec(`INSERT INTO answers (key, request, status, body, expires) VALUES (?, ?, ?, ?, ?)`,
			key, request, a.Status, sealed, s.now()+window.Milliseconds())
		return nil
	})
	if err == nil || errors.Is(err, database.ErrUnavailable) {
		return a, err
	}
	// The failure may be that another node has just answered the same request.
	if first, err := s.storedAnswer(s.db.Read(ctx), key, request, aead); !errors.Is(err, ErrNotFound) {
		return first, err
	}
	if refusal != nil {
		return a, refusal // says more than the statement that failed
	}
	return a, err
}

func (s *Store) storedAnswer(q database.Querier, key, request []byte, aead cipher.AEAD) (a Answer, err error) {
	var first []byte
	err = q.Get(`SELECT request, status, body FROM answers WHERE key = ? AND expires > ?`, key, s.now()).Scan(&first, &a.Status, &a.Body)
	if err != nil {
		return a, err
	}
	if !bytes.Equal(first, request) {
		return a, ErrKeyReused
	}
	if a.Body, err = s.db.Unseal(a.Body); err == nil {
		a.Body, err = aead.Open(nil, nil, a.Body, nil)
	}
	return a, err
}
