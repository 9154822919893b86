package dedupe

import (
	"context"
	"errors"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// cachedIDs is how many ids that have left the journal are answered from memory.
const cachedIDs = 1 << 14

// Open returns a Deduper that keeps ids in db. Close it before db.
func Open(db *database.DB, log *zap.Logger) *Deduper {
	sweeper := startSweeper(db, log)
	if db.Shared() {
		return newDeduper(newSharedStore(postgresServer{db, sweeper}))
	}
	cache, _ := lru.New[Key, completion](cachedIDs) // fails only on a size below 1
	s := &sqliteStore{db: db, sweeper: sweeper, cache: cache, filter: &filter{db: db}}
	s.journal = &journal{db: db, merged: s.merged}
	s.completions = newBatcher(s.journal.append)
	s.stopFilter = repeat(log, "cannot index the remembered ids, and will keep trying", s.filter.runOnce)
	s.stopMerging = repeat(log, "cannot file the newest ids with the rest, and will keep trying", s.journal.runOnce)
	return newDeduper(s)
}

// sqliteStore belongs to one process, so the Deduper's turn is all the claim
// that an id needs, and a crash leaves none behind.
type sqliteStore struct {
	db          *database.DB
	journal     *journal
	completions *batcher

	// These three are about inbound_ids, and know nothing of the journal.
	sweeper *sweeper
	cache   *lru.Cache[Key, completion]
	filter  *filter
	// forgetting keeps lookUp from caching a row that forget has just deleted.
	forgetting sync.RWMutex

	stopFilter, stopMerging func()
}

type noLease struct{}

func (noLease) end(bool) {}

func (s *sqliteStore) claim(ctx context.Context, keys webhookKeys) (hold, standing, error) {
	now := s.db.Now().UnixMilli()
	c, err := s.find(ctx, keys.key, now)
	if err == nil && c.expires <= now && keys.hasBodyKey() {
		c, err = s.find(ctx, keys.anyBody, now)
	}
	switch {
	case err != nil:
		return nil, standing{}, err
	case c.expires <= now:
		return noLease{}, standing{}, nil
	}
	return nil, standing{completed: true, target: c.target}, nil
}

// find returns a key's completion, which may have expired, or else the zero value.
func (s *sqliteStore) find(ctx context.Context, key Key, now int64) (completion, error) {
	c, found, err := s.journal.get(ctx, key)
	if err != nil || found || s.filter.lacks(key) {
		return c, err
	}
	return s.lookUp(ctx, key, now)
}

// lookUp does not go by a cached id that has expired: it may have been
// completed again.
func (s *sqliteStore) lookUp(ctx context.Context, key Key, now int64) (c completion, err error) {
	s.forgetting.RLock()
	defer s.forgetting.RUnlock()
	if c, _ = s.cache.Get(key); c.expires > now {
		return c, nil
	}
	err = s.db.Read(ctx).Get(`SELECT target, expires FROM inbound_ids WHERE key = ?`, key[:]).Scan(&c.target, &c.expires)
	if errors.Is(err, database.ErrNoRows) {
		return completion{}, nil
	}
	if err == nil {
		s.cache.Add(key, c)
	}
	return c, err
}

// complete waits whatever ctx says, so that the key's turn outlasts its write.
func (s *sqliteStore) complete(_ context.Context, w write, inFlight int) error {
	_, err := s.completions.submitAmong(w, inFlight).wait(context.Background())
	return err
}

func (s *sqliteStore) merged(entries []entry) {
	for _, e := range entries {
		s.filter.add(e.key)
	}
	s.sweeper.added(len(entries))
}

func (s *sqliteStore) forget(ctx context.Context, key Key) (bool, error) {
	// Or the journal would bring the id back.
	if err := s.journal.merge(ctx); err != nil {
		return false, err
	}
	first, last := key.Range()
	var deleted int64
	err := s.db.Write(ctx, func(tx *database.Tx) (err error) {
		deleted, err = tx.Changed(`DELETE FROM inbound_ids WHERE key BETWEEN ? AND ? AND expires > ?`, first, last, s.db.Now().UnixMilli())
		return err
	})
	s.forgetting.Lock()
	defer s.forgetting.Unlock()
	removeID(s.cache, key)
	return deleted > 0, err
}

func (s *sqliteStore) close() error {
	s.completions.close()
	s.stopMerging()
	s.stopFilter()
	s.sweeper.stop()
	return nil
}
