package dispatch

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// These tests run the Dispatcher on a real SQLite file and a fake clock, so a
// Sleep in them takes no time. Only the network is stood in for.

const day = 24 * time.Hour

// What the engine promises: how many attempts an endpoint may have in flight before it has
// earned more, and how long attempts may go on once a stop has begun.
const firstLimit, drainTime = 4, 2 * time.Second

var firstDay = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A reply is how an endpoint answers. It times out if that takes too long.
type reply struct {
	status int
	after  time.Duration
}

var (
	ok    = reply{200, 10 * time.Millisecond}
	fails = reply{500, 10 * time.Millisecond}
	hangs = reply{200, day}
)

type request struct {
	webhookID string
	payload   string // its first 100 bytes
	at        time.Time
}

// A site stands in for the customer's server behind an endpoint. It records its requests,
// and in most, the highest number that were in flight at once.
type site struct {
	id             outbound.ID
	reply          reply
	requests       []request
	inFlight, most int
}

// A node is a Dispatcher with a store that lasts from one run to the next. It is also the
// Dispatcher's client: its Send answers as each site's reply says.
type node struct {
	*Dispatcher
	t        *testing.T
	path     string
	settings outbound.Settings

	mu             sync.Mutex
	sites          map[outbound.ID]*site
	sending        map[string]bool
	inFlight, most int
	events         []outbound.EventType
	// forgotten counts how often an endpoint's own connections and token were dropped.
	forgotten int
}

func newNode(t *testing.T) *node {
	return &node{path: filepath.Join(t.TempDir(), "test.db"), settings: outbound.DefaultSettings(), sites: map[outbound.ID]*site{}, sending: map[string]bool{}}
}

// run starts the node with the wall clock at a date, and stops it after test.
func (n *node) run(t *testing.T, date time.Time, test func()) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(date))
		n.t = t
		var err error
		n.Dispatcher, err = New(dbtest.SQLite(t, n.path)(), Host{Log: zap.NewNop(), Exiting: func() bool { return false }, Attempted: func(*store.Outcome) {},
			Raise: func(e outbound.Event) { n.locked(func() { n.events = append(n.events, e.Type) }) }})
		n.ok(err)
		defer func() {
			n.Stop()
			time.Sleep(time.Minute) // for idle workers to end
		}()
		n.ok(n.db.UseKeys(t.Context(), nil))
		n.configure(&config{Settings: &n.settings, client: n})
		test()
	})
}

func (n *node) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *node) ok(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (*node) CheckURL(text string) (*url.URL, error) { return url.Parse(text) }
func (*node) Close()                                 {}
func (n *node) Forget(outbound.ID)                   { n.locked(func() { n.forgotten++ }) }

func (n *node) Send(ctx context.Context, e *outbound.Endpoint, webhookID string, content *outbound.Content) httpresult.Result {
	var s *site
	var r reply
	began := time.Now()
	n.locked(func() {
		if n.sending[webhookID] {
			n.t.Errorf("%s is in flight twice", webhookID)
		}
		s, n.sending[webhookID] = n.sites[e.ID], true
		r, s.requests = s.reply, append(s.requests, request{webhookID, string(content.Payload[:min(len(content.Payload), 100)]), began})
		s.inFlight++
		n.inFlight++
		s.most, n.most = max(s.most, s.inFlight), max(n.most, n.inFlight)
	})
	defer n.locked(func() {
		delete(n.sending, webhookID)
		s.inFlight--
		n.inFlight--
	})
	ctx, cancel := context.WithTimeout(ctx, n.settings.Timeout)
	defer cancel()
	select {
	case <-time.After(r.after):
		return httpresult.Result{Status: r.status, Duration: r.after}
	case <-ctx.Done():
		return httpresult.Result{Cause: httpresult.CauseTimeout, Duration: time.Since(began)}
	}
}

func (n *node) addSite(app string, r reply, eventTypes ...string) *site {
	a, _, err := n.store.EnsureApplication(n.t.Context(), &outbound.Application{UID: app})
	n.ok(err)
	e := &outbound.Endpoint{Application: a.ID, Kind: outbound.Customer, Options: outbound.Options{EventTypes: eventTypes}}
	n.ok(n.store.CreateEndpoint(n.t.Context(), e, 1000))
	s := &site{id: e.ID, reply: r}
	n.locked(func() { n.sites[e.ID] = s })
	return s
}

func (n *node) publish(app, eventType string, count int) {
	var publishers sync.WaitGroup
	for i := range count {
		publishers.Go(func() {
			p := &store.Publication{To: app, Message: outbound.Message{EventType: eventType, Content: outbound.Content{Payload: fmt.Append(nil, i)}}}
			if _, err := n.store.Publish(n.t.Context(), p); err != nil {
				n.t.Error(err)
			}
		})
	}
	publishers.Wait()
}

func (n *node) update(s *site, change func(*outbound.Endpoint)) {
	_, err := n.store.UpdateEndpoint(n.t.Context(), s.id, func(e *outbound.Endpoint) error { change(e); return nil })
	n.ok(err)
}

func (n *node) answer(s *site, r reply) { n.locked(func() { s.reply = r }) }

// seen waits until nothing more can happen without time passing, and returns a copy of a site.
func (n *node) seen(s *site) (now site) {
	synctest.Wait()
	n.locked(func() { now = *s })
	return now
}

func (n *node) want(s *site, requests int, counts outbound.Counts) {
	n.t.Helper()
	got := len(n.seen(s).requests)
	if stored, err := n.store.Counts(n.t.Context(), s.id); err != nil || got != requests || stored != counts {
		n.t.Fatalf("%d requests and %+v (%v), want %d and %+v", got, stored, err, requests, counts)
	}
}

func (n *node) wantEvents(want ...outbound.EventType) {
	n.t.Helper()
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	if !slices.Equal(n.events, want) {
		n.t.Errorf("events %v, want %v", n.events, want)
	}
}

func (n *node) disabled(s *site) outbound.DisabledReason {
	synctest.Wait()
	e, err := n.store.EndpointByID(n.t.Context(), s.id)
	n.ok(err)
	return e.Disabled
}

// breakRecording makes each write of an attempt fail until mend is called.
func (n *node) breakRecording() (mend func()) {
	dbtest.Exec(n.t, n.db, `CREATE TRIGGER broken BEFORE INSERT ON attempts BEGIN SELECT RAISE(FAIL, 'broken'); END`)
	return func() {
		n.ok(n.db.Write(n.t.Context(), func(tx *database.Tx) error { tx.Exec(`DROP TRIGGER broken`); return nil }))
	}
}
