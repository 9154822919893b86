package database

import (
	"context"
)

// A Tx is one caller's part of a transaction that it shares with others.
//
// Writes return no error, since they may be held back until a result is needed or until
// the commit: the rows of a Bulk always, and on PostgreSQL every statement. The first
// write to fail gives the error that Write returns.
type Tx struct {
	group *group
	job   *job
}

type txKey struct{ db *DB }

// Context returns a context under which DB.Read and DB.Write join this
// transaction, so that several store operations commit together or not at all.
func (tx *Tx) Context() context.Context {
	return context.WithValue(tx.job.ctx, txKey{tx.group.db}, tx)
}

func (db *DB) txFrom(ctx context.Context) *Tx {
	tx, _ := ctx.Value(txKey{db}).(*Tx)
	return tx
}

// Exec runs a statement.
func (tx *Tx) Exec(query string, args ...any) { tx.ExecThen(nil, query, args...) }

// ExecThen runs a statement, and calls then with the number of rows it changed:
// at the latest in the next Flush, Query or commit. then may call Add and
// AfterCommit, but runs no statement.
func (tx *Tx) ExecThen(then func(changed int64), query string, args ...any) {
	if tx.group.sendBulks(); tx.group.failure == nil {
		tx.job.writes++
		tx.group.note(tx.group.session.exec(statement{tx.job, query, args, then}))
	}
}

// Changed runs a statement at once, and returns the number of rows it changed.
func (tx *Tx) Changed(query string, args ...any) (changed int64, err error) {
	tx.ExecThen(func(n int64) { changed = n }, query, args...)
	err = tx.Flush()
	return changed, err
}

// Flush waits for the statements so far, and returns the first failure.
func (tx *Tx) Flush() error {
	if tx.group.sendBulks(); tx.group.failure == nil {
		tx.group.note(tx.group.session.flush())
	}
	return tx.group.err()
}

// Query implements Querier. It is for SELECT: a statement that writes and
// returns rows goes through Returning.
func (tx *Tx) Query(query string, each func(Row) error, args ...any) error {
	if tx.group.sendBulks(); tx.group.failure == nil {
		tx.group.note(tx.group.session.query(statement{job: tx.job, query: query, args: args}, each))
	}
	return tx.group.err()
}

// Get implements Querier.
func (tx *Tx) Get(query string, args ...any) Row { return onlyRow{tx, query, args} }

// Returning is the Querier for a statement that writes and has a RETURNING clause.
func (tx *Tx) Returning() Querier {
	tx.job.writes++
	return tx
}

// TryLock takes the advisory lock with this number until the transaction ends. It reports false, without waiting,
// if another node has it.
func (tx *Tx) TryLock(number int64) (got bool, err error) {
	if !tx.group.db.shared {
		return true, nil
	}
	err = tx.Get(`SELECT pg_try_advisory_xact_lock(?)`, number).Scan(&got)
	return got, err
}

// Lock waits until no other node has the lock with this number, and holds it
// until the transaction ends.
func (tx *Tx) Lock(number int64) {
	if tx.group.db.shared {
		tx.Exec(`SELECT pg_advisory_xact_lock(?)`, number)
	}
}

// AfterCommit has the writer call f once the transaction is durable, before
// Write returns and before the next transaction begins. f must not block.
func (tx *Tx) AfterCommit(f func()) { tx.job.after = append(tx.job.after, f) }

// AfterUndo has the writer call f if the transaction is not committed. f must not block.
func (tx *Tx) AfterUndo(f func()) { tx.group.undo = append(tx.group.undo, f) }

// Memo returns what load returned when it first succeeded for key in this
// transaction, for any of its callers.
func Memo[T any](tx *Tx, key string, load func() (T, error)) (T, error) {
	if known, ok := tx.group.memo[key].(T); ok {
		return known, nil
	}
	value, err := load()
	if err == nil {
		if tx.group.memo == nil {
			tx.group.memo = map[string]any{}
		}
		tx.group.memo[key] = value
	}
	return value, err
}

// ForgetMemos is called after a change to what Memo may have loaded.
func (tx *Tx) ForgetMemos() { clear(tx.group.memo) }
