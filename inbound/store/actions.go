package store

import (
	"cmp"
	"context"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// Resend has a stored webhook sent to a destination ahead of its backlog, and on a
// new schedule if that fails. The destination need not have had it before. It
// returns ErrNotFound or ErrErased.
func (s *Store) Resend(ctx context.Context, receipt, destination inbound.ID) error {
	return s.change(ctx, receipt, func(tx *database.Tx, r *lockedReceipt) error {
		if !r.hasRequest {
			return ErrErased
		}
		if err := s.sendAgain(tx, r, receipt, destination, time.UnixMilli(1), false); err != nil {
			return err
		}
		tx.AfterCommit(func() {
			s.watcher.Changed(destination)
			s.watcher.Due(destination)
		})
		return nil
	})
}

// sendAgain puts a delivery at the start of a schedule. A receipt that was unmatched is then queued.
func (s *Store) sendAgain(tx *database.Tx, r *lockedReceipt, receipt, destination inbound.ID, due time.Time, amongRetries bool) error {
	if len(r.deliveries) == 0 {
		was := inbound.Receipt{ID: receipt}
		if err := tx.Get(`SELECT source, outcome FROM receipts WHERE id = ?`, receipt).Scan(&was.Source, &was.Outcome); err != nil {
			return err
		}
		countReceipt(tx, &was, -1)
		was.Outcome = inbound.Queued
		countReceipt(tx, &was, 1)
		tx.Exec(`UPDATE receipts SET outcome = ? WHERE id = ?`, int64(was.Outcome), receipt)
	}
	d := r.deliveries[destination]
	d.Receipt, d.Destination = receipt, destination
	r.put(tx, d.SentAgain(due, amongRetries))
	return nil
}

// Discard gives up one delivery. One that has been made or discarded stays as it
// is. It returns ErrNotFound if there is no such delivery.
func (s *Store) Discard(ctx context.Context, receipt, destination inbound.ID) error {
	return s.change(ctx, receipt, func(tx *database.Tx, r *lockedReceipt) error {
		d, found := r.deliveries[destination]
		if !found {
			return ErrNotFound
		}
		s.discard(tx, r, d)
		return nil
	})
}

func (s *Store) discard(tx *database.Tx, r *lockedReceipt, d inbound.Delivery) {
	if d.State.Unsent() {
		r.put(tx, d.In(inbound.Discarded))
		tx.AfterCommit(func() { s.watcher.Changed(d.Destination) })
	}
}

// Erase removes a receipt's request, and the bodies of the responses to it, which
// may quote it. Its unsent deliveries are discarded. database.Tx.Erase says when
// the bytes leave the files.
func (s *Store) Erase(ctx context.Context, receipt *inbound.Receipt) error {
	return s.change(database.WithSize(ctx, int(receipt.Size)+database.EraseSize), receipt.ID, func(tx *database.Tx, r *lockedReceipt) error {
		for _, d := range r.deliveries {
			s.discard(tx, r, d)
		}
		return tx.Erase([]int64{int64(receipt.ID)}, []string{"requests", "queue_attempts"}, func() { s.removeRequests(tx, receipt.ID) })
	})
}

func (s *Store) removeRequests(tx *database.Tx, receipts ...inbound.ID) {
	list := database.List(s.db, receipts)
	tx.Exec(`DELETE FROM requests WHERE `+s.db.In("receipt"), list)
	// An attempt without a status keeps its response column, which then holds our own error message and nothing from
	// the app.
	tx.Exec(`UPDATE queue_attempts SET response = NULL, location = NULL WHERE `+s.db.In("receipt")+`
		AND status <> 0 AND (response IS NOT NULL OR location IS NOT NULL)`, list)
}

// change runs f on a locked receipt, or returns ErrNotFound.
func (s *Store) change(ctx context.Context, receipt inbound.ID, f func(*database.Tx, *lockedReceipt) error) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		locked, err := s.lock(tx, receipt)
		if locked[receipt] == nil || err != nil {
			return cmp.Or(err, ErrNotFound)
		}
		if err := f(tx, locked[receipt]); err != nil {
			return err
		}
		s.settle(tx, receipt)
		return nil
	})
}
