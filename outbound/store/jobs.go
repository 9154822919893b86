package store

import (
	"context"
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/delivery"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// A Job is a delivery whose next attempt is due.
type Job struct {
	outbound.Delivery
	// Size is the payload's length, or Deleted.
	Size int
	// Content is nil if it has to be read with Store.Content.
	Content *outbound.Content
}

// Deleted is the Size of a payload that is gone.
const Deleted = delivery.Erased

// A JobQuery asks for an endpoint's most overdue deliveries.
type JobQuery struct {
	Endpoint outbound.ID
	Except   []outbound.ID // messages
	Limit    int
	// MaxContent is the largest payload, in bytes, that is read together with its job.
	MaxContent int
}

// Jobs returns due deliveries, and when the next after them is due: the zero
// time if there is none.
func (s *Store) Jobs(ctx context.Context, q JobQuery) (jobs []Job, next time.Time, err error) {
	return s.dueJobs(ctx, q, `true`)
}

// dueJobs is Jobs among the deliveries that meet a condition.
func (s *Store) dueJobs(ctx context.Context, q JobQuery, among string) (jobs []Job, next time.Time, err error) {
	now := s.now()
	jobs, err = s.readJobs(ctx, q, among+` AND d.wake <= ? AND NOT `+s.db.In("d.message")+` ORDER BY d.wake, d.message`,
		now, database.List(s.db, q.Except))
	if err != nil || len(jobs) == q.Limit {
		return jobs, time.UnixMilli(now), err
	}
	err = s.db.Read(ctx).Query(`SELECT wake FROM deliveries WHERE endpoint = ? AND `+among+` AND wake > ? ORDER BY wake LIMIT 1`, func(r database.Row) error {
		wake, err := database.Column[int64](r)
		next = time.UnixMilli(wake)
		return err
	}, q.Endpoint, now)
	return jobs, next, err
}

// readJobs returns an endpoint's first deliveries by a condition that ends in its ORDER BY.
func (s *Store) readJobs(ctx context.Context, q JobQuery, condition string, args ...any) ([]Job, error) {
	return database.All(s.db.Read(ctx), func(r database.Row) (job Job, err error) {
		var c outbound.Content
		if job.Delivery, err = scanDelivery(r, &job.Size, &c.ContentType, &c.Trace, &c.Payload); err != nil {
			return job, err
		}
		if job.Size != Deleted && job.Size <= q.MaxContent {
			job.Content = &c
		}
		return job, err
	}, `SELECT `+deliveryColumns+`, coalesce(length(m.payload), -1), coalesce(m.content_type, ''), coalesce(m.trace, ''),
			CASE WHEN length(m.payload) <= ? THEN m.payload END
		FROM deliveries d LEFT JOIN messages m ON m.id = d.message
		WHERE d.endpoint = ? AND `+condition+` LIMIT ?`, slices.Concat([]any{q.MaxContent, q.Endpoint}, args, []any{q.Limit})...)
}

// Content returns what a message's attempts send, or ErrNotFound if it is gone.
func (s *Store) Content(ctx context.Context, message outbound.ID) (*outbound.Content, error) {
	var c outbound.Content
	err := s.db.Read(ctx).Get(`SELECT coalesce(content_type, ''), coalesce(trace, ''), payload FROM messages WHERE id = ? AND payload IS NOT NULL`, message).
		Scan(&c.ContentType, &c.Trace, &c.Payload)
	if err != nil {
		return nil, err
	}
	return &c, nil
}

// Backlogs returns the endpoints that need the dispatcher before a time. It
// steps through an index from one endpoint to the next, so its cost does not
// grow with the deliveries.
func (s *Store) Backlogs(ctx context.Context, before time.Time) ([]delivery.Waiting, error) {
	return database.All(s.db.Read(ctx), func(r database.Row) (b delivery.Waiting, err error) {
		var next int64
		err = r.Scan(&b.Group, &b.Target, &next, &b.Failures)
		b.Next = time.UnixMilli(next)
		return b, err
	}, `WITH RECURSIVE waiting (endpoint) AS (
			SELECT CAST(0 AS BIGINT)
			UNION ALL
			SELECT (SELECT endpoint FROM deliveries WHERE wake IS NOT NULL AND endpoint > w.endpoint ORDER BY endpoint, wake LIMIT 1)
			FROM waiting w WHERE w.endpoint IS NOT NULL
		), backlogs AS MATERIALIZED (
			SELECT coalesce(e.application, 0) AS application, w.endpoint, CASE WHEN e.disabled = ''
				THEN (SELECT wake FROM deliveries WHERE endpoint = w.endpoint AND wake IS NOT NULL ORDER BY wake LIMIT 1)
				ELSE 1 END AS next
			FROM waiting w LEFT JOIN endpoints e ON e.id = w.endpoint WHERE w.endpoint > 0 AND coalesce(e.kind, '') <> '`+string(outbound.FormerQueue)+`'
		)
		SELECT application, b.endpoint, next, coalesce(o.failures, 0)
		FROM backlogs b LEFT JOIN outages o ON o.endpoint = b.endpoint WHERE next < ?`, before.UnixMilli())
}
