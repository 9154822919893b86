package database

import (
	"bytes"
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// A fileFixture is an SQLite database whose files a test looks at. It has a table
// of each kind that SQLite stores.
type fileFixture struct {
	*DB
	t    *testing.T
	path string
}

const fixtureTables = `CREATE TABLE IF NOT EXISTS items (id INTEGER PRIMARY KEY, body BLOB);
	CREATE TABLE IF NOT EXISTS notes (item INTEGER, n INTEGER, body BLOB, PRIMARY KEY (item, n)) WITHOUT ROWID`

func openFixture(t *testing.T, dir string) *fileFixture {
	t.Helper()
	f := &fileFixture{t: t, path: filepath.Join(dir, "test.db")}
	var err error
	f.DB, err = OpenSQLite(context.Background(), f.path)
	f.ok(err)
	t.Cleanup(func() { _ = f.Close() })
	f.ok(f.exec(0, fixtureTables))
	return f
}

func (f *fileFixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fileFixture) exec(size int, query string, args ...any) error {
	return f.Write(WithSize(context.Background(), size), func(tx *Tx) error {
		tx.Exec(query, args...)
		return nil
	})
}

// add stores an item as new work.
func (f *fileFixture) add(body []byte) error {
	return f.Write(WithSize(context.Background(), len(body)), func(tx *Tx) error {
		err := tx.Admit(len(body))
		if err == nil {
			tx.Exec(`INSERT INTO items (body) VALUES (?)`, body)
		}
		return err
	})
}

func (f *fileFixture) count(from string) (n int) {
	f.t.Helper()
	f.ok(f.Read(context.Background()).Get(`SELECT count(*) FROM ` + from).Scan(&n))
	return n
}

func (f *fileFixture) logSize() int64 { return fileSize(f.path + "-wal") }

func (f *fileFixture) size() int64 { return fileSize(f.path) + f.logSize() }

func (f *fileFixture) awaitEmptyLog() {
	f.t.Helper()
	testrig.Eventually(f.t, "the log to be emptied", func() bool { return f.logSize() == 0 })
}

// contents returns all the bytes of the database and its log.
func (f *fileFixture) contents() []byte {
	f.t.Helper()
	file, err := os.ReadFile(f.path)
	f.ok(err)
	log, _ := os.ReadFile(f.path + "-wal")
	return append(file, log...)
}

func (f *fileFixture) holds(text string) bool { return bytes.Contains(f.contents(), []byte(text)) }

// beginBackup starts a read on a connection of its own, which lasts until end is called.
func (f *fileFixture) beginBackup() (end func()) {
	f.t.Helper()
	pool, err := sql.Open("sqlite", sqliteDSN(f.path, readerPragmas))
	f.ok(err)
	f.t.Cleanup(func() { _ = pool.Close() })
	tx, err := pool.Begin()
	f.ok(err)
	f.ok(tx.QueryRow(`SELECT count(*) FROM items`).Scan(new(int)))
	return func() { f.ok(tx.Rollback()) }
}

// inWriter runs look where it may use the writer's state.
func (f *fileFixture) inWriter(look func(*sqliteEngine)) {
	f.writer.turn.Lock()
	defer f.writer.turn.Unlock()
	look(f.engine.(*sqliteEngine))
}

func (f *fileFixture) checkIntegrity() {
	f.t.Helper()
	var verdict string
	if f.ok(f.Read(context.Background()).Get(`PRAGMA integrity_check(1)`).Scan(&verdict)); verdict != "ok" {
		f.t.Fatal(verdict)
	}
}
