package database_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
	"github.com/caddywebhooks/caddy-webhooks/internal/fairshare"
)

func TestAReadEndsWhenItsCallerHasGone(t *testing.T) {
	const numbers = `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000000) `
	dbtest.Each(t, func(t *testing.T, open dbtest.Opener) {
		db := open()
		// The first query works long for its one row, and the second has many.
		for _, query := range []string{`SELECT count(*) FROM n`, `SELECT i FROM n`} {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(20*time.Millisecond, cancel)
			var last int
			err := db.Read(ctx).Query(numbers+query, func(r database.Row) error { return r.Scan(&last) })
			if !errors.Is(err, context.Canceled) || !errors.Is(err, database.ErrUnavailable) || last == 20000000 {
				t.Errorf("%s got as far as %d: %v", query, last, err)
			}
			dbtest.Count(t, db, `clock`)
		}
	})
}

func TestCallersQueriesLeaveConnectionsForOtherReads(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, open dbtest.Opener) {
		const applications = 16
		db := open()
		reading, finish := make(chan struct{}, applications), make(chan struct{})
		var requests sync.WaitGroup
		for i := range int64(applications) {
			ctx, done, err := db.Callers().Admit(t.Context(), fairshare.Caller{Application: 1 + i, Token: "token"})
			if err != nil {
				t.Fatal(err)
			}
			requests.Go(func() {
				defer done()
				_ = db.Read(ctx).Query(`SELECT id FROM clock`, func(database.Row) error {
					reading <- struct{}{}
					<-finish
					return nil
				})
			})
		}
		for range db.SpareReaders() {
			<-reading
		}
		dbtest.Count(t, db, `clock`)
		if len(reading) > 0 {
			t.Errorf("%d queries hold a connection beyond the %d that are spare", len(reading), db.SpareReaders())
		}
		close(finish)
		requests.Wait()
	})
}
