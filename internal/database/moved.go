package database

import (
	"context"
	"errors"
	"fmt"
)

// A node on an SQLite file and a cluster on its copy would each send the same
// deliveries. So Copy marks the file before PostgreSQL commits, and confirms the
// mark afterwards. Wherever Copy is killed, at most one of the two can be used.

const howToGoBack = `run "caddy webhooks migrate --undo" to use the file again, which repeats what has been sent from PostgreSQL`

var (
	errMoved           = errors.New("its data has been moved to PostgreSQL: configure store postgres, or " + howToGoBack)
	errMoveInterrupted = errors.New(`a move to PostgreSQL was interrupted: run the same "caddy webhooks migrate" again, or ` + howToGoBack)
	errMovedElsewhere  = errors.New("the file has been moved to another PostgreSQL database, and both would send its deliveries: " +
		`if that one is out of use, run "caddy webhooks migrate --undo" first`)
)

// checkNotMoved returns an error that says what to do if the file is marked as moved.
func (db *DB) checkNotMoved(ctx context.Context) error {
	marked, confirmed, err := db.moved(ctx)
	switch {
	case confirmed:
		return errMoved
	case marked:
		return errMoveInterrupted
	}
	return err
}

func (db *DB) moved(ctx context.Context) (marked, confirmed bool, err error) {
	err = db.Read(ctx).Get(`SELECT confirmed FROM moved`).Scan(&confirmed)
	if errors.Is(err, ErrNoRows) {
		return false, false, nil
	}
	return err == nil, confirmed, err
}

func (db *DB) markMoved(ctx context.Context, confirmed bool) error {
	err := db.Write(ctx, func(tx *Tx) error {
		tx.Exec(`INSERT OR REPLACE INTO moved (id, confirmed) VALUES (1, ?)`, confirmed)
		return nil
	})
	if err != nil {
		return fmt.Errorf("marking the SQLite file as moved: %w", err)
	}
	return nil
}

// UndoMove lets OpenSQLite open the file again, and reports whether it was marked as moved.
func (db *DB) UndoMove(ctx context.Context) (wasMoved bool, err error) {
	err = db.Write(ctx, func(tx *Tx) error {
		removed, err := tx.Changed(`DELETE FROM moved`)
		wasMoved = removed > 0
		return err
	})
	return wasMoved, err
}
