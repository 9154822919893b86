package store

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

func TestMain(m *testing.M) { os.Exit(testrig.Main(m)) }

// A fixture is a store with the application "acme". It is the store's Watcher too.
type fixture struct {
	*Store
	t    *testing.T
	open dbtest.Opener
	app  outbound.ID

	mu      sync.Mutex
	offered []Job
	// woken has the endpoints that were said to have work.
	woken []outbound.ID
}

func (f *fixture) Published(_ *outbound.Endpoint, _ time.Time, job Job) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.offered = append(f.offered, job)
}

func (f *fixture) Due(_, endpoint outbound.ID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.woken = append(f.woken, endpoint)
}
func (*fixture) Changed(_, _ outbound.ID)           {}
func (*fixture) DeliveriesChanged(_, _ outbound.ID) {}
func (*fixture) TaskAdded()                         {}

// eachStore runs a test of the suite on every database.
func eachStore(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, open dbtest.Opener) {
		f := newFixture(t, open)
		test(t, f)
		f.checkConsistent()
	})
}

func newFixture(t *testing.T, open dbtest.Opener) *fixture {
	f := &fixture{t: t, open: open}
	f.Store = New(open(), f)
	app := &outbound.Application{UID: "acme"}
	f.ok(f.db.UseKeys(t.Context(), nil))
	f.ok(f.CreateApplication(t.Context(), app))
	f.app = app.ID
	return f
}

func (f *fixture) restart(keys ...string) error {
	f.ok(f.db.Close())
	f.Store = New(f.open(), f)
	return f.db.UseKeys(f.t.Context(), keys)
}

func (f *fixture) ok(err error) {
	f.t.Helper()
	f.is(err, nil)
}

func (f *fixture) is(err, want error) {
	f.t.Helper()
	if !errors.Is(err, want) {
		f.t.Fatalf("got error %v, want %v", err, want)
	}
}

func (f *fixture) addEndpoint(eventTypes ...string) *outbound.Endpoint {
	f.t.Helper()
	e := &outbound.Endpoint{Application: f.app, Kind: outbound.Customer, URL: "https://example.com/",
		Options: outbound.Options{EventTypes: eventTypes}, Secrets: outbound.Secrets{Keys: []outbound.Key{{Secret: testrig.Secret}}}}
	f.ok(f.CreateEndpoint(f.t.Context(), e, 100))
	return e
}

func (f *fixture) setDisabled(e *outbound.Endpoint, reason outbound.DisabledReason) *outbound.Endpoint {
	f.t.Helper()
	e, err := f.UpdateEndpoint(f.t.Context(), e.ID, func(e *outbound.Endpoint) error { e.Disabled = reason; return nil })
	f.ok(err)
	return e
}

func (f *fixture) publishMany(eventType string, n int) (last outbound.ID) {
	f.t.Helper()
	f.ok(f.db.Write(f.t.Context(), func(tx *database.Tx) (err error) {
		for i := 0; i < n && err == nil; i++ {
			p := &Publication{To: "acme", Message: outbound.Message{EventType: eventType, Content: outbound.Content{Payload: fmt.Append(nil, i)}}}
			err = f.publish(tx, p)
			last = p.Message.ID
		}
		return err
	}))
	return last
}

func (f *fixture) due(e *outbound.Endpoint) []Job {
	f.t.Helper()
	jobs, _, err := f.Jobs(f.t.Context(), JobQuery{Endpoint: e.ID, Limit: 10000, MaxContent: 100})
	f.ok(err)
	return jobs
}

// outcome is an attempt of a job that ended with a status. Without gaps, a failure abandons it.
func (f *fixture) outcome(e *outbound.Endpoint, job Job, status int, gaps ...time.Duration) *Outcome {
	return &Outcome{Attempt: timeid.New(), Endpoint: e, Step: outbound.Step{
		Sent: job.Delivery, Result: httpresult.Result{Status: status, Response: []byte("\x00\xff")}, Kind: e.Kind, Schedule: gaps, Ended: f.db.Now(), Luck: 0.5}}
}

func (f *fixture) record(outcomes ...*Outcome) (types []outbound.EventType) {
	f.t.Helper()
	events, err := f.Record(f.t.Context(), outcomes, outbound.HealthPolicy{DisableAfter: time.Hour}, false)
	f.ok(err)
	for _, event := range events {
		types = append(types, event.Type)
	}
	return types
}

// answer records an attempt of all that is due.
func (f *fixture) answer(e *outbound.Endpoint, status int, gaps ...time.Duration) []outbound.EventType {
	f.t.Helper()
	var outcomes []*Outcome
	for _, job := range f.due(e) {
		outcomes = append(outcomes, f.outcome(e, job, status, gaps...))
	}
	return f.record(outcomes...)
}

func (f *fixture) wantCounts(e *outbound.Endpoint, want outbound.Counts) {
	f.t.Helper()
	if got, err := f.Counts(f.t.Context(), e.ID); err != nil || got != want {
		f.t.Fatalf("counts %+v (%v), want %+v", got, err, want)
	}
}

func (f *fixture) rows(from string, args ...any) int { return dbtest.Count(f.t, f.db, from, args...) }

func (f *fixture) runTasks() {
	f.t.Helper()
	for found := true; found; {
		var err error
		found, err = f.RunTask(f.t.Context())
		f.ok(err)
	}
}

// checkConsistent holds for every store, whatever was done to it.
func (f *fixture) checkConsistent() {
	f.t.Helper()
	faults := map[string]string{
		"deliveries without a message":         `deliveries WHERE message NOT IN (SELECT id FROM messages)`,
		"messages that nothing will remove":    `messages WHERE unrouted IS NULL AND id NOT IN (SELECT message FROM deliveries)`,
		"expiries without a message":           `payload_expiries WHERE message NOT IN (SELECT id FROM messages)`,
		"attempts without a delivery":          `attempts WHERE (message, endpoint) NOT IN (SELECT message, endpoint FROM deliveries)`,
		"deliveries not just waiting or ended": `deliveries WHERE (wake IS NULL) = (settled IS NULL) OR (wake IS NULL) = (state = 1 OR resends > 0)`,
		"counts that are off": `(SELECT endpoint FROM (SELECT endpoint, delivered a, pending b, abandoned c, held d FROM delivery_counts UNION ALL
			SELECT endpoint, -CAST(state = 0 AS INT), -CAST(state = 1 AS INT), -CAST(state = 2 AS INT), -CAST(state = 4 AS INT) FROM deliveries) x
			GROUP BY endpoint HAVING sum(a) <> 0 OR sum(b) <> 0 OR sum(c) <> 0 OR sum(d) <> 0) y`,
	}
	if !f.db.Shared() {
		faults["indexed messages that are gone"] = `messages_by_application WHERE id NOT IN (SELECT id FROM messages)`
		faults["indexed keys that are gone"] = `messages_by_once_key k WHERE NOT EXISTS (SELECT 1 FROM messages m WHERE m.id = k.id AND once_key = k.value)`
	}
	for what, from := range faults {
		if n := f.rows(from); n != 0 {
			f.t.Errorf("%d %s", n, what)
		}
	}
}
