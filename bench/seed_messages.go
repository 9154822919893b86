package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/delivery"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// newDeliveries is a store.Watcher that collects what has been published, in place of sending it.
type newDeliveries []outbound.Delivery

func (n *newDeliveries) Published(_ *outbound.Endpoint, _ time.Time, job store.Job) {
	*n = append(*n, job.Delivery)
}
func (*newDeliveries) Due(_, _ outbound.ID)               {}
func (*newDeliveries) Changed(_, _ outbound.ID)           {}
func (*newDeliveries) DeliveriesChanged(_, _ outbound.ID) {}
func (*newDeliveries) TaskAdded()                         {}

// endpointOf returns the endpoint of message i. Each batch goes to a hundred endpoints in turn, since
// one that went to thousands would write a page of each index for every message.
func (s *seeded) endpointOf(i int) *outbound.Endpoint {
	return s.endpoints[(i/seedBatch*100+i%100)%len(s.endpoints)]
}

// messageFiller creates a stock's endpoints, and returns the filler of their messages.
func (b *bench) messageFiller(db *database.DB, s *seeded, k stock) filler {
	var published newDeliveries
	messages, payload := store.New(db, &published), []byte(b.payloads()(0))
	b.must(db.Write(context.Background(), func(tx *database.Tx) (err error) {
		s.endpoints, err = createEndpoints(tx.Context(), messages, k)
		return err
	}))
	return filler{k.deliveries, func(from, to int) error {
		published = nil
		var batch []*store.Publication
		for i := from; i < to; i++ {
			key := sha256.Sum256(fmt.Append(nil, i))
			batch = append(batch, &store.Publication{
				To:             outbound.ApplicationIDs.Format(s.endpointOf(i).Application),
				Message:        outbound.Message{EventType: "bench.event", Content: outbound.Content{Payload: payload}},
				IdempotencyKey: store.IdempotencyKey{Hash: key[:16], Window: 24 * time.Hour},
			})
		}
		if err := messages.PublishBatch(context.Background(), batch); err != nil {
			return err
		}
		if from == 0 {
			s.firstMessage = batch[0].Message.ID
		}
		if !k.history && k.dueWithin == 0 {
			return nil
		}
		return attemptAll(messages, s, k, from, published)
	}}
}

func createEndpoints(ctx context.Context, messages *store.Store, k stock) (endpoints []*outbound.Endpoint, err error) {
	for i := range k.endpoints {
		a := &outbound.Application{UID: fmt.Sprint("seeded", i), Name: fmt.Sprint("Customer ", i)}
		if err := messages.CreateApplication(ctx, a); err != nil {
			return nil, err
		}
		e := &outbound.Endpoint{Application: a.ID, UID: "main", Kind: outbound.Customer, URL: fmt.Sprint(k.url, "/", i),
			Secrets: outbound.Secrets{Keys: []outbound.Key{{Secret: testrig.Secret}}}}
		if err := messages.CreateEndpoint(ctx, e, 1); err != nil {
			return nil, err
		}
		endpoints = append(endpoints, e)
	}
	return endpoints, nil
}

// attemptAll records one attempt for each delivery. The first is the stock's delivery number from.
func attemptAll(messages *store.Store, s *seeded, k stock, from int, deliveries []outbound.Delivery) error {
	now, outcomes := messages.DB().Now(), make([]*store.Outcome, len(deliveries))
	for j, d := range deliveries {
		i := from + j
		// With a Luck of 0.5 a gap has no jitter, and without a Schedule a failure is the last.
		step := outbound.Step{Sent: d, Kind: outbound.Customer, Ended: now, Luck: 0.5, Result: httpresult.Result{Status: http.StatusServiceUnavailable}}
		if !k.history {
			step.Schedule = delivery.Schedule{k.dueWithin / time.Duration(k.deliveries) * time.Duration(i*7919%k.deliveries)} // a prime stride
		} else if i%11 != 10 {
			step.Result.Status = http.StatusNoContent
		}
		outcomes[j] = &store.Outcome{Step: step, Attempt: timeid.New(), Endpoint: s.endpointOf(i)}
	}
	_, err := messages.Record(context.Background(), outcomes, outbound.HealthPolicy{DisableAfter: outbound.DefaultSettings().DisableAfter, Watching: now}, false)
	return err
}
