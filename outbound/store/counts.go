package store

import (
	"context"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// ActivityKept is how far back the hourly counts of attempts go.
const ActivityKept = 8 * 24 * time.Hour

var (
	deliveryCounts = database.NewCounter("delivery_counts", []string{"endpoint"}, "delivered", "pending", "abandoned", "held")
	activity       = database.NewCounter("activity", []string{"hour", "application"}, "succeeded", "failed")
)

func count(tx *database.Tx, endpoint outbound.ID, state outbound.State, n int64) {
	column := [...]int{outbound.Delivered: 0, outbound.Pending: 1, outbound.Abandoned: 2, outbound.Held: 3}[state]
	tx.Add(deliveryCounts, int64(endpoint), 0, column, n)
}

func countAttempt(tx *database.Tx, o *Outcome) {
	column := 1
	if o.Result.Succeeded() {
		column = 0
	}
	hour := hourOf(o.Attempt.Time())
	tx.Add(activity, hour, int64(o.Endpoint.Application), column, 1)
	tx.Add(activity, hour, 0, column, 1)
}

func hourOf(t time.Time) int64 { return t.Unix() / 3600 }

// sumCounts is what to select from delivery_counts for an outbound.Counts.
const sumCounts = `CAST(coalesce(sum(delivered), 0) AS BIGINT), CAST(coalesce(sum(pending), 0) AS BIGINT),
	CAST(coalesce(sum(abandoned), 0) AS BIGINT), CAST(coalesce(sum(held), 0) AS BIGINT)`

// Counts returns how many of an endpoint's stored deliveries are in each state.
func (s *Store) Counts(ctx context.Context, endpoint outbound.ID) (c outbound.Counts, err error) {
	err = s.db.Read(ctx).Get(`SELECT `+sumCounts+` FROM delivery_counts WHERE endpoint = ?`, endpoint).
		Scan(&c.Delivered, &c.Pending, &c.Abandoned, &c.Held)
	return c, err
}
