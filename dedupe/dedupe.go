// Package dedupe lets each webhook id through to the app once.
//
// An id is free, claimed or completed:
//
//	free ──Claim──▶ claimed ──Commit──▶ completed
//	  ▲                │                    │
//	  ├────Release─────┘                    │
//	  └──────the window ends, or Forget─────┘
//
// Copies within one process queue in memory, so only one of them at a time
// talks to the store. Between processes a claim is a lease in the store.
//
// The caller keeps a [Record] of each webhook, and an id that is kept in the database is completed in the commit
// that writes that record. Start at [Deduper.Claim], and then claim.go.
package dedupe

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// The answers of Claim other than a claim. Any other error is the store's.
var (
	// ErrDuplicate means that the id was completed at this URL.
	ErrDuplicate = errors.New("the id is already completed")
	// ErrOtherURL means that the id was completed at another URL.
	ErrOtherURL = errors.New("the id was completed at another URL")
	// ErrInFlight means that another copy still held the id after MaxWait.
	ErrInFlight = errors.New("another request with this id is still in flight")
)

const (
	// MaxWait is how long a copy waits for the outcome of the one in flight.
	MaxWait = 4 * time.Second
	// Lease is how long a claim outlives a node that died holding it.
	Lease = 10 * time.Second

	firstPoll, lastPoll = 10 * time.Millisecond, 200 * time.Millisecond
	// maxUnsaved bounds the completions that wait for a failed store.
	maxUnsaved = 1 << 16
)

// A Webhook is one copy of a verified request.
type Webhook struct {
	Source, ID string
	// BodyDigest is set if ID identifies the webhook only together with its body.
	BodyDigest []byte
	// URL tells the endpoints of a source apart.
	URL string
	// Window is how long the id is remembered once it is completed.
	Window time.Duration
}

// A Completion is what is kept of a completed id.
type Completion struct {
	Key Key
	// Target is a hash of the URL at which it was completed.
	Target int64
	// Expires is on the database's steady clock.
	Expires time.Time
}

// A Record writes the caller's row for a webhook, such as its receipt, and stores the Completion in that row.
type Record func(*database.Tx, Completion) error

// A Ledger reads what Records have written. On SQLite, that is where ids are kept.
type Ledger interface {
	// Completed returns a Completion of either key that has not expired, or the
	// zero value. Both keys are of one id.
	Completed(ctx context.Context, key, anyBody Key) (Completion, error)
	// Forget takes all the Completions of an id out of their records, and reports
	// whether any had not expired.
	Forget(ctx context.Context, id Key) (bool, error)
}

// A store keeps ids. The Deduper never has two calls for one key in progress,
// but forget may run beside calls for the body keys of its id.
type store interface {
	// claim returns a hold on a free key, or else what stands in the way.
	claim(ctx context.Context, keys webhookKeys) (hold, keyState, error)
	// complete records a key durably, unless it is completed already. inFlight
	// is how many claims this process has, which may soon be completed too.
	complete(ctx context.Context, w write, inFlight int) error
	// completeIn is complete as part of a transaction, whose caller writes the
	// Record. It does nothing for a store outside the database.
	completeIn(tx *database.Tx, w write)
	// forget frees all the completed keys of an id, given its own key, and reports
	// whether there were any.
	forget(ctx context.Context, key Key) (bool, error)
	close() error
}

// A hold is a store's part of a claim.
type hold interface {
	// end stops holding the key. With free set, it is given up at once.
	end(free bool)
}

// A keyState says why a key is not free: it was completed at the URL whose hash is target, or else another process
// has claimed it.
type keyState struct {
	completed bool
	target    int64
}

// A Deduper decides which copy of a webhook goes to the app. It is safe for
// concurrent use.
type Deduper struct {
	store      store
	inDatabase bool
	maxWait    time.Duration
	// unsaved holds the completions of ids that the app has handled and the store
	// failed to record, so that the sender's retry does not reach the app again.
	unsaved *lru.Cache[Key, write]

	mu sync.Mutex
	// keyLocks has a lock for each key, within this process: a key is locked while it has an entry. The entry's channel is
	// made by the first goroutine that has to wait, and is closed on unlocking.
	keyLocks map[Key]chan struct{}
}

func newDeduper(s store, inDatabase bool) *Deduper {
	unsaved, _ := lru.New[Key, write](maxUnsaved) // fails only on a size below 1
	return &Deduper{store: s, inDatabase: inDatabase, maxWait: MaxWait, unsaved: unsaved, keyLocks: map[Key]chan struct{}{}}
}

// Open returns a Deduper that keeps ids in db. Close it before db.
func Open(db *database.DB, ledger Ledger, log *zap.Logger) *Deduper {
	if db.Shared() {
		return newDeduper(newSharedStore(newPostgresServer(db, log)), true)
	}
	return newDeduper(newSQLiteStore(db, ledger, log), true)
}

// InDatabase reports whether ids are kept in the database, and not in Redis.
func (d *Deduper) InDatabase() bool { return d.inDatabase }

// Close stops the Deduper's background work. Claims must be settled first.
func (d *Deduper) Close() error { return d.store.close() }

// Claim returns the sole right to hand w to the app. The caller must Commit
// or Release it. If another copy holds the id, Claim waits for its outcome.
func (d *Deduper) Claim(ctx context.Context, w Webhook) (*Claim, error) {
	c := &Claim{deduper: d, webhookKeys: keysOf(w), target: TargetOf(w.URL), window: w.Window}
	deadline := time.Now().Add(d.maxWait)
	if err := d.lockKey(ctx, c.key, deadline); err != nil {
		return nil, err
	}
	if err := c.acquire(ctx, deadline); err != nil {
		d.unlockKey(c.key)
		return nil, err
	}
	return c, nil
}

// Forget lets a completed id through again, with any body and on every node at
// once, and reports whether it was remembered.
func (d *Deduper) Forget(ctx context.Context, source, id string) (bool, error) {
	key := KeyOf(source, id)
	if err := d.lockKey(ctx, key, time.Now().Add(d.maxWait)); err != nil {
		return false, err
	}
	defer d.unlockKey(key)
	stored, err := d.store.forget(ctx, key)
	if err != nil {
		return false, err
	}
	return removeID(d.unsaved, key) || stored, nil
}

// removeID removes all the keys of an id from a cache, and reports whether it had any.
func removeID[V any](cache *lru.Cache[Key, V], id Key) (removed bool) {
	for _, key := range cache.Keys() {
		if key.sameID(id) && cache.Remove(key) {
			removed = true
		}
	}
	return removed
}

func (d *Deduper) lockKey(ctx context.Context, key Key, deadline time.Time) error {
	for {
		ended := d.tryLockKey(key)
		if ended == nil {
			return nil
		}
		select {
		case <-ended:
		case <-time.After(time.Until(deadline)):
			return ErrInFlight
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// tryLockKey returns nil if it took the lock, or else a channel to wait on.
func (d *Deduper) tryLockKey(key Key) <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	ended, taken := d.keyLocks[key]
	if taken && ended == nil {
		ended = make(chan struct{})
	}
	d.keyLocks[key] = ended
	return ended
}

func (d *Deduper) inFlight() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.keyLocks)
}

func (d *Deduper) unlockKey(key Key) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if ended := d.keyLocks[key]; ended != nil {
		close(ended)
	}
	delete(d.keyLocks, key)
}
