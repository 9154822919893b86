package store

import (
	"sync"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// An orderCursor remembers where an ordered endpoint's order begins, so that OrderedJobs
// does not read past the same scheduled messages each time. No index tells those from the rest.
//
// It only advances on SQLite, where this process makes every write and message ids are committed
// in rising order. On PostgreSQL another node can commit a lower id, or replay a message, at any time.
type orderCursor struct {
	mu sync.Mutex
	// from is at or below the id of each pending message that has no DeliverAt.
	from outbound.ID
	// version grows when a transaction that rewinds the cursor does so, and again when it ends.
	version int
	// rewinding counts those of such transactions that are still open.
	rewinding int
}

func (s *Store) cursorOf(endpoint outbound.ID) *orderCursor {
	c, ok := s.orderCursors.Load(endpoint)
	if !ok {
		c, _ = s.orderCursors.LoadOrStore(endpoint, new(orderCursor))
	}
	return c.(*orderCursor)
}

func (c *orderCursor) load() (from outbound.ID, version int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.from, c.version
}

// advance moves the cursor to what a query found, unless that query, which began
// at a version, may have missed deliveries that became pending again.
func (c *orderCursor) advance(to outbound.ID, version int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.version == version && c.rewinding == 0 {
		c.from = to
	}
}

// rewind must be called by each transaction that makes stored deliveries pending again.
func (c *orderCursor) rewind(tx *database.Tx) {
	reset := func(opened int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.from, c.version, c.rewinding = 0, c.version+1, c.rewinding+opened
	}
	reset(1)
	ended := sync.OnceFunc(func() { reset(-1) })
	tx.AfterCommit(ended)
	tx.AfterUndo(ended)
}
