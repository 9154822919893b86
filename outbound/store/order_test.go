package store

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

func (f *fixture) addOrdered() *outbound.Endpoint {
	f.t.Helper()
	e, err := f.UpdateEndpoint(f.t.Context(), f.addEndpoint().ID, func(e *outbound.Endpoint) error { e.Ordered = true; return nil })
	f.ok(err)
	return e
}

func (f *fixture) inOrder(e *outbound.Endpoint, except ...outbound.ID) []Job {
	f.t.Helper()
	jobs, _, err := f.OrderedJobs(f.t.Context(), JobQuery{Endpoint: e.ID, Except: except, Limit: 1000, MaxContent: 100})
	f.ok(err)
	return jobs
}

func TestAMessageComesAfterOneFromANodeWhoseClockIsAhead(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		e, ahead := f.addOrdered(), timeid.FirstAt(time.Now().Add(time.Minute))
		f.ok(f.db.Write(t.Context(), func(tx *database.Tx) error {
			newest, err := newestWaiting(tx, e.ID)
			if err != nil {
				return err
			}
			*newest = ahead // gives the message the id that such a node would
			return f.publish(tx, &Publication{To: "acme", Message: outbound.Message{Content: outbound.Content{Payload: []byte("ahead ")}}})
		}))
		f.publishMany("a", 3)
		var got string
		for _, job := range f.inOrder(e) {
			got += string(job.Content.Payload)
		}
		if got != "ahead 012" {
			t.Errorf("the order is %s", got)
		}
	})
}

func TestNothingPassesADeliveryThatIsBusyOrWaitsForItsRetry(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		e := f.addOrdered()
		f.publishMany("a", 3)
		jobs := f.inOrder(e)
		if passed := f.inOrder(e, jobs[0].Message); len(jobs) != 3 || len(passed) != 0 {
			t.Fatalf("%d jobs, of which %d pass the first", len(jobs), len(passed))
		}
		f.record(f.outcome(e, jobs[0], 500, time.Hour))
		passed, next, err := f.OrderedJobs(t.Context(), JobQuery{Endpoint: e.ID, Limit: 10})
		if f.ok(err); len(passed) != 0 || next.Sub(f.db.Now()) < 50*time.Minute {
			t.Fatalf("%d pass the first, and the next read is in %s", len(passed), next.Sub(f.db.Now()))
		}

		f.ok(f.Skip(t.Context(), e, jobs[0].Message))
		f.is(f.Skip(t.Context(), e, jobs[0].Message), ErrNotWaiting)
		f.is(f.Skip(t.Context(), e, 1), ErrNotFound)
		if rest := f.inOrder(e); len(rest) != 2 || rest[0].Message != jobs[1].Message {
			t.Errorf("after the skip: %+v", rest)
		}
	})
}

func TestAMessageThatIsHeldWhileAnotherNodeEnablesItsEndpointIsSent(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		if !f.db.Shared() {
			return // one writer makes the two take turns
		}
		e, otherNode := f.addOrdered(), New(f.open(), f)
		f.ok(otherNode.db.UseKeys(t.Context(), nil))
		setDisabled := func(reason outbound.DisabledReason) error {
			_, err := otherNode.UpdateEndpoint(t.Context(), e.ID, func(e *outbound.Endpoint) error { e.Disabled = reason; return nil })
			return err
		}
		f.ok(setDisabled(outbound.DisabledManual))
		f.ok(f.db.Write(t.Context(), func(tx *database.Tx) error {
			return cmp.Or(f.publish(tx, &Publication{To: "acme"}), setDisabled(outbound.Enabled))
		}))
		// No poll finds a held delivery, so the dispatcher reads only if it is told to.
		if !slices.Contains(f.woken, e.ID) {
			t.Fatal("the dispatcher was not told")
		}
		if f.inOrder(e); len(f.inOrder(e)) != 1 {
			t.Error("the first read did not release it")
		}
	})
}

func TestAMessageThatIsErasedDuringItsAttemptWaitsForNoRetry(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		e := f.addOrdered()
		f.publishMany("a", 2)
		first := f.inOrder(e)[0]
		f.ok(f.DeletePayload(t.Context(), f.app, first.Message))
		failed := f.outcome(e, first, 500, time.Hour)
		failed.Result.Response = nil
		f.record(failed)
		if jobs := f.inOrder(e); len(jobs) != 2 || jobs[0].Size != Deleted || failed.After.Due.After(f.db.Now()) {
			t.Errorf("%d jobs are due, and the erased one is in %s", len(jobs), failed.After.Due.Sub(f.db.Now()))
		}
	})
}
