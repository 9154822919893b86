package store

import (
	"context"
	"errors"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

// CountsKept is how far back the hourly counts of receipts go.
const CountsKept = 8 * 24 * time.Hour

var (
	// receiptCounts has a total for each inbound.Outcome, in their order.
	receiptCounts = database.NewCounter("receipt_counts", []string{"source", "hour"}, "delivered", "duplicate", "failed", "queued", "unmatched")
	queueCounts   = database.NewCounter("queue_counts", []string{"destination"}, "pending", "abandoned")
)

func sourceHash(source string) int64 { return dedupe.KeyOf(source, "").IDHash() }

func hourOf(t time.Time) int64 { return t.Unix() / 3600 }

func countReceipt(tx *database.Tx, r *inbound.Receipt, n int64) {
	tx.Add(receiptCounts, sourceHash(r.Source), hourOf(r.ID.Time()), int(r.Outcome), n)
}

func countDelivery(tx *database.Tx, d inbound.Delivery, n int64) {
	if d.State.Unsent() {
		tx.Add(queueCounts, int64(d.Destination), 0, int(d.State-inbound.Pending), n)
	}
}

// Counts has a number of receipts for each inbound.Outcome.
type Counts [inbound.Unmatched + 1]int64

// Accepted counts the new webhooks that were answered 2xx.
func (c Counts) Accepted() int64 {
	return c[inbound.Delivered] + c[inbound.Queued] + c[inbound.Unmatched]
}

// An Hour is a source's receipts in one hour.
type Hour struct {
	Start time.Time
	Counts
}

// Total returns the sum of some hours.
func Total(hours []Hour) (total Counts) {
	for _, h := range hours {
		for outcome, n := range h.Counts {
			total[outcome] += n
		}
	}
	return total
}

// Activity returns a source's last n hours, oldest first. The last is the one that has begun.
func (s *Store) Activity(ctx context.Context, source string, n int) ([]Hour, error) {
	first, hours := hourOf(time.Now())-int64(n)+1, make([]Hour, n)
	for i := range hours {
		hours[i].Start = time.Unix((first+int64(i))*3600, 0).UTC()
	}
	return hours, s.db.Read(ctx).Query(`SELECT hour, delivered, duplicate, failed, queued, unmatched FROM receipt_counts
		WHERE source = ? AND hour >= ? AND hour < ?`, func(r database.Row) error {
		var hour int64
		var c Counts
		if err := r.Scan(&hour, &c[0], &c[1], &c[2], &c[3], &c[4]); err != nil {
			return err
		}
		for outcome, count := range c {
			hours[hour-first].Counts[outcome] += count
		}
		return nil
	}, sourceHash(source), first, first+int64(n))
}

// LastAccepted returns when a source's newest receipt that was neither a duplicate
// nor a failure was recorded, or the zero time.
func (s *Store) LastAccepted(ctx context.Context, source string) (last time.Time, err error) {
	for _, outcome := range []inbound.Outcome{inbound.Delivered, inbound.Queued, inbound.Unmatched} {
		ids, err := s.idsWithOutcome(s.db.Read(ctx), source, outcome, paging.Span{Cursor: paging.Cursor{Descending: true}, Until: timeid.Max}, 1)
		if err != nil {
			return last, err
		}
		if len(ids) > 0 && ids[0].Time().After(last) {
			last = ids[0].Time()
		}
	}
	return last, nil
}

// Sources returns the sources that have receipts or unsent deliveries, sorted. It
// steps through an index from one to the next, so its cost does not grow with the receipts.
func (s *Store) Sources(ctx context.Context) (names []string, err error) {
	for name := ""; ; names = append(names, name) {
		switch err := s.db.Read(ctx).Get(`SELECT source FROM receipts WHERE source > ? ORDER BY source LIMIT 1`, name).Scan(&name); {
		case errors.Is(err, ErrNotFound):
			return names, nil
		case err != nil:
			return nil, err
		}
	}
}
