// Package database opens, migrates and writes SQLite or PostgreSQL behind one
// type, so that the stores above it are written once.
//
// Queries use ? for their parameters, and the SQL that both databases accept. Each distinct query is prepared and
// kept, so values never go in the text. Start at [DB.Write] in writer.go, which commits many callers' writes in
// one transaction (group.go), and at [DB.Read] in query.go.
package database

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/fairshare"
)

var (
	// ErrUnavailable wraps each failure that may be temporary: a lost connection, a full disk, a database that is
	// closed or not yet reached.
	ErrUnavailable = errors.New("store unavailable")
	// ErrConflict wraps the violation of a unique index.
	ErrConflict = errors.New("already exists")
	// ErrNoRows is what Get returns when the query finds nothing.
	ErrNoRows = errors.New("no such row")

	errRejected  = errors.New("statement rejected")
	errDeadlock  = fmt.Errorf("%w: deadlock", ErrUnavailable)
	errClosed    = fmt.Errorf("%w: closed", ErrUnavailable)
	errNotJoined = fmt.Errorf("%w: not connected yet", ErrUnavailable)
)

// counterShards is how many rows a running total is spread over in a cluster.
const counterShards = 8

// An engine is what differs between SQLite and PostgreSQL.
type engine interface {
	// read runs a query outside the writer's transaction.
	read(ctx context.Context, query string, args []any, each func(Row) error) error
	// begin starts a write transaction. Only one is open at a time.
	begin(ctx context.Context) (session, error)
	// prepare runs before a transaction whose large writes have this many bytes,
	// and tidy after each, once its callers have their answers.
	prepare(bytes int64)
	tidy()
	// upkeep runs between transactions, soon after a write. It returns when to
	// run it again, or 0 if it has nothing left to do.
	upkeep() time.Duration
	close() error
}

// DB is an open database.
type DB struct {
	engine engine
	shared bool
	shard  int64
	clock  atomic.Pointer[anchor]
	keys   atomic.Pointer[keyring]
	joined atomic.Bool
	writer writer

	callers *fairshare.Limiter

	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
}

func newDB(ctx context.Context, e engine, shared bool) *DB {
	db := &DB{engine: e, shared: shared}
	db.callers = fairshare.New(db.SpareReaders())
	if shared {
		db.shard = rand.Int64N(counterShards)
	}
	db.ctx, db.cancel = context.WithCancel(ctx)
	db.setClock(time.Now())
	db.writer.start(db)
	return db
}

// Shared reports whether other nodes may use this database too, which is to
// say that it is PostgreSQL.
func (db *DB) Shared() bool { return db.shared }

// ForUpdate ends a SELECT inside a transaction that goes on to change the rows
// it read. SQLite has one writer, and needs no lock.
func (db *DB) ForUpdate() string {
	if db.shared {
		return " FOR UPDATE"
	}
	return ""
}

// SkipLocked is ForUpdate for rows that can be left to whichever node has them.
func (db *DB) SkipLocked() string {
	if db.shared {
		return " FOR UPDATE SKIP LOCKED"
	}
	return ""
}

// Ping reports whether the database works. It reads, or after a failed commit
// it writes. While Admit refuses all new work, it returns ErrFull.
func (db *DB) Ping(ctx context.Context) error {
	if e, ok := db.engine.(*sqliteEngine); ok {
		if s := e.sharedSpace.Load(); s != nil && s.low() {
			return s.refusal()
		}
	}
	if db.writer.failing.Load() {
		return db.Write(ctx, func(tx *Tx) error {
			tx.Exec(`UPDATE clock SET steady = steady + 1, wall = wall + 1`)
			tx.AfterCommit(func() { db.writer.failing.Store(false) })
			return nil
		})
	}
	var id int64
	return db.Read(ctx).Get(`SELECT id FROM clock`).Scan(&id)
}

// Close finishes the writes already asked for, and closes the database.
func (db *DB) Close() error {
	// A PostgreSQL that does not answer must not hold up the process's exit.
	impatient := time.AfterFunc(time.Second, db.cancel)
	defer impatient.Stop()
	db.writer.stop()
	db.cancel()
	db.background.Wait()
	return db.engine.close()
}
