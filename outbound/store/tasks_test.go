package store

import (
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

func TestRecoverSendsEachOnceAcrossARestart(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		const each = batchSize + 50
		e := f.addEndpoint()
		f.publishMany("a", each)
		f.answer(e, 500)
		f.setDisabled(e, outbound.DisabledManual)
		f.publishMany("a", each)
		_, err := f.Replay(t.Context(), Recover, e.ID, time.Time{}, time.Time{})
		f.is(err, ErrDisabled)
		e = f.setDisabled(e, outbound.Enabled)

		task, err := f.Replay(t.Context(), Recover, e.ID, time.Time{}, time.Time{})
		f.ok(err)
		_, err = f.RunTask(t.Context())
		f.ok(err)
		if job := f.due(e)[0]; job.Tries != 0 || !job.Manual() {
			t.Errorf("recovered as %+v", job)
		}
		f.answer(e, 500) // abandoned again while the task runs
		f.ok(f.restart())
		f.runTasks()
		f.wantCounts(e, outbound.Counts{Abandoned: batchSize, Pending: 2*each - batchSize})
		if task, err = f.Task(t.Context(), task.ID); task.Status != Finished || task.Done != 2*each {
			t.Errorf("the task is %+v (%v)", task, err)
		}
	})
}

func TestReplayKeepsToItsStatesAndTimes(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		e := f.addEndpoint()
		f.publishMany("a", 1)
		f.answer(e, 500)
		f.setDisabled(e, outbound.DisabledManual)
		held := f.publishMany("a", 1).Time()
		f.setDisabled(e, outbound.Enabled)
		for _, step := range []struct {
			since, until time.Time
			want         outbound.Counts
		}{
			{held.Add(time.Millisecond), time.Time{}, outbound.Counts{Abandoned: 1, Held: 1}},
			{time.Time{}, held.Add(-time.Millisecond), outbound.Counts{Abandoned: 1, Held: 1}},
			{held, held, outbound.Counts{Abandoned: 1, Pending: 1}},
		} {
			_, err := f.Replay(t.Context(), ReplayMissing, e.ID, step.since, step.until)
			f.ok(err)
			f.runTasks()
			f.wantCounts(e, step.want)
		}
	})
}

func TestDeletingAnApplicationRemovesAllThatItHad(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		a, b := f.addEndpoint(), f.addEndpoint()
		f.publishMany("a", batchSize+1)
		f.answer(a, 200)
		inFlight := f.outcome(b, f.due(b)[0], 500)
		f.ok(f.DeleteApplication(t.Context(), f.app))
		f.runTasks()
		f.record(inFlight)
		_, err := f.RemoveExpired(t.Context())
		f.ok(err)
		for _, table := range []string{"applications", "endpoints", "messages", "deliveries", "attempts", "outages", "delivery_counts"} {
			if n := f.rows(table); n != 0 {
				t.Errorf("%d rows are left in %s", n, table)
			}
		}
	})
}

func TestRetentionRemovesAllButWhatIsPending(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		f.publishMany("unrouted", batchSize+1)
		delivered, abandoned, held, pending := f.addEndpoint(), f.addEndpoint(), f.addEndpoint(), f.addEndpoint("b")
		f.publishMany("a", batchSize)
		f.publishMany("b", 1)
		f.answer(delivered, 200)
		f.answer(abandoned, 500)
		f.answer(pending, 500, time.Second)
		f.setDisabled(held, outbound.DisabledManual)
		for more := true; more; {
			var err error
			more, err = f.Hold(t.Context(), held.ID)
			f.ok(err)
		}

		ageAndSweep := func(by time.Duration) {
			dbtest.Exec(t, f.db, `UPDATE deliveries SET settled = settled - ?, wake = wake - ?`, by.Milliseconds(), by.Milliseconds())
			dbtest.Exec(t, f.db, `UPDATE messages SET unrouted = unrouted - ?`, by.Milliseconds())
			for wait := time.Duration(0); wait == 0; {
				var err error
				wait, err = f.RemoveOld(t.Context())
				f.ok(err)
			}
		}
		if ageAndSweep(30*24*time.Hour - time.Hour); f.rows(`messages`) != 2*batchSize+2 {
			t.Errorf("an hour early, only %d messages are left", f.rows(`messages`))
		}
		if ageAndSweep(2 * time.Hour); f.rows(`messages`) != 1 || f.rows(`deliveries`) != 1 || f.rows(`attempts`) != 1 || len(f.due(pending)) != 1 {
			t.Errorf("%d messages, %d deliveries and %d attempts are left, want those of the one pending", f.rows(`messages`), f.rows(`deliveries`), f.rows(`attempts`))
		}
	})
}
