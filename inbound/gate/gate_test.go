package gate

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/delivery"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
	"github.com/caddywebhooks/caddy-webhooks/inbound/sources"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/inbound/widepath"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

func TestMain(m *testing.M) { os.Exit(testrig.Main(m)) }

// A site is a Gate for /hook with a real store, and plain net/http for its Host.
type site struct {
	Gate
	t      *testing.T
	stores Stores
	events chan inbound.Event
}

func (s *site) Enter(context.Context) (Stores, func(), error) { return s.stores, func() {}, nil }
func (*site) Origin(r *http.Request) Origin                   { return Origin{URL: r.URL, ClientIP: "192.0.2.1"} }
func (*site) Verified(*http.Request, *inbound.Receipt)        {}
func (*site) Unhandled(*http.Request) bool                    { return false }
func (*site) LoopedBack(*http.Request, string) bool           { return false }
func (*site) Failure(err error) (int, error)                  { return 0, err }
func (*site) Exit() context.Context                           { return context.Background() }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eachSite(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, open dbtest.Opener) {
		db, s := open(), &site{t: t, events: make(chan inbound.Event, 100)}
		must(t, db.UseKeys(t.Context(), nil))
		q, err := queue.New(db, queue.Host{Log: zap.NewNop(), Exiting: func() bool { return false }, Attempted: func(*inbound.Destination, *store.Outcome) {},
			Raise: func(e inbound.Event) { s.events <- e }, Notify: func(*database.Tx, inbound.Event) error { return nil }})
		must(t, err)
		defer q.Close()
		s.stores = Stores{IDs: dedupe.Open(db, q.Store(), zap.NewNop()), Queue: q}
		defer s.stores.IDs.Close()
		path, err := widepath.Parse("/hook")
		must(t, err)
		v, err := verifier.New(verifier.Config{Keys: []verifier.Key{{Kind: verifier.Secret, Text: testrig.Secret}}})
		must(t, err)
		s.Gate = Gate{Source: "shop", Path: path, Verifier: v, MaxBody: 1 << 20, Window: time.Hour, Host: s, Stats: sources.Open(t.Name(), "standard"), Log: zap.NewNop()}
		defer s.Stats.Close()
		test(t, s)
	})
}

// post sends a signed webhook of a type, and wants a status.
func (s *site) post(secret, id, eventType string, next Handler, want int) {
	s.t.Helper()
	body := `{"data":{"type":"inner"},"type":"` + eventType + `"}`
	r, w := httptest.NewRequest(http.MethodPost, "/hook?a=b", strings.NewReader(body)), httptest.NewRecorder()
	for pair := range slices.Chunk(testrig.Signed(secret, id, time.Now(), body), 2) {
		r.Header.Set(pair[0], pair[1])
	}
	r.Header.Set("User-Agent", "a sender")
	if must(s.t, s.Serve(w, r, next)); w.Code != want {
		s.t.Fatalf("%s got %d, want %d: %s", id, w.Code, want, w.Body)
	}
}

func answering(status int) Handler {
	return func(w http.ResponseWriter, _ *http.Request) error {
		w.WriteHeader(status)
		return nil
	}
}

// awaitReceipts waits for the receipts, oldest first, each with the states of its deliveries.
func (s *site) awaitReceipts(want ...string) {
	s.t.Helper()
	var got []string
	defer func() { s.t.Logf("the receipts: %q", got) }()
	testrig.Eventually(s.t, fmt.Sprintf("the receipts %q", want), func() bool {
		list, err := s.stores.Queue.Store().Receipts(s.t.Context(), store.Filter{Source: "shop"}, paging.Page{Limit: 50, Order: paging.Ascending})
		must(s.t, err)
		got = nil
		for _, r := range list.Items {
			words := []string{r.WebhookID, r.EventType, r.Path, r.Outcome.String(), strconv.Itoa(r.Status)}
			for _, d := range r.Deliveries {
				words = append(words, d.State.String())
			}
			got = append(got, strings.Join(words, " "))
		}
		return slices.Equal(got, want)
	})
}

func TestEachVerifiedRequestLeavesOneReceiptAndARefusedOneNone(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		s.post(testrig.OtherSecret, "forged", "a", nil, http.StatusUnauthorized)
		s.post(testrig.Secret, "1", "order.paid", answering(http.StatusInternalServerError), http.StatusInternalServerError)
		s.post(testrig.Secret, "1", "order.paid", answering(http.StatusNoContent), http.StatusNoContent)
		s.post(testrig.Secret, "1", "order.paid", nil, http.StatusOK)
		s.post(testrig.Secret, "2", "not a type", func(http.ResponseWriter, *http.Request) error { return nil }, http.StatusInternalServerError)
		s.Window = 0
		s.post(testrig.Secret, "1", "../up", answering(http.StatusOK), http.StatusOK)
		s.awaitReceipts("1 order.paid /hook failed 500", "1 order.paid /hook delivered 204", "1 order.paid /hook duplicate 200",
			"2  /hook failed 500", "1  /hook delivered 200")

		if stats, _ := sources.Find(t.Name()); len(stats.Refusals) != 1 || stats.Refusals[0].UserAgent != "a sender" || stats.Refusals[0].ClientIP != "192.0.2.1" {
			t.Errorf("the refusals are %+v", stats.Refusals)
		}
	})
}

func route(name string, handler Handler, eventTypes ...string) queue.Route {
	settings := inbound.Settings{EventTypes: eventTypes, Timeout: testrig.Patience, Schedule: delivery.Schedule{time.Millisecond}, Concurrency: 4}
	return queue.Route{Declaration: inbound.Declaration{Source: "shop", Name: name, Settings: settings},
		Handler: func(w http.ResponseWriter, r *http.Request, _ *inbound.Webhook) error { return handler(w, r) }}
}

func (s *site) run(routes ...queue.Route) Handler {
	c := &queue.Config{Routes: routes, Alerts: true, StuckAfter: 100 * time.Millisecond}
	must(s.t, s.stores.Queue.Run(s.t.Context(), c))
	return Block{Config: c}.Enqueue
}

func (s *site) awaitEvent(kind inbound.EventType, destination string) {
	s.t.Helper()
	select {
	case e := <-s.events:
		if e.Type != kind || e.Data.Destination != destination {
			s.t.Fatalf("got %+v, want %s of %s", e, kind, destination)
		}
	case <-time.After(testrig.Patience):
		s.t.Fatalf("no %s", kind)
	}
}

func TestAQueuedWebhookGoesToEachDestinationThatWantsIt(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		givesUp := route("broken", answering(http.StatusInternalServerError), "order.paid")
		givesUp.GiveUpAfter = 10 * time.Millisecond
		enqueue := s.run(route("orders", answering(http.StatusOK), "order.*"), givesUp)
		s.post(testrig.Secret, "1", "order.paid", enqueue, http.StatusAccepted)
		s.post(testrig.Secret, "1", "order.paid", enqueue, http.StatusOK)
		s.post(testrig.Secret, "2", "order.sent", enqueue, http.StatusAccepted)
		s.post(testrig.Secret, "3", "user.new", enqueue, http.StatusAccepted)
		s.awaitReceipts("1 order.paid /hook queued 202 delivered abandoned", "1 order.paid /hook duplicate 200",
			"2 order.sent /hook queued 202 delivered", "3 user.new /hook unmatched 202")
	})
}

func TestABacklogIsStuckThenHeldAndIsSentWhenItsNameReturns(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		silent := func(http.ResponseWriter, *http.Request) error { return nil }
		s.post(testrig.Secret, "1", "a", s.run(route("app", silent)), http.StatusAccepted)
		s.awaitEvent(inbound.DestinationStuck, "app")
		s.run(route("another", answering(http.StatusOK)))
		s.awaitEvent(inbound.DestinationHeld, "app")
		s.awaitReceipts("1 a /hook queued 202 pending")
		s.run(route("app", answering(http.StatusOK)))
		s.awaitReceipts("1 a /hook queued 202 delivered")
		for e := range s.events {
			if e.Type == inbound.DestinationRecovered {
				return
			}
		}
	})
}

func TestAnAttemptEndsAtItsTimeoutWhateverTheHandlerDoes(t *testing.T) {
	eachSite(t, func(t *testing.T, s *site) {
		var tries atomic.Int32
		deaf := route("app", func(w http.ResponseWriter, r *http.Request) error {
			switch tries.Add(1) {
			case 1:
				<-t.Context().Done()
			case 2:
				panic(http.ErrAbortHandler)
			}
			return answering(http.StatusOK)(w, r)
		})
		deaf.Timeout = time.Second
		s.post(testrig.Secret, "1", "a", s.run(deaf), http.StatusAccepted)
		if s.awaitReceipts("1 a /hook queued 202 delivered"); tries.Load() != 3 {
			t.Errorf("%d attempts, want 3", tries.Load())
		}
	})
}
