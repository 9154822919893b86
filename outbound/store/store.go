// Package store keeps applications, endpoints, messages, deliveries and attempts in SQLite or PostgreSQL.
// It trusts its callers to have validated their input and checked permissions.
//
// Start at Store.Publish (publish.go), which stores a message. Store.Jobs (jobs.go) reads what is due, and
// Store.Record (record.go) stores how each attempt ended.
package store

import (
	"errors"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// The refusals. Any other error is the database's.
var (
	ErrNotFound = database.ErrNoRows
	// ErrExists is for a uid or an event id that is taken.
	ErrExists = database.ErrConflict
	// ErrKeyReused is for an idempotency key that came before with another request.
	ErrKeyReused = errors.New("the idempotency key was used for another request")
	// ErrDisabled is for work that needs an enabled endpoint.
	ErrDisabled = errors.New("the endpoint is disabled")
	// ErrErased is for work that needs a payload which is gone.
	ErrErased = errors.New("the payload was erased")
	// ErrScheduled is for an attempt that is asked for before its message's DeliverAt.
	ErrScheduled = errors.New("the message is scheduled for later")
	// ErrTooMany is for one endpoint, or one resend, past the limit.
	ErrTooMany = errors.New("too many")
)

// batchSize bounds the rows that one transaction of background work changes,
// and so how long a publisher can wait behind it.
const batchSize = 256

// A Watcher hears of each commit that gives the dispatcher something to do.
// The writer calls it, in the order of the commits, so it must not block.
type Watcher interface {
	// Published offers a new delivery. Its endpoint was current at asOf.
	Published(e *outbound.Endpoint, asOf time.Time, job Job)
	// Due says that more of an endpoint's deliveries are due.
	Due(application, endpoint outbound.ID)
	// Changed says that an endpoint was edited or deleted, so all that is in memory of it is stale.
	Changed(application, endpoint outbound.ID)
	// DeliveriesChanged says that those of an endpoint's deliveries that are in memory are stale.
	DeliveriesChanged(application, endpoint outbound.ID)
	// TaskAdded says that RunTask has work.
	TaskAdded()
}

// Store is safe for concurrent use. A method that is given the Context of a
// database.Tx joins that transaction.
type Store struct {
	db      *database.DB
	watcher Watcher
	messageIndexes
	recipients *lru.Cache[string, *recipient] // by id or uid, as asked for
	config     nodeConfig
	// orderCursors has an *orderCursor by endpoint id.
	orderCursors sync.Map
}

// New returns a Store on db. A SQLite database must have only one Store at a time. The Store can read and
// write secrets after db.UseKeys.
func New(db *database.DB, watcher Watcher) *Store {
	cache, _ := lru.New[string, *recipient](cachedRecipients) // fails only on a size below 1
	return &Store{db: db, watcher: watcher, messageIndexes: newMessageIndexes(db), recipients: cache}
}

// DB returns the database, for its clock and its transactions.
func (s *Store) DB() *database.DB { return s.db }

func (s *Store) now() int64 { return s.db.Now().UnixMilli() }

// byRef returns the row that a public id, or else a uid, names. The query ends
// where the condition on either goes.
func byRef(q database.Querier, prefix timeid.Prefix, ref, query string, args ...any) database.Row {
	return rowFunc(func(dest ...any) error {
		err := ErrNotFound
		if id := prefix.Parse(ref); id != 0 {
			err = q.Get(query+` id = ?`, append(args, int64(id))...).Scan(dest...)
		}
		// PostgreSQL would refuse some bytes, not just fail to find them.
		if errors.Is(err, ErrNotFound) && outbound.ValidName(ref) {
			err = q.Get(query+` uid = ?`, append(args, ref)...).Scan(dest...)
		}
		return err
	})
}

type rowFunc func(dest ...any) error

func (f rowFunc) Scan(dest ...any) error { return f(dest...) }
