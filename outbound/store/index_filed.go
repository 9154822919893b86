package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// fileEvery is the span of ids that is filed at once.
const fileEvery = 250 * time.Millisecond

// filedIndex is SQLite's. Keys and applications fall all over an index, so
// entering each message as it came would be two thirds of a commit's pages. It
// is entered later, with many others. Until then it is among the last rows of
// the table, past filed_marks, and its key is found through memory.
type filedIndex struct {
	db *database.DB

	mu sync.Mutex
	// mark is by_application, or past it where a filing was undone.
	mark outbound.ID
	// unfiled is nil until load.
	unfiled *unfiledKeys
}

// load reads what the last process left unfiled. The caller holds mu.
func (x *filedIndex) load() error {
	if x.unfiled != nil {
		return nil
	}
	q := x.db.Read(context.Background()) // a transaction would hide what it deleted, and may be undone
	if err := q.Get(`SELECT by_application FROM filed_marks`).Scan(&x.mark); err != nil {
		return err
	}
	var unfiled unfiledKeys
	err := q.Query(`SELECT id, once_key FROM messages WHERE id > (SELECT by_key FROM filed_marks) AND once_key IS NOT NULL`, func(r database.Row) error {
		var id outbound.ID
		var key []byte
		err := r.Scan(&id, &key)
		unfiled.shelf(key).add(string(key), id)
		return err
	})
	if err == nil {
		x.unfiled = &unfiled
	}
	return err
}

func (x *filedIndex) insert(tx *database.Tx, id outbound.ID, key []byte, rest ...any) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if err := x.load(); err != nil {
		return err
	}
	for _, holder := range x.unfiled.shelf(key).keys[string(key)] {
		err := tx.Get(`SELECT id FROM messages WHERE id = ? AND once_key = ?`, holder, key).Scan(&holder)
		if err == nil {
			return database.ErrConflict
		} else if !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	// A key that is filed gives the row its holder's id, which is the conflict.
	_, err := tx.Changed(`INSERT INTO messages `+messageColumns+`
		VALUES (coalesce((SELECT message FROM filed_by_key WHERE once_key = ?2), ?1), ?2, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		append([]any{int64(id), key}, rest...)...)
	if err != nil {
		return err
	}
	if id <= x.mark { // the clock was set back, and until it catches up each is filed at once
		tx.Exec(fileByApplication+`id = ?`, id)
		tx.Exec(fileByKey+`id = ?`, id)
		return nil
	}
	if key != nil {
		x.unfiled.shelf(key).add(string(key), id)
		tx.AfterUndo(func() {
			x.mu.Lock()
			defer x.mu.Unlock()
			x.unfiled.shelf(key).remove(string(key), id)
		})
	}
	if id.Time().Sub(x.mark.Time()) >= fileEvery {
		x.file(tx, id)
	}
	return nil
}

const (
	fileByApplication = `INSERT OR IGNORE INTO filed_by_application (application, message) SELECT application, id FROM messages WHERE `
	fileByKey         = `INSERT OR IGNORE INTO filed_by_key (once_key, message) SELECT once_key, id FROM messages WHERE once_key IS NOT NULL AND `
)

// file enters all messages up to last by application, and one shelf of keys.
func (x *filedIndex) file(tx *database.Tx, last outbound.ID) {
	x.mark = last
	shelf, othersFrom := x.unfiled.oldest()
	tx.Exec(fileByApplication+`id > (SELECT by_application FROM filed_marks) AND id <= ?`, last)
	tx.Exec(fileByKey+x.db.In("id"), database.List(x.db, shelf.messages()))
	tx.Exec(`UPDATE filed_marks SET by_application = ?, by_key = ?`, last, min(last, othersFrom-1))
	tx.AfterCommit(func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		shelf.forgetUpTo(last)
	})
}

// withKey looks at memory before the query runs, so it misses no key that is filed in between.
func (x *filedIndex) withKey(key []byte) (string, []any, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if err := x.load(); err != nil {
		return "", nil, err
	}
	return `once_key = ? AND id IN (SELECT message FROM filed_by_key WHERE once_key = ? UNION ALL SELECT value FROM json_each(?))`,
		[]any{key, key, database.List(x.db, x.unfiled.shelf(key).keys[string(key)])}, nil
}

func (*filedIndex) withKeyBetween(first, last []byte) (string, []any) {
	return `once_key BETWEEN ? AND ? AND id IN (
			SELECT message FROM filed_by_key WHERE once_key BETWEEN ? AND ?
			UNION ALL
			SELECT id FROM messages WHERE id > (SELECT by_key FROM filed_marks)
		)`, []any{first, last, first, last}
}

func (*filedIndex) first(application outbound.ID, at span, n int) (string, []any) {
	return `id IN (
			SELECT message FROM (SELECT message FROM filed_by_application WHERE application = ? AND message >= ? AND message < ?` + at.orderBy("message") + `)
			UNION ALL
			SELECT id FROM messages WHERE application = ? AND id >= max(?, (SELECT by_application + 1 FROM filed_marks)) AND id < ?
		)` + at.orderBy("id"), []any{application, at.from, at.until, n, application, at.from, at.until, n}
}
