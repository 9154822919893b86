package database_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
)

func TestFailingWritesCostTheirGroupLinearWork(t *testing.T) {
	const writes = 200
	refused := errors.New("refused")
	for name, fail := range map[string]func(*database.Tx) error{
		"a conflict": func(tx *database.Tx) error { put(tx, "taken"); return nil },
		"an error":   func(*database.Tx) error { return refused },
	} {
		t.Run(name, func(t *testing.T) {
			dbtest.Each(t, func(t *testing.T, open dbtest.Opener) {
				db := open()
				dbtest.Exec(t, db, `INSERT INTO settings VALUES ('taken', 'x')`)
				for _, every := range []int{1, 2, 9} {
					runs, undone, failing := 0, 0, (writes+every-1)/every
					dbtest.InOneGroup(t, db, writes, func(i int) {
						err := db.Write(t.Context(), func(tx *database.Tx) error {
							runs++
							tx.AfterUndo(func() { undone++ })
							put(tx, fmt.Sprint(every, ".", i))
							tx.Add(sums, int64(every), 0, 0, 1)
							if i%every == 0 {
								return fail(tx)
							}
							return nil
						})
						if (err != nil) != (i%every == 0) {
							t.Errorf("write %d: error %v", i, err)
						}
					})
					if runs > 4*writes {
						t.Errorf("with one write in %d failing, %d writes were run %d times", every, writes, runs)
					}
					good := writes - failing
					if stored := dbtest.Count(t, db, `settings WHERE name LIKE ?`, fmt.Sprint(every, ".%")); stored != good || runs-undone != good {
						t.Errorf("%d writes succeeded, but %d are stored and %d were not undone", good, stored, runs-undone)
					}
					if good > 0 && dbtest.Count(t, db, `delivery_counts WHERE endpoint = ? AND delivered = ?`, every, good) != 1 {
						t.Errorf("the counter is not at %d", good)
					}
				}
			})
		})
	}
}

func TestAFailedWriteLeavesTheMemosAsTheyWereBeforeIt(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, open dbtest.Opener) {
		db := open()
		dbtest.InOneGroup(t, db, 40, func(i int) {
			_ = db.Write(t.Context(), func(tx *database.Tx) error {
				stored, _ := database.Column[int](tx.Get(`SELECT count(*) FROM settings`))
				if noted, _ := database.Memo(tx, "rows", func() (int, error) { return 0, nil }); noted != stored {
					t.Errorf("the memo has %d rows, and the transaction %d", noted, stored)
				}
				put(tx, fmt.Sprint(i))
				tx.ForgetMemos()
				_, _ = database.Memo(tx, "rows", func() (int, error) { return stored + 1, nil })
				if i%3 == 0 {
					return errors.New("refused")
				}
				return nil
			})
		})
	})
}
