package store

import (
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

func (f *fixture) scheduleMany(n int) {
	f.t.Helper()
	batch := make([]*Publication, n)
	for i := range batch {
		batch[i] = &Publication{To: "acme", Message: outbound.Message{EventType: "a", DeliverAt: time.Now().Add(time.Hour)}}
	}
	f.ok(f.PublishBatch(f.t.Context(), batch))
}

func TestAnOrderedEndpointReadsPastItsScheduledMessagesOnce(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		if f.db.Shared() {
			return // the cursor advances only on SQLite
		}
		e := f.addOrdered()
		// With their flag cleared behind the store's back, each scheduled delivery that is read comes as a job.
		countRead := func() int {
			exec := func(statement string) {
				f.ok(f.db.Write(t.Context(), func(tx *database.Tx) error { tx.Exec(statement); return nil }))
			}
			exec(`UPDATE deliveries SET scheduled = false, replayed = true WHERE scheduled`)
			defer exec(`UPDATE deliveries SET scheduled = true, replayed = false WHERE replayed`)
			jobs, _, err := f.pendingInOrder(t.Context(), JobQuery{Endpoint: e.ID, Limit: 1000})
			f.ok(err)
			return len(jobs)
		}
		f.scheduleMany(200)
		f.inOrder(e)
		if n := countRead(); n != 1 {
			t.Errorf("with nothing else pending, %d deliveries were read, want only the last", n)
		}
		f.scheduleMany(200)
		f.publishMany("a", 3)
		f.inOrder(e)
		if n := countRead(); n != 3 {
			t.Errorf("%d deliveries were read for 3 messages", n)
		}
	})
}

func TestWhatBecomesPendingAgainGoesBeforeLaterMessages(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		e, first := f.addOrdered(), f.publishMany("a", 1)
		f.ok(f.Skip(t.Context(), e, first))
		f.scheduleMany(3)
		second := f.publishMany("a", 1)
		wantFirst := func(when string, want outbound.ID) {
			t.Helper()
			if jobs := f.inOrder(e); len(jobs) == 0 || jobs[0].Message != want {
				t.Errorf("%s: got %+v, want message %d first", when, jobs, want)
			}
		}
		wantFirst("after the skip", second)
		_, err := f.Replay(t.Context(), Recover, e.ID, time.Time{}, time.Time{})
		f.ok(err)
		f.runTasks()
		wantFirst("after a recover", first)

		// A read that is under way while the endpoint is disabled can leave the cursor past what is held.
		f.setDisabled(e, outbound.DisabledManual)
		cursor := f.cursorOf(e.ID)
		_, version := cursor.load()
		cursor.advance(second, version)
		f.setDisabled(e, outbound.Enabled)
		wantFirst("after enabling", first)
	})
}

func TestTheOrderCursorIgnoresAReadThatOverlapsAReplay(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		var cursor orderCursor
		var during int
		f.ok(f.db.Write(t.Context(), func(tx *database.Tx) error {
			cursor.rewind(tx)
			_, during = cursor.load()
			cursor.advance(7, during)
			if from, _ := cursor.load(); from != 0 {
				t.Error("it advanced before the commit")
			}
			return nil
		}))
		cursor.advance(7, during)
		if from, _ := cursor.load(); from != 0 {
			t.Error("it advanced for a read from before the commit")
		}
	})
}

func TestAMessageIsNotSkippedAfterTheClockWasSetBack(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		e := f.addOrdered()
		// The cursor was left at a message from before the clock lost an hour.
		cursor := f.cursorOf(e.ID)
		_, version := cursor.load()
		cursor.advance(timeid.FirstAt(time.Now().Add(time.Hour)), version)
		next := f.publishMany("a", 1)
		if jobs := f.inOrder(e); len(jobs) != 1 || jobs[0].Message != next {
			t.Errorf("got %+v, want message %d", jobs, next)
		}
	})
}
