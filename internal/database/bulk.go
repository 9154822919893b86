package database

import (
	"cmp"
	"errors"
	"strings"
)

// sqliteBulkRows is the most rows in one SQLite statement. Each number of rows up to
// it is a prepared statement of its own, and more rows than this gain next to nothing.
const sqliteBulkRows = 16

// A Bulk is a statement for many rows. The rows that a transaction's callers add to it wait
// until another statement or the commit needs them, and then go to the database together.
// That is much cheaper than a statement for each row, above all on PostgreSQL.
//
// Waiting rows are sent in no set order, so none may depend on another.
type Bulk struct {
	// postgres takes an array for each column. sqlite[n-1] takes the values of n rows.
	postgres string
	sqlite   [sqliteBulkRows]string
	columns  int
	// keys is how many of the first columns identify a row. It is 0 unless the Bulk is for AddThen.
	keys int
}

// BulkInsert returns the Bulk that inserts into a table. columns is a list such as
// "id, name text, payload bytea, paused boolean", in which a column without a type is an
// integer. onConflict ends the statement, and may be empty.
func BulkInsert(table, columns, onConflict string) *Bulk {
	return newBulk(columns, func(names, orFail, rows string) string {
		return `INSERT ` + orFail + `INTO ` + table + ` (` + names + `) ` + rows + ` ` + onConflict
	})
}

// BulkUpdate returns the Bulk for "UPDATE <update>", which can read the added rows as the
// table "given". columns are that table's, written as for BulkInsert.
func BulkUpdate(columns, update string) *Bulk {
	return newBulk(columns, func(names, orFail, rows string) string {
		return `WITH given (` + names + `) AS (` + rows + `) UPDATE ` + orFail + update
	})
}

// BulkDelete returns the Bulk that deletes a table's rows by some integer columns, with which its primary key begins.
func BulkDelete(table, columns string) *Bulk {
	return newBulk(columns, func(names, _, rows string) string {
		return `WITH given (` + names + `) AS (` + rows + `) DELETE FROM ` + table + ` WHERE (` + names + `) IN (SELECT * FROM given)`
	})
}

func newBulk(columns string, spell func(names, orFail, rows string) string) *Bulk {
	var names, arrays []string
	for column := range strings.SplitSeq(columns, ",") {
		name, kind, _ := strings.Cut(strings.TrimSpace(column), " ")
		names, arrays = append(names, name), append(arrays, `?::`+cmp.Or(kind, "bigint")+`[]`)
	}
	list := strings.Join(names, ", ")
	b := &Bulk{columns: len(names), postgres: spell(list, ``, `SELECT * FROM unnest(`+strings.Join(arrays, ", ")+`)`)}
	row := `(` + strings.Repeat(`?, `, len(names)-1) + `?)`
	for i := range b.sqlite {
		// Without OR FAIL, SQLite would copy each page that the statement changes, to be able to
		// undo that statement alone. When a Bulk fails, more than that is undone anyway.
		b.sqlite[i] = spell(list, `OR FAIL `, `VALUES `+strings.Repeat(row+`, `, i)+row)
	}
	return b
}

// Returning makes b a Bulk for AddThen. keys names the one or two integer columns of
// the table that identify a row. Their values must be the first of each added row.
func (b *Bulk) Returning(keys ...string) *Bulk {
	b.keys, b.postgres = len(keys), b.postgres+` RETURNING `+strings.Join(keys, ", ")
	return b
}

// A rowKey is the first values of a row, which identify it.
type rowKey [2]int64

// bulkRows are the rows that wait for one Bulk.
type bulkRows struct {
	bulk   *Bulk
	job    *job  // the one that added them all, or severalJobs
	values []any // row after row
	keys   []rowKey
	then   map[rowKey]func(applied bool)
}

// severalJobs stands in for the job at fault when a failed statement had the rows of several jobs. The transaction
// is then run again, with each job's rows in statements of their own.
var severalJobs = new(job)

// Add adds a row to the transaction.
func (b *Bulk) Add(tx *Tx, values ...any) {
	rows := tx.waitingFor(b)
	rows.values = append(rows.values, values...)
}

// AddAlone writes a row at once, in a statement of its own. It is for a row that may well meet a conflict:
// on SQLite, a conflict in a caller's first write then costs the transaction's other callers nothing.
func (b *Bulk) AddAlone(tx *Tx, values ...any) error {
	tx.group.sendBulks()
	b.Add(tx, values...)
	return tx.Flush()
}

// AddThen is Add for a row that the statement may skip, because of its WHERE or ON CONFLICT. It calls then with
// whether the row was applied, at the latest in the next Flush, statement or commit. then may add to Bulks and
// Counters and call AfterCommit, but runs no statement.
func (b *Bulk) AddThen(tx *Tx, then func(applied bool), values ...any) {
	var key rowKey
	for i := range b.keys {
		key[i] = values[i].(int64)
	}
	if rows := tx.group.rowsOf(b); rows != nil && rows.then[key] != nil {
		tx.group.sendBulks() // one statement cannot change a row twice
	}
	rows := tx.waitingFor(b)
	if rows.then == nil {
		rows.then = map[rowKey]func(bool){}
	}
	rows.values, rows.keys, rows.then[key] = append(rows.values, values...), append(rows.keys, key), then
}

func (g *group) rowsOf(b *Bulk) *bulkRows {
	for _, rows := range g.bulks {
		if rows.bulk == b {
			return rows
		}
	}
	return nil
}

// waitingFor returns the rows that wait for b, for tx to add one to. It counts that as a write of tx's job.
func (tx *Tx) waitingFor(b *Bulk) *bulkRows {
	g := tx.group
	tx.job.writes++
	rows := g.rowsOf(b)
	if rows == nil {
		rows = &bulkRows{bulk: b, job: tx.job, values: make([]any, 0, min(g.jobs, sqliteBulkRows)*b.columns)}
		g.bulks = append(g.bulks, rows)
	} else if rows.job != tx.job {
		rows.job = severalJobs
	}
	return rows
}

// sendBulks hands all waiting rows to the session, and those that their then functions add.
func (g *group) sendBulks() {
	for len(g.bulks) > 0 && g.failure == nil {
		rows := g.bulks[0]
		g.bulks = g.bulks[1:]
		g.sendRows(rows)
	}
}

func (g *group) sendRows(rows *bulkRows) {
	send := g.sendToSQLite
	if g.db.shared {
		send = g.sendToPostgres
	}
	applied := make(map[rowKey]bool, len(rows.keys))
	send(rows, applied)
	for _, key := range rows.keys {
		if g.failure == nil {
			rows.then[key](applied[key])
		}
	}
}

// sendToPostgres sends one statement with an array for each column, and notes the keys that it returns.
func (g *group) sendToPostgres(rows *bulkRows, applied map[rowKey]bool) {
	b := rows.bulk
	s := statement{job: rows.job, query: b.postgres, args: make([]any, b.columns)}
	for column := range s.args {
		array := make([]any, len(rows.values)/b.columns)
		for row := range array {
			array[row] = rows.values[row*b.columns+column]
		}
		s.args[column] = array
	}
	if b.keys == 0 {
		g.note(g.session.exec(s))
		return
	}
	var key rowKey
	g.note(g.session.query(s, func(r Row) error {
		err := r.Scan([]any{&key[0], &key[1]}[:b.keys]...)
		applied[key] = true
		return err
	}))
}

// sendToSQLite sends the rows, up to sqliteBulkRows in each statement. It tells which were applied from the count
// of changed rows, since RETURNING would double the cost. That works if all or none were. A statement that applies
// only some fails the transaction, which is then run again with one row in each statement.
func (g *group) sendToSQLite(rows *bulkRows, applied map[rowKey]bool) {
	b, most := rows.bulk, sqliteBulkRows
	if g.apart && b.keys > 0 {
		most = 1
	}
	for first, total := 0, len(rows.values)/b.columns; first < total && g.failure == nil; first += most {
		n := min(most, total-first)
		s := statement{job: rows.job, query: b.sqlite[n-1], args: rows.values[first*b.columns : (first+n)*b.columns]}
		if b.keys > 0 {
			s.then = func(changed int64) {
				if changed != 0 && changed != int64(n) {
					g.note(&failure{job: severalJobs, err: errPartlyApplied})
				}
				for _, key := range rows.keys[first : first+n] {
					applied[key] = changed > 0
				}
			}
		}
		g.note(g.session.exec(s))
	}
}

var errPartlyApplied = errors.New("a statement passed over some of its rows")
