package store

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// An Outcome is an attempt that has ended, to be recorded.
type Outcome struct {
	outbound.Step
	Attempt outbound.ID
	// Endpoint is as it stood when the attempt began.
	Endpoint *outbound.Endpoint
	// Owner had the endpoint's lease, in a cluster. If it has lost that by the
	// time the outcome is recorded, the outcome says nothing of the endpoint's health.
	Owner outbound.ID

	// After is the delivery as Record left it, unless it was Removed.
	After   outbound.Delivery
	Removed bool

	abandoned bool // by this attempt
}

// Record stores outcomes, in the order given, with all that follows from them:
// the next attempts, the endpoints' health, and the events that it returns.
// With notify set, those are published in the same transaction.
func (s *Store) Record(ctx context.Context, outcomes []*Outcome, policy outbound.HealthPolicy, notify bool) (events []outbound.Event, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		health, err := s.loadHealth(tx, outcomes)
		if err != nil {
			return err
		}
		if err := s.advance(tx, outcomes); err != nil {
			return err
		}
		erased, err := s.erasedMeanwhile(tx, outcomes)
		if err != nil {
			return err
		}
		var raised []raisedEvent
		for _, o := range outcomes {
			if o.Removed {
				continue
			}
			isErased := slices.Contains(erased, o.Sent.Message)
			if isErased {
				// It is read again, as a later outcome may have changed it.
				d, err := s.lockDelivery(tx, o.Sent.Message, o.Sent.Endpoint)
				if err != nil {
					return err
				}
				o.After = s.endWait(tx, d)
			}
			if tx.HasRoomForHistory(len(o.Result.Response)) {
				insertAttempt(tx, o, isErased)
			}
			countAttempt(tx, o)
			raised = health.apply(raised, o, policy)
		}
		if err := s.saveHealth(tx, health); err != nil {
			return err
		}
		events, err = s.raise(tx, raised, notify)
		return err
	})
	return events, err
}

// advance stores each delivery's state after its attempt. Most rows are unchanged since the attempt began,
// so it tries a compare-and-swap first, and reads only the rows that this misses.
func (s *Store) advance(tx *database.Tx, outcomes []*Outcome) error {
	now := s.now()
	settle := func(o *Outcome, was outbound.Delivery) {
		o.After, o.Removed = o.Apply(was), false
		o.abandoned = o.After.State == outbound.Abandoned && was.State != outbound.Abandoned
	}
	var changedMeanwhile []*Outcome
	for _, o := range outcomes {
		settle(o, o.Sent)
		swapDelivery(tx, o.Sent, o.After, now, func() { changedMeanwhile = append(changedMeanwhile, o) })
	}
	if err := tx.Flush(); err != nil {
		return err
	}
	for _, o := range changedMeanwhile {
		d, err := s.lockDelivery(tx, o.Sent.Message, o.Sent.Endpoint)
		switch {
		case errors.Is(err, ErrNotFound):
			o.Removed = true
		case err != nil:
			return err
		default:
			settle(o, d)
			if o.After != d {
				updateDelivery(tx, d, o.After, now)
			}
		}
	}
	return nil
}

// If the answer to a commit is lost, the same outcome comes again: hence ON CONFLICT.
var insertAttempts = database.BulkInsert("attempts",
	"message, endpoint, id, failed boolean, manual boolean, status, cause text, duration, url text, response bytea, location text", "ON CONFLICT DO NOTHING")

func insertAttempt(tx *database.Tx, o *Outcome, erased bool) {
	var response, location any
	if len(o.Result.Response) > 0 && (!erased || o.Result.Status == 0) {
		response = o.Result.Response
	}
	if !erased {
		location = database.NullIfEmpty(o.Result.Location)
	}
	insertAttempts.Add(tx, int64(o.Sent.Message), int64(o.Sent.Endpoint), int64(o.Attempt), !o.Result.Succeeded(), o.Sent.Manual(),
		int64(o.Result.Status), string(o.Result.Cause), o.Result.Duration.Milliseconds(), o.Endpoint.URL, response, location)
}

// A raisedEvent is an event whose application and endpoint fields are yet to be filled in, by raise.
type raisedEvent struct {
	outbound.Event
	endpoint *outbound.Endpoint
}

func (s *Store) raise(tx *database.Tx, raised []raisedEvent, notify bool) (events []outbound.Event, err error) {
	for _, r := range raised {
		event, app := r.Event, outbound.ApplicationIDs.Format(r.endpoint.Application)
		owner, _, err := s.recipient(tx, app)
		if errors.Is(err, ErrNotFound) || r.endpoint.Kind == outbound.Notify {
			continue
		} else if err != nil {
			return nil, err
		}
		event.Timestamp = wallNow()
		event.Data.AppID, event.Data.AppUID = app, owner.uid
		event.Data.EndpointID, event.Data.EndpointUID = outbound.EndpointIDs.Format(r.endpoint.ID), r.endpoint.UID
		events = append(events, event)
		if notify {
			if err := s.Notify(tx, string(event.Type), event); err != nil {
				return nil, err
			}
		}
	}
	return events, nil
}

// Notify publishes an operational event to the notify URL, as JSON.
func (s *Store) Notify(tx *database.Tx, eventType string, event any) (err error) {
	p := &Publication{To: outbound.NotifyApplication, Message: outbound.Message{EventType: eventType}, internal: true}
	if p.Message.Payload, err = json.Marshal(event); err != nil {
		return err
	}
	if !tx.HasRoomForHistory(len(p.Message.Payload)) {
		return nil
	}
	return s.publish(tx, p)
}
