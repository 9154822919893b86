package database_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

func TestMain(m *testing.M) { os.Exit(testrig.Main(m)) }

func put(tx *database.Tx, name string) {
	tx.Exec(`INSERT INTO settings (name, value) VALUES (?, ?)`, name, []byte("x"))
}

var sums = database.NewCounter("delivery_counts", []string{"endpoint"}, "delivered", "pending", "abandoned", "held")

// Writers that fail in every way share transactions with ones that succeed.
func TestEachWriteIsAllOrNothingWhateverItsNeighboursDo(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, open dbtest.Opener) {
		db := open()
		dbtest.Exec(t, db, `INSERT INTO settings VALUES ('taken', 'x')`)
		refused := errors.New("refused")
		ways := []func(tx *database.Tx, name string) error{
			func(tx *database.Tx, name string) error { put(tx, name); return nil },
			func(tx *database.Tx, name string) error {
				return db.Write(tx.Context(), func(tx *database.Tx) error { put(tx, name); return nil })
			},
			func(tx *database.Tx, name string) error { put(tx, name); return refused },
			func(tx *database.Tx, name string) error { put(tx, "taken"); put(tx, name); return nil },
			func(tx *database.Tx, name string) error { put(tx, name); put(tx, "taken"); return nil },
			func(tx *database.Tx, name string) error { put(tx, name); panic("a bug") },
			func(tx *database.Tx, name string) error {
				_ = db.Write(tx.Context(), func(tx *database.Tx) error { put(tx, name); return refused })
				return nil
			},
		}
		random := rand.New(rand.NewPCG(5, 6))
		var writers sync.WaitGroup
		var told atomic.Int64
		good := 0
		for i := range 200 {
			way := random.IntN(len(ways))
			if way < 2 {
				good++
			}
			writers.Go(func() {
				err := db.Write(t.Context(), func(tx *database.Tx) error {
					tx.AfterCommit(func() { told.Add(1) })
					defer tx.Add(sums, 1, 0, 0, 1)
					return ways[way](tx, fmt.Sprintf("%d.%d", way, i))
				})
				if (err == nil) != (way < 2) || errors.Is(err, database.ErrConflict) != (way == 3 || way == 4) {
					t.Errorf("way %d: error %v", way, err)
				}
			})
		}
		writers.Wait()
		if stored := dbtest.Count(t, db, `settings WHERE name <> 'taken'`); stored != good || told.Load() != int64(good) ||
			dbtest.Count(t, db, `settings WHERE name < '2'`) != good || dbtest.Count(t, db, `delivery_counts WHERE delivered = ?`, good) != 1 {
			t.Errorf("%d writes succeeded, but %d are stored, %d were told, or the counter is off", good, stored, told.Load())
		}
	})
}

func TestAClosedDatabaseIsUnavailable(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, open dbtest.Opener) {
		db := open()
		if err := errors.Join(db.Ping(t.Context()), db.Close()); err != nil {
			t.Fatal(err)
		}
		write := db.Write(t.Context(), func(*database.Tx) error { return nil })
		if read := db.Ping(t.Context()); !errors.Is(write, database.ErrUnavailable) || !errors.Is(read, database.ErrUnavailable) {
			t.Errorf("a write gave %v, and a read %v", write, read)
		}
	})
}

func TestOneProcessAtATimeHasAPrivateFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd ?#% name", "test.db")
	db := dbtest.SQLite(t, path)()
	if _, err := database.OpenSQLite(t.Context(), path); err == nil || !strings.Contains(err.Error(), "another process") {
		t.Errorf("a second open gave %v", err)
	}
	dbtest.Exec(t, db, `INSERT INTO settings VALUES ('a', 'b')`)
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if info, err := os.Stat(path + suffix); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("file %q: %v, %v", suffix, info, err)
		}
	}
}

func TestEveryCommitWaitsForTheDisk(t *testing.T) {
	check := func(t *testing.T, db *database.DB, query, want string) {
		err := db.Write(t.Context(), func(tx *database.Tx) error {
			var got string
			if err := tx.Get(query).Scan(&got); err != nil || got != want {
				return fmt.Errorf("%s gives %q, want %q: %w", query, got, want, err)
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	}
	check(t, dbtest.SQLite(t, filepath.Join(t.TempDir(), "test.db"))(), `PRAGMA synchronous`, "2")
	t.Run("postgres", func(t *testing.T) {
		url := testrig.StartPostgres(t, "synchronous_commit=off").Database(t)
		check(t, dbtest.Postgres(t, url)(), `SHOW synchronous_commit`, "on")
	})
}

func TestTheSteadyClockIgnoresAWrongDate(t *testing.T) {
	path, day := filepath.Join(t.TempDir(), "test.db"), 24*time.Hour
	first := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, run := range []struct{ wall, steady time.Duration }{
		{0, 0},
		{time.Hour, time.Hour},
		{-365 * day, time.Hour},
		{3650 * day, time.Hour + day},
	} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(first.Add(run.wall)))
			db, err := database.OpenSQLite(context.Background(), path)
			if err != nil {
				t.Fatal(err)
			}
			defer db.Close()
			if now := db.Now(); now.Sub(first) != run.steady || !db.Wall(now).Equal(time.Now()) {
				t.Errorf("with the date off by %s the clock has run %s, want %s, and shows as %s", run.wall, now.Sub(first), run.steady, db.Wall(now))
			}
		})
	}
}

// With it, the console's overview took over a second to compile on a new database.
func TestPostgresCompilesNoQuery(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t, testrig.PostgresURL(t))()
	if jit, err := database.Column[string](db.Read(t.Context()).Get(`SHOW jit`)); err != nil || jit != "off" {
		t.Errorf("jit is %q: %v", jit, err)
	}
}
