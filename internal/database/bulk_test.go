package database_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
)

var (
	insertLeases     = database.BulkInsert("leases", "endpoint, owner, expires", "")
	insertFreeLeases = database.BulkInsert("leases", "endpoint, owner, expires", "ON CONFLICT DO NOTHING").Returning("endpoint")
	handOverLeases   = database.BulkUpdate("of_endpoint, old_owner, new_owner",
		"leases SET owner = new_owner FROM given WHERE endpoint = of_endpoint AND owner = old_owner").Returning("endpoint")
)

func TestAConflictAmongTheRowsOfManyCallersFailsOnlyItsOwn(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, open dbtest.Opener) {
		const writes = 50
		db := open()
		dbtest.Exec(t, db, `INSERT INTO leases VALUES (7, -1, 0), (33, -1, 0)`)
		dbtest.InOneGroup(t, db, writes, func(i int) {
			err := db.Write(t.Context(), func(tx *database.Tx) error {
				insertLeases.Add(tx, int64(1000+i), int64(i), int64(0))
				insertLeases.Add(tx, int64(i), int64(i), int64(0))
				tx.Add(sums, 1, 0, 0, 1)
				return nil
			})
			if taken := i == 7 || i == 33; taken && !errors.Is(err, database.ErrConflict) || !taken && err != nil {
				t.Errorf("write %d: %v", i, err)
			}
		})
		if got := dbtest.Count(t, db, `leases WHERE owner >= 0`); got != 2*(writes-2) || dbtest.Count(t, db, `leases WHERE owner IN (7, 33)`) != 0 {
			t.Errorf("%d rows are stored, or some of a write that failed", got)
		}
		if dbtest.Count(t, db, `delivery_counts WHERE delivered = ?`, writes-2) != 1 {
			t.Error("the counter does not match the writes that succeeded")
		}
	})
}

func TestAddThenTellsOfEachRowAndAStatementSeesThemAll(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, open dbtest.Opener) {
		db := open()
		dbtest.Exec(t, db, `INSERT INTO leases VALUES (20, 9, 0)`)
		var passedOver []string
		note := func(name string) func(bool) {
			return func(applied bool) {
				if !applied {
					passedOver = append(passedOver, name)
				}
			}
		}
		var seen int
		err := db.Write(t.Context(), func(tx *database.Tx) (err error) {
			passedOver = nil // a transaction may be made again
			for i := range int64(40) {
				insertFreeLeases.AddThen(tx, note(fmt.Sprint("insert ", i)), i, int64(1), int64(0))
			}
			seen, err = database.Column[int](tx.Get(`SELECT count(*) FROM leases`))
			handOverLeases.AddThen(tx, note("1 to 2"), int64(5), int64(1), int64(2))
			handOverLeases.AddThen(tx, note("2 to 3"), int64(5), int64(2), int64(3))
			handOverLeases.AddThen(tx, note("1 to 4"), int64(5), int64(1), int64(4))
			return err
		})
		if seen != 40 {
			t.Errorf("a query after the rows saw %d of them", seen)
		}
		if want := []string{"insert 20", "1 to 4"}; err != nil || !slices.Equal(passedOver, want) {
			t.Errorf("passed over %q, want %q: %v", passedOver, want, err)
		}
		if dbtest.Count(t, db, `leases WHERE endpoint = 5 AND owner = 3`) != 1 {
			t.Error("two changes of one row were not made one after the other")
		}
	})
}
