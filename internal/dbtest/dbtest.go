// Package dbtest runs a test on each kind of database, and has helpers that look
// into one or disturb it. Start reading at Each. The test's package needs a
// TestMain that calls testrig.Main.
package dbtest

import (
	"context"
	"path/filepath"
	"testing"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// An Opener opens one database, each time as a new process would. What it
// returns is closed when the test ends.
type Opener func() *database.DB

// Each runs test on an empty SQLite database, and on an empty PostgreSQL one.
func Each(t *testing.T, test func(*testing.T, Opener)) {
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t, filepath.Join(t.TempDir(), "test.db"))) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t, testrig.PostgresURL(t))) })
}

// SQLite returns the Opener of a file.
func SQLite(t *testing.T, path string) Opener {
	return opener(t, func() (*database.DB, error) { return database.OpenSQLite(context.Background(), path) })
}

// Postgres returns the Opener of a URL.
func Postgres(t *testing.T, url string) Opener {
	return opener(t, func() (*database.DB, error) { return database.OpenPostgres(context.Background(), url, zap.NewNop()) })
}

func opener(t *testing.T, open func() (*database.DB, error)) Opener {
	return func() *database.DB {
		t.Helper()
		db, err := open()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = db.Close() })
		return db
	}
}

// Exec runs one statement, and ends the test if it fails.
func Exec(t *testing.T, db *database.DB, statement string, args ...any) {
	t.Helper()
	err := db.Write(context.Background(), func(tx *database.Tx) error {
		tx.Exec(statement, args...)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// Count returns the result of "SELECT count(*) FROM <from>".
func Count(t *testing.T, db *database.DB, from string, args ...any) (n int) {
	t.Helper()
	if err := db.Read(context.Background()).Get(`SELECT count(*) FROM `+from, args...).Scan(&n); err != nil {
		t.Fatal(err)
	}
	return n
}
