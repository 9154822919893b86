package store

import (
	"cmp"
	"context"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

// An Arrival is a verified webhook for the queue.
type Arrival struct {
	inbound.Webhook
	// To are the destinations of its webhook_queue that want it.
	To []inbound.ID
	// RetainedBy is a destination of the same webhook_queue. Its retention applies to the webhook, and replays tell by
	// it which queue took the webhook.
	RetainedBy inbound.ID
}

// Enqueue stores a webhook with its receipt and its deliveries, and returns once
// they are durable. Under a claim, the same commit completes the id, and the
// errors of dedupe.Claim.CommitWith apply. Without one, the receipt lasts for at least life.
func (s *Store) Enqueue(ctx context.Context, a *Arrival, claim *dedupe.Claim, life time.Duration) error {
	ctx = database.WithSize(ctx, len(a.Body))
	record := func(tx *database.Tx, c dedupe.Completion) error { return s.enqueue(tx, a, c) }
	if claim != nil {
		return claim.CommitWith(ctx, s.db, s, record)
	}
	return s.db.WriteNew(ctx, func(tx *database.Tx) error { return record(tx, dedupe.Completion{Expires: s.db.Now().Add(life)}) })
}

func (s *Store) enqueue(tx *database.Tx, a *Arrival, c dedupe.Completion) error {
	if err := tx.Admit(len(a.Head) + len(a.Body)); err != nil {
		return err
	}
	now := time.UnixMilli(s.now())
	a.ID, a.Outcome = timeid.New(), inbound.Queued
	e := &Entry{Completion: c, RetainedBy: a.RetainedBy}
	if len(a.To) == 0 {
		a.Outcome, e.Settled = inbound.Unmatched, now
	}
	e.Receipt = a.Receipt
	if err := cmp.Or(s.Insert(tx, e), s.InsertRequest(tx, a.ID, &a.Request)); err != nil {
		return err
	}
	for _, destination := range a.To {
		d := inbound.Delivery{Receipt: a.ID, Destination: destination, State: inbound.Pending, Due: now}
		InsertDelivery(tx, d)
		tx.AfterCommit(func() { s.watcher.Queued(Job{d, len(a.Body), &a.Webhook}) })
	}
	return nil
}

var insertRequests = database.BulkInsert("requests", "receipt, remote_addr text, client_ip text, head bytea, body bytea", "")

// InsertRequest stores the request of a receipt.
func (s *Store) InsertRequest(tx *database.Tx, receipt inbound.ID, r *inbound.Request) (err error) {
	sealed := *r
	if sealed.Head, err = s.db.Seal(r.Head); err == nil {
		InsertSealedRequest(tx, receipt, sealed)
	}
	return err
}

// InsertSealedRequest is InsertRequest for a request whose Head is sealed already.
func InsertSealedRequest(tx *database.Tx, receipt inbound.ID, r inbound.Request) {
	if r.Body == nil {
		r.Body = []byte{} // or it would be NULL
	}
	insertRequests.Add(tx, int64(receipt), r.RemoteAddr, r.ClientIP, r.Head, r.Body)
}
