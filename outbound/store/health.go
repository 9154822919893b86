package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// outageColumns are those of "outages o" that scanOutage reads.
const outageColumns = `o.since, o.failures, o.observed, o.last_failure, o.last_cause, o.warned, o.announced`

// scanOutage reads outageColumns, and then more.
func scanOutage(r database.Row, more ...any) (o outbound.Outage, err error) {
	var since, observed, last int64
	err = r.Scan(append([]any{&since, &o.Failures, &observed, &last, &o.LastCause, &o.Warned, &o.Announced}, more...)...)
	o.Since, o.Observed, o.LastFailure = time.UnixMilli(since).UTC(), time.Duration(observed)*time.Millisecond, time.UnixMilli(last)
	return o, err
}

// Outage returns an endpoint's run of failures. It has no Failures if there is none.
func (s *Store) Outage(ctx context.Context, endpoint outbound.ID) (outbound.Outage, error) {
	o, err := scanOutage(s.db.Read(ctx).Get(`SELECT `+outageColumns+` FROM outages o WHERE endpoint = ?`, endpoint))
	if errors.Is(err, ErrNotFound) {
		return outbound.Outage{}, nil
	}
	return o, err
}

// health has the enabled endpoints whose health a batch of outcomes may change.
type health map[outbound.ID]*endpointHealth

type endpointHealth struct {
	epoch   int64
	owner   outbound.ID // of its lease
	outage  outbound.Outage
	disable outbound.DisabledReason
}

// loadHealth reads and locks the endpoints that have a failure among the outcomes or an outage. If there
// are none, it costs one query.
func (s *Store) loadHealth(tx *database.Tx, outcomes []*Outcome) (health, error) {
	all, failing := map[outbound.ID]bool{}, map[outbound.ID]bool{}
	for _, o := range outcomes {
		all[o.Endpoint.ID] = true
		if !o.Result.Succeeded() {
			failing[o.Endpoint.ID] = true
		}
	}
	outages := map[outbound.ID]outbound.Outage{}
	readOutages := func(ids map[outbound.ID]bool) error {
		clear(outages)
		return tx.Query(`SELECT `+outageColumns+`, endpoint FROM outages o WHERE `+s.db.In("endpoint"), func(r database.Row) error {
			var id outbound.ID
			outage, err := scanOutage(r, &id)
			outages[id], failing[id] = outage, true
			return err
		}, database.List(s.db, slices.Collect(maps.Keys(ids))))
	}
	if err := readOutages(all); err != nil || len(failing) == 0 {
		return nil, err
	}

	h := health{}
	err := tx.Query(`SELECT id, epoch, coalesce((SELECT owner FROM leases WHERE endpoint = endpoints.id), 0)
		FROM endpoints WHERE `+s.db.In("id")+` AND disabled = '' ORDER BY id`+s.db.ForUpdate(),
		func(r database.Row) error {
			var id outbound.ID
			var e endpointHealth
			err := r.Scan(&id, &e.epoch, &e.owner)
			h[id] = &e
			return err
		}, database.List(s.db, slices.Collect(maps.Keys(failing))))
	if err == nil && s.db.Shared() {
		err = readOutages(failing) // as they stand now that no other node can change them
	}
	for id, e := range h {
		e.outage = outages[id]
	}
	return h, err
}

// apply takes in one outcome, and appends the events that it raises.
func (h health) apply(raised []raisedEvent, o *Outcome, policy outbound.HealthPolicy) []raisedEvent {
	if o.abandoned {
		raised = append(raised, raisedEvent{outbound.Event{Type: outbound.DeliveryAbandoned, Data: outbound.EventData{
			LastCause: o.Result.Summary(), MessageID: outbound.MessageIDs.Format(o.Sent.Message), WebhookID: o.Sent.WebhookID(),
		}}, o.Endpoint})
	}
	e := h[o.Endpoint.ID]
	if e == nil || e.owner != o.Owner || e.epoch != o.Endpoint.Epoch || e.disable != outbound.Enabled {
		return raised
	}
	reported := e.outage
	var event outbound.EventType
	e.outage, event, e.disable = policy.Apply(reported, o.Step)
	if e.outage.Failures > reported.Failures {
		if reported.Failures == 0 {
			e.outage.Since = o.Attempt.Time()
		}
		e.outage.LastCause = o.Result.Summary()
		reported = e.outage
	}
	if event == "" {
		return raised
	}
	return append(raised, raisedEvent{outbound.Event{Type: event, Data: outbound.EventData{
		LastCause: reported.LastCause, FailingSince: reported.Since, Failures: reported.Failures, DisabledReason: e.disable,
	}}, o.Endpoint})
}

func (s *Store) saveHealth(tx *database.Tx, h health) error {
	for id, e := range h {
		o := e.outage
		if o.Failures == 0 && !o.Announced {
			tx.Exec(`DELETE FROM outages WHERE endpoint = ?`, id)
			continue
		}
		tx.Exec(`INSERT INTO outages (endpoint, since, failures, observed, last_failure, last_cause, warned, announced)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (endpoint) DO UPDATE SET since = excluded.since, failures = excluded.failures,
				observed = excluded.observed, last_failure = excluded.last_failure, last_cause = excluded.last_cause,
				warned = excluded.warned, announced = excluded.announced`,
			id, o.Since.UnixMilli(), o.Failures, o.Observed.Milliseconds(), o.LastFailure.UnixMilli(), o.LastCause, o.Warned, o.Announced)
		if e.disable == outbound.Enabled {
			continue
		}
		_, err := s.UpdateEndpoint(tx.Context(), id, func(endpoint *outbound.Endpoint) error {
			endpoint.Disabled = e.disable
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
