package database

import (
	"context"
	"fmt"
)

// Scrub removes from the database's files the earlier contents of the given
// tables' rows. Writes wait for it. PostgreSQL's own log and backups are out
// of its reach.
func (db *DB) Scrub(ctx context.Context, tables ...string) error {
	if e, ok := db.engine.(*postgresEngine); ok {
		for _, table := range tables {
			if _, err := e.pool.Exec(ctx, `VACUUM FULL `+table); err != nil {
				return classifyPostgres(err)
			}
		}
		return nil
	}
	db.writer.turn.Lock()
	defer db.writer.turn.Unlock()
	e := db.engine.(*sqliteEngine)
	if err := e.rewrite(); err != nil {
		return err
	}
	if e.log.stuck {
		return fmt.Errorf("%w: a reader keeps the write-ahead log from being emptied", ErrUnavailable)
	}
	return nil
}
