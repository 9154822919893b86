package main

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/gate"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
	"github.com/caddywebhooks/caddy-webhooks/internal/schema1"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

const (
	// source is the name of the one webhook_verify of each node.
	source = "bench"
	// rareType is the event type of one receipt in seven.
	rareType = "invoice.paid"
	// mixPeriod is how many receipts it takes to have one of each kind.
	mixPeriod = 100
	// mostFindable is about how many receipts the look-ups take in turn.
	mostFindable = 200
)

// noQueue is the store.Watcher of a store from which nothing is delivered.
type noQueue struct{}

func (noQueue) Queued(store.Job)   {}
func (noQueue) Due(inbound.ID)     {}
func (noQueue) Changed(inbound.ID) {}
func (noQueue) TaskAdded()         {}

func webhookID(i int) string { return "evt_" + strconv.Itoa(i) }

// mixedOutcome returns the outcome of receipt i, and what its sender was answered. Of a
// hundred receipts 20 are queued, one is a duplicate, one has failed, and the rest were proxied.
func mixedOutcome(i int) (inbound.Outcome, int) {
	switch {
	case i%5 == 0:
		return inbound.Queued, http.StatusAccepted
	case i%mixPeriod == 1:
		return inbound.Duplicate, http.StatusOK
	case i%mixPeriod == 2:
		return inbound.Failed, http.StatusInternalServerError
	}
	return inbound.Delivered, http.StatusNoContent
}

// receiptFiller returns the filler of a stock's receipts.
func (b *bench) receiptFiller(db *database.DB, s *seeded, k stock) filler {
	receipts := store.New(db, noQueue{}, zap.NewNop())
	b.Cleanup(receipts.Close)
	var destination inbound.ID
	if k.mixed {
		declared := inbound.Declaration{Source: source, Address: b.sink.addr, Settings: inbound.DefaultSettings()}
		bound, err := receipts.Bind(context.Background(), []inbound.Declaration{declared}, true)
		b.must(err)
		destination = bound[0]
	}
	request := inbound.Request{RemoteAddr: "192.0.2.1:443", ClientIP: "192.0.2.1", Head: []byte(schema1.Head("evt_seeded", "192.0.2.1")), Body: []byte(b.payloads()(0))}
	findableEvery := 5 * max(k.receipts/mostFindable/5, 1)

	insert := func(tx *database.Tx, from, to int) (err error) {
		now := db.Now()
		for i := from; i < to && err == nil; i++ {
			e := b.seededEntry(i, k.mixed, now)
			if e.Outcome != inbound.Queued {
				err = receipts.Insert(tx, e)
				continue
			}
			if i%findableEvery == 0 {
				s.findable = append(s.findable, e.Receipt)
			}
			e.RetainedBy = destination
			err = insertQueued(tx, receipts, e, &request, i/5, now)
		}
		return err
	}
	return filler{k.receipts, func(from, to int) error {
		return db.Write(context.Background(), func(tx *database.Tx) error { return insert(tx, from, to) })
	}}
}

func (b *bench) seededEntry(i int, mixed bool, now time.Time) *store.Entry {
	e := &store.Entry{Receipt: inbound.Receipt{ID: timeid.New(), Source: source, WebhookID: webhookID(i), EventType: "bench.event", Path: "/hooks",
		Size: int64(b.size), Outcome: inbound.Delivered, Status: http.StatusNoContent, Duration: 20 * time.Millisecond}}
	if i%7 == 0 {
		e.EventType = rareType
	}
	if mixed {
		e.Outcome, e.Status = mixedOutcome(i)
	}
	if e.Expires = now.Add(gate.DefaultWindow); e.Outcome == inbound.Delivered || e.Outcome == inbound.Queued {
		e.Key, e.Target = dedupe.KeyOf(source, e.WebhookID), 1
	}
	return e
}

// insertQueued stores the nth queued webhook with its request, a delivery and an attempt. One in
// ten is pending and not due for a day, one in twenty is abandoned, and the rest are delivered.
func insertQueued(tx *database.Tx, receipts *store.Store, e *store.Entry, request *inbound.Request, n int, now time.Time) error {
	d := inbound.Delivery{Receipt: e.ID, Destination: e.RetainedBy, Retry: true, Tries: 1, Due: now.Add(24 * time.Hour), LastFailure: now, Revision: 1}
	result := httpresult.Result{Status: http.StatusInternalServerError}
	switch {
	case n%10 == 1:
		d.State = inbound.Pending
	case n%20 == 2:
		d.State = inbound.Abandoned
	default:
		d.State, result.Status, e.Settled = inbound.Made, http.StatusNoContent, now
	}
	store.InsertDelivery(tx, d)
	store.InsertAttempt(tx, e.ID, inbound.Attempt{ID: timeid.New(), Destination: d.Destination, Result: result})
	return cmp.Or(receipts.Insert(tx, e), receipts.InsertRequest(tx, e.ID, request))
}
