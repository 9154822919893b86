package dedupe

import (
	"context"
	"errors"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// cachedIDs is how many repeated ids are answered from memory.
const cachedIDs = 1 << 14

// sqliteStore keeps ids in the caller's records. Only one process uses the file, so the Deduper's in-process lock
// is enough to claim an id, and a crash leaves no claim behind.
type sqliteStore struct {
	db          *database.DB
	ledger      Ledger
	unrecorded  *unrecordedIDs
	completions *batcher

	cache *lru.Cache[Key, Completion]
	// forgetting keeps find from caching an id that forget has just removed.
	forgetting sync.RWMutex
}

func newSQLiteStore(db *database.DB, ledger Ledger, log *zap.Logger) *sqliteStore {
	cache, _ := lru.New[Key, Completion](cachedIDs) // fails only on a size below 1
	s := &sqliteStore{db: db, ledger: ledger, unrecorded: &unrecordedIDs{db: db, log: log}, cache: cache}
	s.completions = newCompletionBatcher(s.writeRecords)
	return s
}

type noLease struct{}

func (noLease) end(bool) {}

func (s *sqliteStore) claim(ctx context.Context, keys webhookKeys) (hold, keyState, error) {
	switch c, err := s.find(ctx, keys); {
	case err != nil:
		return nil, keyState{}, err
	case c.Expires.IsZero():
		return noLease{}, keyState{}, nil
	default:
		return nil, keyState{completed: true, target: c.Target}, nil
	}
}

// find returns a Completion that has not expired, or the zero value.
func (s *sqliteStore) find(ctx context.Context, keys webhookKeys) (Completion, error) {
	s.forgetting.RLock()
	defer s.forgetting.RUnlock()
	if c, _ := s.cache.Get(keys.key); c.Expires.After(s.db.Now()) {
		return c, nil
	}
	c, err := s.ledger.Completed(ctx, keys.key, keys.anyBody)
	if err == nil && c.Expires.IsZero() {
		c, err = s.unrecorded.find(ctx, keys)
	}
	if err == nil && !c.Expires.IsZero() {
		s.cache.Add(keys.key, c)
	}
	return c, err
}

// complete waits for the write even if the context ends, so that the key stays locked until its completion is
// stored.
func (s *sqliteStore) complete(_ context.Context, w write, inFlight int) error {
	_, err := s.completions.submitAmong(w, inFlight).wait(context.Background())
	return err
}

func (s *sqliteStore) writeRecords(ctx context.Context, writes []write) error {
	for _, w := range writes {
		if w.record == nil {
			s.unrecorded.expectRow()
		}
	}
	return s.db.WriteNew(context.WithoutCancel(ctx), func(tx *database.Tx) error {
		for _, w := range writes {
			if w.record == nil {
				insertUnrecorded(tx, w.completionIn(s.db))
			}
			if err := w.writeRecord(tx, s.db); err != nil {
				return err
			}
		}
		return nil
	})
}

// completeIn has nothing to add to the Record.
func (*sqliteStore) completeIn(*database.Tx, write) {}

func (s *sqliteStore) forget(ctx context.Context, key Key) (bool, error) {
	recorded, err := s.ledger.Forget(ctx, key)
	unrecorded, otherErr := s.unrecorded.forget(ctx, key)
	s.forgetting.Lock()
	defer s.forgetting.Unlock()
	removeID(s.cache, key)
	return recorded || unrecorded, errors.Join(err, otherErr)
}

func (s *sqliteStore) close() error {
	s.completions.close()
	s.unrecorded.close()
	return nil
}
