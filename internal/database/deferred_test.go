package database

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

// hashedRows is a table with a deferred index on a hash.
type hashedRows struct {
	*DeferredIndex[int64]
	t    *testing.T
	next atomic.Int64
}

func newHashedRows(t *testing.T) *hashedRows {
	db, err := OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "test.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	err = db.Write(t.Context(), func(tx *Tx) error {
		tx.Exec(`CREATE TABLE things (id INTEGER PRIMARY KEY, hash INTEGER)`)
		tx.Exec(`CREATE TABLE things_by_hash (value INTEGER, id INTEGER, PRIMARY KEY (value, id)) WITHOUT ROWID`)
		tx.Exec(`INSERT INTO deferred_indexes (name, indexed_up_to) VALUES ('things_by_hash', 0)`)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return &hashedRows{t: t, DeferredIndex: NewDeferredIndex[int64](db, IndexOptions{Table: "things", Column: "hash", Name: "things_by_hash", Hashes: true})}
}

func (h *hashedRows) write(f func(*Tx) error, want error) {
	if err := h.db.Write(context.Background(), f); !errors.Is(err, want) {
		h.t.Errorf("got %v, want %v", err, want)
	}
}

func hashOfRow(n int64) int64 { return int64(rand.NewPCG(uint64(n), 1).Uint64()) }

// insert adds the next row, which is younger than the last by 0.4 of the time between two batches.
func (h *hashedRows) insert(tx *Tx) error {
	n := h.next.Add(1)
	id := timeid.FirstAt(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(n) * indexEvery * 2 / 5))
	tx.Exec(`INSERT INTO things (id, hash) VALUES (?, ?)`, id, hashOfRow(n))
	return h.Add(tx, hashOfRow(n), id)
}

func (h *hashedRows) finds(n int64) bool {
	query, args, err := h.Find(hashOfRow(n), AllIDs)
	var ids []timeid.ID
	if query != "" {
		ids, err = All(h.db.Read(h.t.Context()), Column[timeid.ID], query, args...)
	}
	if err != nil {
		h.t.Fatal(err)
	}
	return len(ids) > 0
}

func TestADeferredIndexFindsEveryRowWhileItsFilterIsRebuilt(t *testing.T) {
	h := newHashedRows(t)
	for range 2*scanStep/256 + 4 {
		h.write(func(tx *Tx) (err error) {
			for range 256 {
				err = errors.Join(err, h.insert(tx))
			}
			return err
		}, nil)
	}
	for round := range 3 {
		var writers sync.WaitGroup
		for range 100 {
			writers.Go(func() { h.write(h.insert, nil) })
		}
		if err := h.fillFilter(); err != nil {
			t.Fatal(err)
		}
		writers.Wait()
		for n := range h.next.Load() {
			if _, possible, _ := h.recent(uint64(hashOfRow(n+1)), AllIDs); !possible || n%50 == 0 && !h.finds(n+1) {
				t.Fatalf("round %d: row %d is not found", round, n+1)
			}
		}
	}
	doubts := 0
	for n := range int64(1000) {
		if query, _, _ := h.Find(hashOfRow(-n), AllIDs); query != "" {
			doubts++
		}
	}
	if doubts > 10 {
		t.Errorf("%d of 1000 new values need a query", doubts)
	}
}

// On a full disk every write is undone, for as long as it takes to notice.
func TestUndoneRowsLeaveTheMemoryOfADeferredIndexAsItWas(t *testing.T) {
	h, undo := newHashedRows(t), errors.New("undo")
	for range 10 {
		h.write(h.insert, nil)
	}
	remembered := func() (ids []timeid.ID) {
		for _, shard := range h.shards {
			ids = append(ids, shard.ids()...)
		}
		return slices.Sorted(slices.Values(ids))
	}
	before := remembered()
	for range 50 {
		h.write(func(tx *Tx) error { return errors.Join(h.insert(tx), undo) }, undo)
	}
	if after := remembered(); len(before) == 0 || len(before) == 10 || !slices.Equal(before, after) {
		t.Errorf("memory had %v, and has %v", before, after)
	}
}
