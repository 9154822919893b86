package dedupe

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// Close leaves the journal as it is, so to reopen is to recover from a crash.
func TestIDsSurviveMergesAndRestartsInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(10, 11))
	db := openSQLite(t)
	d := Open(db, zap.NewNop())
	defer func() { must(t, d.Close()) }()
	completed := map[string]bool{}
	for range 1500 {
		id := fmt.Sprint(random.IntN(40))
		switch move := random.IntN(20); {
		case move == 0:
			must(t, d.Close())
			d = Open(db, zap.NewNop())
		case move == 1:
			must(t, d.store.(*sqliteStore).journal.merge(t.Context()))
		case move < 5:
			if forgot, err := d.Forget(t.Context(), "s", id); err != nil || forgot != completed[id] {
				t.Fatalf("forgetting %s: %t, %v", id, forgot, err)
			}
			completed[id] = false
		case completed[id]:
			claim(t, d, webhook(id), ErrDuplicate)
		default:
			must(t, claim(t, d, webhook(id), nil).Commit(t.Context()))
			completed[id] = true
		}
	}
}

func TestAMergeLosesNothingWhateverHappensDuringIt(t *testing.T) {
	const ids = 3 * mergeStep
	db := openSQLite(t)
	j := &journal{db: db}
	record := func(from, to int, target int64) {
		var writes []write
		for i := from; i < to; i++ {
			writes = append(writes, write{webhookKeys: keysOf(webhook(fmt.Sprint(i))), target: target, ttl: time.Hour})
		}
		_, err := j.append(t.Context(), writes)
		must(t, err)
	}
	must(t, j.merge(t.Context()))
	record(0, ids, 1)

	cutShort, cancel := context.WithCancel(t.Context())
	j.merged = func([]entry) { cancel() }
	if j.merge(cutShort) == nil {
		t.Fatal("the merge was not cut short")
	}
	// One id is completed again, and one is new.
	j.merged = func([]entry) { record(ids-1, ids+1, 2) }
	must(t, j.merge(t.Context()))
	if len(j.ids) != 2 {
		t.Errorf("%d ids are left in memory, want 2", len(j.ids))
	}

	must(t, Merge(t.Context(), db))
	var rows, targets, left int
	must(t, db.Read(t.Context()).Get(`SELECT count(*), sum(target), (SELECT count(*) FROM inbound_journal) FROM inbound_ids`).Scan(&rows, &targets, &left))
	if rows != ids+1 || targets != ids+3 || left != 0 {
		t.Errorf("%d ids with targets that add up to %d, and %d rows in the journal", rows, targets, left)
	}
}

func TestAnIDCompletedAgainIsNotHiddenByTheCache(t *testing.T) {
	db := openSQLite(t)
	d := closeAtEnd(t, Open(db, zap.NewNop()), nil)
	s := d.store.(*sqliteStore)
	s.cache.Add(KeyOf("s", "a"), completion{expires: 1})
	must(t, claim(t, d, webhook("a"), nil).Commit(t.Context()))
	s.journal.mu.Lock()
	s.journal.mergedAt = time.Time{}
	s.journal.mu.Unlock()
	testrig.Eventually(t, "the journal to be merged by itself", func() bool {
		rows, err := database.All(db.Read(t.Context()), database.Column[int], `SELECT id FROM inbound_journal`)
		_, found, _ := s.journal.get(t.Context(), KeyOf("s", "a"))
		return err == nil && len(rows) == 0 && !found
	})
	claim(t, d, webhook("a"), ErrDuplicate)
}
