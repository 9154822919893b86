package store

import (
	"bytes"
	"sync"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

func TestErasingAPayloadErasesTheResponsesToIt(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		e := f.addEndpoint()
		f.publishMany("a", 2)
		erased := f.due(e)[0]
		f.answer(e, 500, time.Hour, time.Hour, time.Hour)
		f.record(f.outcome(e, erased, 0, time.Hour, time.Hour, time.Hour))
		inFlight := f.outcome(e, erased, 200)

		if f.ok(f.DeletePayload(t.Context(), f.app+1, erased.Message)); f.rows(`attempts WHERE response IS NULL`) != 0 {
			t.Error("another application erased responses")
		}
		f.ok(f.DeletePayload(t.Context(), f.app, erased.Message))
		f.record(inFlight)
		if f.rows(`attempts WHERE message = ? AND status <> 0 AND response IS NULL`, erased.Message) != 2 {
			t.Error("the earlier attempt and the one in flight should both be stored, without their responses")
		}
		if f.rows(`attempts WHERE response IS NOT NULL`) != 2 {
			t.Error("the other message's response, and our own explanation of a failure, should be kept")
		}
	})
}

func TestAnEraseWaitsForAResponseThatAnotherNodeIsRecording(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dbtest.Postgres(t, testrig.PostgresURL(t)))
	e, other := f.addEndpoint(), New(f.open(), f)
	message := f.publishMany("a", 1)
	outcome := f.outcome(e, f.due(e)[0], 200)

	var erasing sync.WaitGroup
	f.ok(f.db.Write(t.Context(), func(tx *database.Tx) error {
		if _, err := f.Record(tx.Context(), []*Outcome{outcome}, outbound.HealthPolicy{DisableAfter: time.Hour}, false); err != nil {
			return err
		}
		ended := make(chan struct{})
		erasing.Go(func() {
			defer close(ended)
			if err := other.DeletePayload(t.Context(), f.app, message); err != nil {
				t.Error(err)
			}
		})
		for blocked := 0; blocked == 0; {
			select {
			case <-ended:
				return nil
			default:
			}
			if err := tx.Get(`SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))`).Scan(&blocked); err != nil {
				return err
			}
		}
		return nil
	}))
	if erasing.Wait(); f.rows(`attempts WHERE response IS NULL`) != 1 {
		t.Error("the response outlived the erase")
	}
}

func TestLargeMessagesAreRemovedAFewAtATime(t *testing.T) {
	const each = 6
	eachStore(t, func(t *testing.T, f *fixture) {
		e, payload := f.addEndpoint("routed"), bytes.Repeat([]byte("x"), database.BatchBytes/2)
		publish := func(eventType string) {
			for range each {
				_, err := f.Publish(t.Context(), &Publication{To: "acme",
					Message: outbound.Message{EventType: eventType, Content: outbound.Content{Payload: payload}}})
				f.ok(err)
			}
		}
		removeAll := func(what string, step func() (more bool)) {
			for left, more := each, true; left > 0; {
				if !more {
					t.Fatalf("%s paused with %d messages left", what, left)
				}
				more = step()
				before := left
				if left = f.rows(`messages`); before-left > 2 {
					t.Fatalf("%s removed %d messages in one transaction", what, before-left)
				}
			}
		}
		retention := func() bool {
			dbtest.Exec(t, f.db, `UPDATE deliveries SET settled = 1`)
			dbtest.Exec(t, f.db, `UPDATE messages SET unrouted = 1 WHERE unrouted > 1`)
			wait, err := f.RemoveOld(t.Context())
			f.ok(err)
			return wait == 0
		}

		publish("routed")
		f.answer(e, 200)
		removeAll("retention", retention)
		publish("unrouted")
		removeAll("retention of unrouted messages", retention)
		publish("routed")
		f.ok(f.DeleteApplication(t.Context(), f.app))
		removeAll("the purge", func() bool {
			found, err := f.RunTask(t.Context())
			f.ok(err)
			return found
		})
	})
}
