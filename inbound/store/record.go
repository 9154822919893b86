package store

import (
	"cmp"
	"slices"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// An Outcome is an attempt that has ended, to be recorded.
type Outcome struct {
	inbound.Step
	Attempt inbound.ID

	// After is the delivery as Record left it, unless it was Moved to another destination.
	After inbound.Delivery
	Moved bool
	// Abandoned is set if this attempt was the delivery's last.
	Abandoned bool
}

// Record stores outcomes with the deliveries' next attempts, in tx.
func (s *Store) Record(tx *database.Tx, outcomes []*Outcome) error {
	ids := make([]inbound.ID, len(outcomes))
	var answered []inbound.ID // the receipts whose attempt has a response to store
	for i, o := range outcomes {
		if ids[i] = o.Sent.Receipt; o.quotesApp() {
			answered = append(answered, ids[i])
		}
	}
	s.lockUnread(tx, ids)
	if err := s.advance(tx, outcomes); err != nil {
		return err
	}
	erased, err := s.erasedAmong(tx, answered)
	if err != nil {
		return err
	}
	for _, o := range outcomes {
		attempt := inbound.Attempt{ID: o.Attempt, Destination: o.Sent.Destination, Manual: o.Sent.Manual, Result: o.Result}
		if o.quotesApp() && slices.Contains(erased, o.Sent.Receipt) {
			attempt.Response, attempt.Location = nil, "" // it may quote what was erased while the attempt was in flight
		}
		if !o.Moved && tx.HasRoomForHistory(len(attempt.Response)) {
			InsertAttempt(tx, o.Sent.Receipt, attempt)
		}
	}
	s.settle(tx, ids...)
	return nil
}

// quotesApp reports whether the attempt's result has text that the app wrote.
func (o *Outcome) quotesApp() bool {
	return o.Result.Status != 0 && len(o.Result.Response)+len(o.Result.Location) > 0
}

// applyTo sets After and Abandoned, given the delivery's present state.
func (o *Outcome) applyTo(was inbound.Delivery) {
	o.After, o.Moved = o.Apply(was), false
	o.Abandoned = o.After.State == inbound.Abandoned && was.State != inbound.Abandoned
}

// advance stores each delivery's next state. Most deliveries are still as they were
// sent, so only those that somebody has changed meanwhile are read.
func (s *Store) advance(tx *database.Tx, outcomes []*Outcome) error {
	var changed []*Outcome
	for _, o := range outcomes {
		o.applyTo(o.Sent)
		swapDelivery(tx, o.Sent, o.After, func() { changed = append(changed, o) })
	}
	if err := tx.Flush(); err != nil {
		return err
	}
	for _, o := range changed {
		locked, err := s.lock(tx, o.Sent.Receipt)
		if err != nil {
			return err
		}
		receipt := cmp.Or(locked[o.Sent.Receipt], &lockedReceipt{})
		if was, found := receipt.deliveries[o.Sent.Destination]; found {
			o.applyTo(was)
			receipt.put(tx, o.After)
		} else {
			o.After, o.Moved, o.Abandoned = inbound.Delivery{}, true, false
		}
	}
	return nil
}

// erasedAmong returns those of some receipts whose request is gone.
func (s *Store) erasedAmong(tx *database.Tx, receipts []inbound.ID) ([]inbound.ID, error) {
	if len(receipts) == 0 {
		return nil, nil
	}
	return database.All(tx, database.Column[inbound.ID],
		`SELECT id FROM receipts WHERE `+s.db.In("id")+` AND NOT EXISTS (SELECT 1 FROM requests WHERE receipt = id)`, database.List(s.db, receipts))
}
