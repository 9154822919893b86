package main

import (
	"context"
	"path/filepath"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

const (
	// seedBatch is how many messages or receipts go in one transaction.
	seedBatch = 10_000
	// A deferred index keeps its newest rows in memory, and takes a part of them in with each write that comes
	// over 32 ms after the last. Seeding is far faster than real traffic, so it ends with tailWrites slow writes.
	// Otherwise a node would start by reading hundreds of thousands of rows into memory.
	tailWrites, tailPause = 257, 35 * time.Millisecond
	// smallStock is the size up to which those rows do not matter.
	smallStock = 50_000
)

// A stock is what a store holds before its node starts.
type stock struct {
	// Each endpoint has an application of its own, and an equal part of the deliveries.
	endpoints, deliveries int
	url                   string
	// With dueWithin, each delivery has failed once, and the retries come due evenly
	// over that time. With history, one in 11 is abandoned and the rest are delivered.
	// With neither, they are untried and due at once.
	dueWithin time.Duration
	history   bool
	// receipts are of proxied webhooks whose ids are remembered, or with mixed, of every kind.
	receipts int
	mixed    bool
}

// A seeded store is an SQLite file, filled through the packages that a node stores with.
type seeded struct {
	path         string
	endpoints    []*outbound.Endpoint
	firstMessage outbound.ID
	// findable are queued receipts from all over the store, oldest first.
	findable []inbound.Receipt
}

func (s seeded) option() string { return "store sqlite " + s.path }

// A filler stores the messages, or the receipts, from one number up to another.
type filler struct {
	total int
	add   func(from, to int) error
}

func (b *bench) seed(k stock) seeded {
	start, s := time.Now(), seeded{path: filepath.Join(b.TempDir(), "webhooks.db")}
	db := b.open(s)
	defer func() { b.must(db.Close()) }()
	b.must(db.UseKeys(context.Background(), nil))
	// A node's own cache is small. This one holds the rows that the deferred indexes have yet to take in.
	b.exec(db, `PRAGMA cache_size = -524288`)

	fillers, tail := []filler{b.messageFiller(db, &s, k), b.receiptFiller(db, &s, k)}, 0
	if max(k.deliveries, k.receipts) > smallStock {
		tail = tailWrites
	}
	fill := func(f filler, from, to int) {
		if from >= 0 {
			b.must(f.add(from, to))
		}
	}
	for _, f := range fillers {
		for from := 0; from < f.total-tail; from += seedBatch {
			fill(f, from, min(from+seedBatch, f.total-tail))
		}
	}
	for left := tail; left > 0; left-- {
		time.Sleep(tailPause)
		for _, f := range fillers {
			fill(f, f.total-left, f.total-left+1)
		}
	}
	b.Logf("seeded %d deliveries, %d endpoints and %d receipts in %s", k.deliveries, k.endpoints, k.receipts, time.Since(start).Round(time.Second))
	return s
}

func (b *bench) open(s seeded) *database.DB {
	db, err := database.OpenSQLite(context.Background(), s.path)
	b.must(err)
	return db
}

func (b *bench) exec(db *database.DB, statement string, args ...any) {
	b.must(db.Write(context.Background(), func(tx *database.Tx) error {
		tx.Exec(statement, args...)
		return nil
	}))
}

// age moves a stopped node's clock on, as if it had been off for a while.
func (b *bench) age(s seeded, while time.Duration) {
	db := b.open(s)
	b.exec(db, `UPDATE clock SET steady = steady + ?`, while.Milliseconds())
	b.must(db.Close())
}
