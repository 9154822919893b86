package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/caddywebhooks/caddy-webhooks/internal/fairshare"
)

// A Row is one row of a result.
type Row interface {
	Scan(dest ...any) error
}

// A Querier reads: from the last commit (DB.Read), or inside a transaction (Tx).
type Querier interface {
	// Query calls each for every row. each must not use the database.
	Query(query string, each func(Row) error, args ...any) error
	// Get returns the only row of a query. Its Scan reports ErrNoRows.
	Get(query string, args ...any) Row
}

// Read returns a Querier that sees all that was committed before each query.
// Given a Tx's Context, it returns that Tx. Otherwise a query ends when ctx does,
// and is one step of the request that package fairshare admitted with ctx, if any.
func (db *DB) Read(ctx context.Context) Querier {
	if tx := db.txFrom(ctx); tx != nil {
		return tx
	}
	return reader{db, ctx}
}

type reader struct {
	db  *DB
	ctx context.Context
}

func (r reader) Query(query string, each func(Row) error, args ...any) error {
	if !r.db.joined.Load() {
		return errNotJoined
	}
	started := false
	err := fairshare.Do(r.ctx, func() error {
		started = true
		return r.db.engine.read(r.ctx, query, args, each)
	})
	if err != nil && (!started || r.ctx.Err() != nil) && !errors.Is(err, ErrUnavailable) {
		return fmt.Errorf("%w: %w", ErrUnavailable, cmp.Or(r.ctx.Err(), err))
	}
	return err
}

func (r reader) Get(query string, args ...any) Row { return onlyRow{r, query, args} }

type onlyRow struct {
	from  Querier
	query string
	args  []any
}

func (o onlyRow) Scan(dest ...any) error {
	found := false
	err := o.from.Query(o.query, func(r Row) error {
		found = true
		return r.Scan(dest...)
	}, o.args...)
	if err == nil && !found {
		return ErrNoRows
	}
	return err
}

// All runs a query and collects what scan makes of each row.
func All[T any](q Querier, scan func(Row) (T, error), query string, args ...any) ([]T, error) {
	var all []T
	err := q.Query(query, func(r Row) error {
		item, err := scan(r)
		all = append(all, item)
		return err
	}, args...)
	if err != nil {
		return nil, err
	}
	return all, nil
}

// Column is the scan function of a query with one column.
func Column[T any](r Row) (value T, err error) {
	err = r.Scan(&value)
	return value, err
}

// In returns the condition that column is among the integers of one
// parameter, which List makes.
func (db *DB) In(column string) string {
	if db.shared {
		return "(" + column + " = ANY(?::text::bigint[]))"
	}
	return "(" + column + " IN (SELECT value FROM json_each(?)))"
}

// List makes the parameter of an In condition.
func List[T ~int64](db *DB, values []T) string {
	brackets := "[]"
	if db.shared {
		brackets = "{}"
	}
	text := append(make([]byte, 0, 2+20*len(values)), brackets[0])
	for i, v := range values {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, int64(v), 10)
	}
	return string(append(text, brackets[1]))
}

// NullIfEmpty is the parameter for an optional text column.
func NullIfEmpty(s string) any {
	if s == "" {
		return nil
	}
	return s
}
