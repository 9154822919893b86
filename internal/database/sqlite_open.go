package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// checkedSize is the largest file whose every page is checked at the
	// start. Reading more would keep Caddy from serving for too long.
	checkedSize = 128 << 20
	// readers bounds the connections that read at once, each with its own cache.
	readers = 8
)

var (
	writerPragmas = []string{
		"busy_timeout(2000)", "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(ON)",
		"secure_delete(ON)", "cache_size(-8192)", "wal_autocheckpoint(0)", fmt.Sprintf("journal_size_limit(%d)", maxLogSize),
	}
	readerPragmas = []string{"busy_timeout(2000)", "query_only(ON)", "cache_size(-1024)"}
)

// OpenSQLite opens the database in the file at path, which it creates if there
// is none, and migrates it. One process at a time may have it open. It refuses
// a file that Copy has moved to PostgreSQL.
func OpenSQLite(ctx context.Context, path string) (*DB, error) {
	db, err := OpenSQLiteEvenIfMoved(ctx, path)
	if err != nil {
		return nil, err
	}
	if err := db.checkNotMoved(ctx); err != nil {
		return nil, fmt.Errorf("store sqlite %s: %w", path, errors.Join(err, db.Close()))
	}
	return db, nil
}

// OpenSQLiteEvenIfMoved is OpenSQLite for Copy and UndoMove.
func OpenSQLiteEvenIfMoved(ctx context.Context, path string) (*DB, error) {
	e := &sqliteEngine{}
	if err := e.open(ctx, path); err != nil {
		return nil, fmt.Errorf("store sqlite %s: %w", path, errors.Join(explainSQLite(err), e.close()))
	}
	db := newDB(context.WithoutCancel(ctx), e, false)
	db.joined.Store(true)
	if err := db.resumeClock(ctx); err != nil {
		return nil, fmt.Errorf("store sqlite %s: %w", path, errors.Join(explainSQLite(err), db.Close()))
	}
	db.background.Go(func() { db.keepClock(db.saveClock) })
	return db, nil
}

func (e *sqliteEngine) open(ctx context.Context, path string) error {
	// Where fdatasync exists it is as durable as fsync, and waits for less.
	_, _ = sqlite.Fdatasync(true)

	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	size, err := createPrivate(path)
	if err != nil {
		return err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return err
	}
	e.path = path
	if size == 0 && fileSize(path+"-wal") > 0 {
		return errors.New("the file is missing or empty, but its write-ahead log is not: restore it from a backup")
	}
	if err := e.lock(ctx, path+".lock"); err != nil {
		return err
	}

	if e.writerPool, err = sql.Open("sqlite", sqliteDSN(path, writerPragmas)); err != nil {
		return err
	}
	e.writerPool.SetMaxOpenConns(1)
	if size <= checkedSize {
		var verdict string
		if err := e.writerPool.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict); err != nil {
			return err
		}
		if verdict != "ok" {
			return damaged(errors.New(strings.Join(strings.Fields(verdict), " ")))
		}
	}
	if e.conn, err = e.writerPool.Conn(ctx); err != nil {
		return err
	}
	// The migrations need the pool's only connection.
	err = errors.Join(e.recoverSpace(), e.conn.Close())
	if e.conn = nil; err != nil {
		return err
	}
	if err := migrate(ctx, e.writerPool, goose.DialectSQLite3); err != nil {
		if e.space.missing() > 0 {
			return fmt.Errorf("%w (%w)", e.space.refusal(), err)
		}
		return err
	}
	if e.conn, err = e.writerPool.Conn(ctx); err != nil {
		return err
	}
	e.writes.on = e.conn
	e.checkSpace()

	if e.copierPool, err = sql.Open("sqlite", sqliteDSN(path, writerPragmas)); err != nil {
		return err
	}
	if e.readerPool, err = sql.Open("sqlite", sqliteDSN(path, readerPragmas)); err != nil {
		return err
	}
	e.readerPool.SetMaxOpenConns(readers)
	e.readerPool.SetMaxIdleConns(readers)
	e.reads.on = e.readerPool
	return nil
}

// createPrivate makes sure of a file that only its owner can read, and returns
// its size. SQLite gives the files beside it the same mode.
func createPrivate(path string) (int64, error) {
	// Closing any descriptor of a file drops this process's locks on it, so an
	// existing one is not opened here.
	if info, err := os.Stat(path); err == nil {
		if info.IsDir() {
			return 0, errors.New("it is a directory: name a file in it")
		}
		if info.Mode().Perm()&0o077 != 0 {
			return info.Size(), os.Chmod(path, 0o600)
		}
		return info.Size(), nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return 0, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return 0, err
	}
	return 0, file.Close()
}

// lock keeps other processes out: claims and attempts in flight are known only
// in memory. The lock is a transaction on an empty database, which works
// wherever SQLite does, ends with the process, and leaves the data readable
// for backups.
func (e *sqliteEngine) lock(ctx context.Context, path string) (err error) {
	if _, err := createPrivate(path); err != nil {
		return err
	}
	if e.lockPool, err = sql.Open("sqlite", sqliteDSN(path, []string{"busy_timeout(1000)", "journal_mode(OFF)"})); err != nil {
		return err
	}
	_, err = e.lockPool.ExecContext(ctx, `BEGIN EXCLUSIVE`)
	if sqliteCode(err) == sqlite3.SQLITE_BUSY {
		return errors.New("another process is using it: stop that one, give this one its own file, or share a PostgreSQL store")
	}
	return err
}

func sqliteDSN(path string, pragmas []string) string {
	slashed := "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	return (&url.URL{Scheme: "file", Path: slashed, RawQuery: url.Values{"_pragma": pragmas}.Encode()}).String()
}

func explainSQLite(err error) error {
	if code := sqliteCode(err); code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB {
		return damaged(err)
	}
	return err
}

func damaged(cause error) error {
	return fmt.Errorf("the file is damaged, and was left as it is: restore it from a backup (%w)", cause)
}
