package store

import (
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// storedSizes returns the bytes of each message's payload and responses.
// Deleting those writes as much again, since SQLite zeroes them.
func (s *Store) storedSizes(q database.Querier, messages []outbound.ID) (map[outbound.ID]int, error) {
	sizes := map[outbound.ID]int{}
	return sizes, q.Query(`SELECT id, coalesce(length(payload), 0) +
			(SELECT coalesce(sum(length(response)), 0) FROM attempts WHERE message = m.id)
		FROM messages m WHERE `+s.db.In("id"), func(r database.Row) error {
		var id outbound.ID
		var size int
		err := r.Scan(&id, &size)
		sizes[id] = size
		return err
	}, database.List(s.db, messages))
}

// withinBatchBytes returns the leading items whose messages add up to at most database.BatchBytes, which is
// what one transaction may delete or rewrite. It returns at least one.
func withinBatchBytes[T any](s *Store, tx *database.Tx, items []T, message func(T) outbound.ID) ([]T, error) {
	if len(items) <= 1 {
		return items, nil
	}
	ids := make([]outbound.ID, len(items))
	for i, item := range items {
		ids[i] = message(item)
	}
	sizes, err := s.storedSizes(tx, ids)
	if err != nil {
		return nil, err
	}
	total := 0
	for i, id := range ids {
		if sizes[id] > 0 && total > 0 && total+sizes[id] > database.BatchBytes {
			return items[:i], nil
		}
		total += sizes[id]
		delete(sizes, id) // a message counts once
	}
	return items, nil
}

// messageBatch returns the ids that a query finds, cut to withinBatchBytes, and
// whether it may have more to find.
func (s *Store) messageBatch(tx *database.Tx, query string, args ...any) (batch []outbound.ID, more bool, err error) {
	found, err := database.All(tx, database.Column[outbound.ID], query, args...)
	if err != nil {
		return nil, false, err
	}
	batch, err = withinBatchBytes(s, tx, found, func(id outbound.ID) outbound.ID { return id })
	return batch, len(batch) < len(found) || len(found) == batchSize, err
}
