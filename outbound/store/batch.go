package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// A BatchError names the publication for which a whole batch was refused.
type BatchError struct {
	Index int
	// Err is ErrNotFound, ErrReserved, ErrExists or ErrKeyReused, as from Publish.
	Err error
}

func (e *BatchError) Error() string { return fmt.Sprintf("item %d: %v", e.Index, e.Err) }
func (e *BatchError) Unwrap() error { return e.Err }

// PublishBatch is Publish for several messages, in one transaction: it stores
// all of them, in their order, or none. A publication whose key came before, in
// the store or earlier in the batch, gets the id of that first message.
func (s *Store) PublishBatch(ctx context.Context, batch []*Publication) error {
	const tries = 4
	ctx = database.WithSize(ctx, s.writeSize(batch))
	for range tries {
		err := s.db.Write(ctx, func(tx *database.Tx) error { return s.publishBatch(tx, batch) })
		if _, refused := errors.AsType[*BatchError](err); refused || !errors.Is(err, database.ErrConflict) {
			return err
		}
		if err := s.explainConflict(ctx, batch); err != nil {
			return err
		}
	}
	return errors.New("found no free ids for the messages")
}

// rowBytes is what the row of a message or a delivery counts for in the size of a write.
const rowBytes = 512

// writeSize estimates a batch's size in bytes, counting its rows as well as its payloads. By their payloads
// alone, hundreds of batches of tiny messages could share one transaction, which would then run out of
// time. An application that is not in the cache counts as having one endpoint.
func (s *Store) writeSize(batch []*Publication) int {
	rows := 0
	for _, p := range batch {
		endpoints := 1
		if to, _ := s.recipients.Peek(p.To); to != nil {
			endpoints = len(to.endpoints)
		}
		rows += 1 + endpoints
	}
	return payloadBytes(batch) + rows*rowBytes
}

func payloadBytes(batch []*Publication) (total int) {
	for _, p := range batch {
		total += len(p.Message.Payload)
	}
	return total
}

// publishBatch checks the whole batch before it writes any of it. A failure after a write rolls back the
// shared transaction, and the other publishers' writes in it have to be made again.
func (s *Store) publishBatch(tx *database.Tx, batch []*Publication) error {
	for _, p := range batch {
		p.Message.ID, p.taken = 0, false
	}
	fresh, firstWithKey, err := s.checkBatch(tx, batch)
	if err != nil || len(fresh) == 0 {
		return err
	}
	if err := tx.Admit(payloadBytes(fresh)); err != nil {
		return err
	}
	mayBeTaken := false
	for _, p := range fresh {
		if err := s.publish(tx, p); err != nil {
			p.taken = errors.Is(err, database.ErrConflict)
			return err
		}
		mayBeTaken = mayBeTaken || p.IdempotencyKey.Hash != nil || p.Message.EventID != ""
	}
	if mayBeTaken {
		if err := tx.Flush(); err != nil {
			return err
		}
		if slices.ContainsFunc(fresh, func(p *Publication) bool { return p.taken }) {
			return database.ErrConflict
		}
	}
	for _, p := range batch {
		if p.Message.ID == 0 {
			p.Message.ID = firstWithKey[string(p.IdempotencyKey.Hash)].Message.ID
		}
	}
	return nil
}

// checkBatch returns the publications that are not repeats, and a map of those by the hash of their
// idempotency key. A repeat of a stored message is given that message's id.
func (s *Store) checkBatch(tx *database.Tx, batch []*Publication) (fresh []*Publication, firstWithKey map[string]*Publication, err error) {
	type event struct {
		application outbound.ID
		id          string
	}
	if err := s.loadRecipients(tx, batch); err != nil {
		return nil, nil, err
	}
	findRepeat, err := s.repeatFinder(tx, batch)
	if err != nil {
		return nil, nil, err
	}
	fresh, firstWithKey = make([]*Publication, 0, len(batch)), map[string]*Publication{}
	events := map[event]bool{}
	for i, p := range batch {
		to, _, err := s.recipient(tx, p.To)
		if err != nil {
			return nil, nil, refusalOf(i, err)
		}
		if outbound.Reserved(to.uid) {
			return nil, nil, &BatchError{i, ErrReserved}
		}
		if key := p.IdempotencyKey; key.Hash != nil {
			if first := firstWithKey[string(key.Hash)]; first != nil {
				if first.IdempotencyKey.Request != key.Request {
					return nil, nil, &BatchError{i, ErrKeyReused}
				}
				continue
			}
			if repeat, err := findRepeat(p); err != nil {
				return nil, nil, refusalOf(i, err)
			} else if repeat {
				continue
			}
			firstWithKey[string(key.Hash)] = p
		}
		if e := (event{to.id, p.Message.EventID}); events[e] {
			return nil, nil, &BatchError{i, ErrExists}
		} else if e.id != "" {
			events[e] = true
		}
		fresh = append(fresh, p)
	}
	return fresh, firstWithKey, nil
}

// explainConflict returns a BatchError if the batch failed for an event id that
// is taken. Otherwise another node was first with a key or chose the same message
// id, and the batch can be tried again.
func (s *Store) explainConflict(ctx context.Context, batch []*Publication) error {
	i := slices.IndexFunc(batch, func(p *Publication) bool { return p.taken })
	if i < 0 {
		return nil
	}
	if repeat, err := s.findRepeat(ctx, batch[i]); repeat || err != nil {
		return refusalOf(i, err)
	}
	return refusalOf(i, s.checkEventID(ctx, &batch[i].Message))
}

// refusalOf adds the index to an error that is a publication's own fault.
func refusalOf(index int, err error) error {
	if errors.Is(err, ErrNotFound) || errors.Is(err, ErrExists) || errors.Is(err, ErrKeyReused) {
		return &BatchError{index, err}
	}
	return err
}
