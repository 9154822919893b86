package store

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// keysSetting lists the keyIDs that stored values may be sealed with. It has
// more than one only while UseKeys is at work, or if that was interrupted.
const keysSetting = "keys"

// CheckKeys reports whether these encryption keys open all that is stored.
func (s *Store) CheckKeys(ctx context.Context, keys []string) error {
	_, _, err := s.checkKeys(ctx, keys)
	return err
}

func (s *Store) checkKeys(ctx context.Context, keys []string) (ring *keyring, inUse []keyID, err error) {
	if ring, err = newKeyring(keys); err != nil {
		return nil, nil, err
	}
	list, err := setting(s.db.Read(ctx), keysSetting)
	if err != nil {
		return nil, nil, err
	}
	for id := range slices.Chunk(list, len(noKey)) {
		switch {
		case keyID(id) == noKey || ring.ciphers[keyID(id)] != nil:
			inUse = append(inUse, keyID(id))
		case len(keys) == 0:
			return nil, nil, errors.New("the store's secrets are encrypted, and encryption_key is not set: give the key that it had")
		default:
			return nil, nil, errors.New("encryption_key does not open the store's secrets: give the key that it had, " +
				"after the new one if you are rotating it")
		}
	}
	if list == nil {
		inUse = []keyID{noKey}
	}
	return ring, inUse, nil
}

// UseKeys makes the first key the one that encrypts, and encrypts with it
// whatever is stored otherwise. If it is interrupted, the next call goes on.
func (s *Store) UseKeys(ctx context.Context, keys []string) error {
	ring, inUse, err := s.checkKeys(ctx, keys)
	if err != nil {
		return err
	}
	if !slices.Contains(inUse, ring.primary) {
		inUse = append(inUse, ring.primary)
		if err := s.noteKeys(ctx, inUse...); err != nil {
			return err
		}
	}
	s.keys.Store(ring)
	// While a cluster rotates, other nodes go on writing with their first key.
	rotating := s.db.Shared() && len(keys) > 1
	if len(inUse) == 1 && !rotating {
		return nil
	}

	err = errors.Join(
		reseal(ctx, s, ring, outbound.ID(0), `SELECT id, secrets, 0 FROM endpoints WHERE id > ? ORDER BY id`,
			`UPDATE endpoints SET secrets = ? WHERE id = ?`),
		reseal(ctx, s, ring, []byte{0}, `SELECT key, body, 0 FROM answers WHERE key > ? ORDER BY key`,
			`UPDATE answers SET body = ? WHERE key = ?`),
		reseal(ctx, s, ring, outbound.ID(0), `SELECT id, envelope, coalesce(length(payload), 0) FROM messages WHERE id > ? AND envelope IS NOT NULL
			AND application = (SELECT id FROM applications WHERE uid = '`+outbound.QueueApplication+`') ORDER BY id`,
			`UPDATE messages SET envelope = ? WHERE id = ?`))
	if err == nil && slices.Contains(inUse, noKey) {
		err = s.db.Scrub(ctx, "endpoints", "answers", "messages")
	}
	if err != nil {
		return err
	}
	return s.noteKeys(ctx, ring.primary)
}

func (s *Store) noteKeys(ctx context.Context, ids ...keyID) error {
	var list []byte
	for _, id := range ids {
		list = append(list, id[:]...)
	}
	return s.db.Write(ctx, func(tx *database.Tx) error {
		putSetting(tx, keysSetting, list)
		return nil
	})
}

// reseal goes through one sealed column, in the order of its table's key. list
// selects the key, the column, and the size of what else is rewritten with it.
func reseal[K any](ctx context.Context, s *Store, ring *keyring, after K, list, update string) error {
	type row struct {
		key    K
		sealed []byte
		others int
	}
	scan := func(r database.Row) (found row, err error) {
		err = r.Scan(&found.key, &found.sealed, &found.others)
		return found, err
	}
	for {
		var rows []row
		err := s.db.Write(ctx, func(tx *database.Tx) (err error) {
			if rows, err = database.All(tx, scan, list+` LIMIT ?`+s.db.ForUpdate(), after, batchSize); err != nil {
				return err
			}
			written := 0
			for i, r := range rows {
				if written >= database.BatchBytes {
					rows = rows[:i]
					break
				}
				if bytes.HasPrefix(r.sealed, ring.primary[:]) {
					continue
				}
				value, err := s.Unseal(r.sealed)
				if err == nil {
					value, err = s.Seal(value)
				}
				if err != nil {
					return err
				}
				tx.Exec(update, value, r.key)
				written += len(value) + r.others
			}
			return nil
		})
		if err != nil || len(rows) == 0 {
			return err
		}
		after = rows[len(rows)-1].key
	}
}
