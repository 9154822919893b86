package dedupe

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// releaseWait bounds the wait for a release: the lease ends by itself anyway.
const releaseWait = time.Second

// A write is the one operation of a shared store. It sets a key for ttl, if
// the key is free, or is leased and the write is its owner's or a completion.
// It is never applied while the id is completed for any body.
//
// So a claim and a renewal are the same write, and a release is one with no
// ttl. A node that stalled past its lease can neither renew nor release its
// successor's, nor change a completed id. It may still complete the id: its
// app did handle it.
type write struct {
	webhookKeys
	owner  int64 // of the lease; 0 for a completion
	target int64
	ttl    time.Duration
	record Record // of a completion; nil if it has none
}

func (w write) writeRecord(tx *database.Tx, db *database.DB) error {
	if w.record == nil {
		return nil
	}
	return w.record(tx, w.completionIn(db))
}

func (w write) completionIn(db *database.DB) Completion {
	return Completion{Key: w.key, Target: w.target, Expires: db.Now().Add(w.ttl + time.Millisecond)}
}

// A result says whether a write was applied, and if not, what stood in its way.
type result struct {
	applied bool
	keyState
}

// A server is what differs between PostgreSQL and Redis.
type server interface {
	// apply makes each write atomically. Their keys are distinct. They need not
	// survive a crash of the server.
	apply(ctx context.Context, writes []write) ([]result, error)
	// complete is apply for completions, which must survive a crash of the server.
	complete(ctx context.Context, writes []write) error
	completeIn(tx *database.Tx, w write)
	forget(ctx context.Context, key Key) (bool, error)
	close() error
}

// sharedStore keeps ids where several nodes see them. It caches nothing, so
// that an id forgotten on one node is forgotten on all.
type sharedStore struct {
	server
	lease time.Duration
	// Leases and completions are sent in separate batches, so that leases do not wait for the completions' fsync.
	leases, completions *batcher
}

func newSharedStore(s server) *sharedStore {
	return &sharedStore{server: s, lease: Lease, leases: newBatcher(s.apply), completions: newCompletionBatcher(s.complete)}
}

func (s *sharedStore) claim(ctx context.Context, keys webhookKeys) (hold, keyState, error) {
	l := &lease{store: s, write: write{webhookKeys: keys, owner: 1 + rand.Int64N(math.MaxInt64), ttl: s.lease}}
	r, err := s.leases.submit(l.write).wait(ctx)
	if err != nil {
		// The claim may have been made all the same.
		s.leases.submit(l.release())
	}
	if err != nil || !r.applied {
		return nil, r.keyState, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewal = time.AfterFunc(l.interval(), l.renew)
	return l, keyState{}, nil
}

func (s *sharedStore) complete(ctx context.Context, w write, inFlight int) error {
	_, err := s.completions.submitAmong(w, inFlight).wait(ctx)
	return err
}

func (s *sharedStore) close() error {
	s.leases.close()
	s.completions.close()
	return s.server.close()
}

// A lease renews itself until it is ended.
type lease struct {
	store *sharedStore
	write write

	mu      sync.Mutex
	renewal *time.Timer // nil once ended
}

// interval lets three renewals in a row fail before the lease is lost.
func (l *lease) interval() time.Duration { return l.write.ttl / 5 }

func (l *lease) release() write { return write{webhookKeys: l.write.webhookKeys, owner: l.write.owner} }

// renew submits under the lock, so that no renewal follows the release.
func (l *lease) renew() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.renewal != nil {
		l.store.leases.submit(l.write)
		l.renewal.Reset(l.interval())
	}
}

func (l *lease) end(free bool) {
	l.mu.Lock()
	l.renewal.Stop()
	l.renewal = nil
	l.mu.Unlock()
	if free {
		ctx, cancel := context.WithTimeout(context.Background(), releaseWait)
		defer cancel()
		_, _ = l.store.leases.submit(l.release()).wait(ctx)
	}
}
