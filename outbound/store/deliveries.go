package store

import (
	"context"
	"errors"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// MaxResends is how many resends of one delivery may wait at once.
const MaxResends = 100

// deliveryColumns are those of "deliveries d" that scanDelivery reads.
const deliveryColumns = `d.message, d.endpoint, d.state, d.tries, d.resends, d.replayed, d.scheduled, d.due`

// scanDelivery reads deliveryColumns, and then more.
func scanDelivery(r database.Row, more ...any) (d outbound.Delivery, err error) {
	var due int64
	err = r.Scan(append([]any{(*int64)(&d.Message), (*int64)(&d.Endpoint), &d.State, &d.Tries, &d.Resends, &d.Replayed, &d.Scheduled, &due}, more...)...)
	d.Due = time.UnixMilli(due)
	return d, err
}

func (s *Store) lockDelivery(tx *database.Tx, message, endpoint outbound.ID) (outbound.Delivery, error) {
	return scanDelivery(tx.Get(`SELECT `+deliveryColumns+` FROM deliveries d WHERE message = ? AND endpoint = ?`+s.db.ForUpdate(),
		message, endpoint))
}

// lockDeliveries returns the first batch of the deliveries that meet a condition.
// lock is ForUpdate or SkipLocked.
func lockDeliveries(tx *database.Tx, lock, condition string, args ...any) ([]outbound.Delivery, error) {
	return database.All(tx, func(r database.Row) (outbound.Delivery, error) { return scanDelivery(r) },
		`SELECT `+deliveryColumns+` FROM deliveries d WHERE `+condition+` LIMIT ?`+lock, append(args, batchSize)...)
}

// wakeAndSettled returns those two columns of a delivery, of which exactly one is NULL.
func wakeAndSettled(d outbound.Delivery, now int64) (wake, settled any) {
	if at, waiting := d.Wake(time.UnixMilli(now)); waiting {
		return at.UnixMilli(), nil
	}
	return nil, now
}

var insertDeliveries = database.BulkInsert("deliveries",
	"message, endpoint, state, tries, resends, replayed boolean, scheduled boolean, due, wake, settled", "")

func insertDelivery(tx *database.Tx, d outbound.Delivery, now int64) {
	wake, settled := wakeAndSettled(d, now)
	insertDeliveries.Add(tx, int64(d.Message), int64(d.Endpoint), int64(d.State), int64(d.Tries), int64(d.Resends), d.Replayed, d.Scheduled,
		d.Due.UnixMilli(), wake, settled)
	count(tx, d.Endpoint, d.State, 1)
}

// The "+ 0" stops both databases from using deliveries_by_state in place of the primary key.
var swapDeliveries = database.BulkUpdate(
	`its_message, its_endpoint, old_state, old_tries, old_resends, old_due,
		new_state, new_tries, new_resends, new_replayed boolean, new_due, new_wake, new_settled`,
	`deliveries SET state = new_state, tries = new_tries, resends = new_resends, replayed = new_replayed, due = new_due, wake = new_wake, settled = new_settled
		FROM given WHERE message = its_message AND endpoint = its_endpoint
		AND state + 0 = old_state AND tries = old_tries AND resends = old_resends AND due = old_due`).Returning("message", "endpoint")

// swapDelivery is a compare-and-swap: it stores next if the row still equals was.
// If not, it calls missed, at the latest in the next Flush.
func swapDelivery(tx *database.Tx, was, next outbound.Delivery, now int64, missed func()) {
	wake, settled := wakeAndSettled(next, now)
	endpoint, from, to := was.Endpoint, was.State, next.State
	swapDeliveries.AddThen(tx, func(swapped bool) {
		if !swapped {
			missed()
		} else if to != from {
			count(tx, endpoint, from, -1)
			count(tx, endpoint, to, 1)
		}
	}, int64(was.Message), int64(was.Endpoint), int64(was.State), int64(was.Tries), int64(was.Resends), was.Due.UnixMilli(),
		int64(next.State), int64(next.Tries), int64(next.Resends), next.Replayed, next.Due.UnixMilli(), wake, settled)
}

// updateDelivery stores next over a row that this transaction has locked.
func updateDelivery(tx *database.Tx, was, next outbound.Delivery, now int64) {
	swapDelivery(tx, was, next, now, func() {})
}

// Resend asks for one more attempt of a delivery, outside its schedule. It
// returns ErrNotFound, ErrDisabled, ErrErased, ErrScheduled, or ErrTooMany past MaxResends.
func (s *Store) Resend(ctx context.Context, message, endpoint outbound.ID) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		application, err := s.lockEnabled(tx, endpoint)
		if err != nil {
			return err
		}
		d, err := s.lockDelivery(tx, message, endpoint)
		if err != nil {
			return err
		}
		now := s.db.Now()
		// With the delivery locked, its payload cannot expire before the resend is stored.
		switch erased, err := s.erasedAmong(tx, []outbound.ID{message}); {
		case err != nil:
			return err
		case len(erased) > 0:
			return ErrErased
		case d.Restarted(now).Due.After(now):
			return ErrScheduled
		case d.Resends >= MaxResends:
			return ErrTooMany
		}
		next := d
		next.Resends++
		updateDelivery(tx, d, next, s.now())
		tx.AfterCommit(func() { s.watcher.Due(application, endpoint) })
		return nil
	})
}

// lockEnabled keeps an endpoint enabled for the rest of the transaction, or
// returns ErrDisabled or ErrNotFound.
func (s *Store) lockEnabled(tx *database.Tx, endpoint outbound.ID) (application outbound.ID, err error) {
	var disabled outbound.DisabledReason
	err = tx.Get(`SELECT application, disabled FROM endpoints WHERE id = ?`+s.db.ForUpdate(), endpoint).Scan(&application, &disabled)
	if err == nil && disabled != outbound.Enabled {
		err = ErrDisabled
	}
	return application, err
}

// isDisabledOrDeleted reports whether an error of lockEnabled says that the endpoint is disabled or
// deleted.
func isDisabledOrDeleted(err error) bool {
	return errors.Is(err, ErrDisabled) || errors.Is(err, ErrNotFound)
}

// Hold moves one batch of a disabled or deleted endpoint's waiting deliveries to the state Held, and
// reports whether more are left. It leaves an enabled endpoint alone.
func (s *Store) Hold(ctx context.Context, endpoint outbound.ID) (more bool, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) (err error) {
		more = false
		if _, err = s.lockEnabled(tx, endpoint); isDisabledOrDeleted(err) {
			more, err = s.holdSome(tx, endpoint)
		}
		return err
	})
	return more, err
}

func (s *Store) holdSome(tx *database.Tx, endpoint outbound.ID) (more bool, err error) {
	// Waiting for a row that another node is recording could deadlock. The dispatcher holds it later.
	waiting, err := lockDeliveries(tx, s.db.SkipLocked(), `endpoint = ? AND wake IS NOT NULL ORDER BY wake`, endpoint)
	now := s.now()
	for _, d := range waiting {
		next := d
		next.Resends, next.Replayed = 0, false
		if d.State == outbound.Pending {
			next.State = outbound.Held
		}
		updateDelivery(tx, d, next, now)
	}
	return len(waiting) == batchSize, err
}
