package store

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// deliveryColumns are those of "queue_deliveries d" that scanDelivery reads.
const deliveryColumns = `d.receipt, d.destination, d.state, d.retry, d.manual, d.tries, d.due, d.last_failure, d.failing_for, d.revision`

// unsent is the condition of the index queue_deliveries_unsent, spelled as SQLite recognises it.
const unsent = `(state = 1 OR state = 2)`

// scanDelivery reads deliveryColumns, and then more.
func scanDelivery(r database.Row, more ...any) (d inbound.Delivery, err error) {
	var due, lastFailure, failingFor int64
	err = r.Scan(append([]any{&d.Receipt, &d.Destination, &d.State, &d.Retry, &d.Manual, &d.Tries, &due, &lastFailure, &failingFor, &d.Revision}, more...)...)
	d.Due, d.LastFailure, d.FailingFor = time.UnixMilli(due), fromMillis(lastFailure), time.Duration(failingFor)*time.Millisecond
	return d, err
}

// deliveries returns those that meet a condition, which may end in ORDER BY and LIMIT.
func deliveries(q database.Querier, condition string, args ...any) ([]inbound.Delivery, error) {
	return database.All(q, func(r database.Row) (inbound.Delivery, error) { return scanDelivery(r) },
		`SELECT `+deliveryColumns+` FROM queue_deliveries d WHERE `+condition, args...)
}

// deliveryValues are a delivery's columns, in the order of deliveryColumns.
func deliveryValues(d inbound.Delivery) []any {
	return []any{int64(d.Receipt), int64(d.Destination), int64(d.State), d.Retry, d.Manual, int64(d.Tries), millis(d.Due), millis(d.LastFailure),
		d.FailingFor.Milliseconds(), d.Revision}
}

var (
	insertDeliveries = database.BulkInsert("queue_deliveries",
		"receipt, destination, state, retry boolean, manual boolean, tries, due, last_failure, failing_for, revision", "")
	insertAttempts = database.BulkInsert("queue_attempts",
		"receipt, id, destination, manual boolean, status, cause text, duration, response bytea, location text", "ON CONFLICT DO NOTHING")
)

// InsertDelivery stores a new delivery.
func InsertDelivery(tx *database.Tx, d inbound.Delivery) {
	insertDeliveries.Add(tx, deliveryValues(d)...)
	countDelivery(tx, d, 1)
}

var swapDeliveries = database.BulkUpdate(
	`its_receipt, its_destination, new_state, new_retry boolean, new_manual boolean, new_tries, new_due, new_last_failure, new_failing_for, new_revision,
		old_state, old_revision`,
	`queue_deliveries SET state = new_state, retry = new_retry, manual = new_manual, tries = new_tries, due = new_due, last_failure = new_last_failure,
		failing_for = new_failing_for, revision = new_revision
		FROM given WHERE receipt = its_receipt AND destination = its_destination AND state = old_state AND revision = old_revision`).Returning("receipt", "destination")

// swapDelivery is a compare-and-swap: it stores next if the row still has the state and the revision of was. If
// not, it calls missed, at the latest in the next Flush.
func swapDelivery(tx *database.Tx, was, next inbound.Delivery, missed func()) {
	swapDeliveries.AddThen(tx, func(swapped bool) {
		if swapped {
			countDelivery(tx, was, -1)
			countDelivery(tx, next, 1)
		} else {
			missed()
		}
	}, append(deliveryValues(next), int64(was.State), was.Revision)...)
}

// InsertAttempt stores an attempt, unless it is stored already.
func InsertAttempt(tx *database.Tx, receipt inbound.ID, a inbound.Attempt) {
	var response any
	if len(a.Response) > 0 {
		response = a.Response
	}
	insertAttempts.Add(tx, int64(receipt), int64(a.ID), int64(a.Destination), a.Manual, int64(a.Status), string(a.Cause), a.Duration.Milliseconds(), response,
		database.NullIfEmpty(a.Location))
}

// A lockedReceipt is a receipt with all its deliveries, which only this transaction can change.
type lockedReceipt struct {
	hasRequest bool
	deliveries map[inbound.ID]inbound.Delivery // by destination
}

// lockUnread locks some receipts without reading them. Other nodes cannot change their deliveries until the
// transaction ends.
func (s *Store) lockUnread(tx *database.Tx, receipts []inbound.ID) {
	if s.db.Shared() {
		// A statement of its own, so that the next sees what the last holder of a lock committed.
		tx.Exec(`SELECT FROM receipts WHERE `+s.db.In("id")+` ORDER BY id FOR UPDATE`, database.List(s.db, receipts))
	}
}

// lock locks some receipts, and returns those that exist.
func (s *Store) lock(tx *database.Tx, receipts ...inbound.ID) (map[inbound.ID]*lockedReceipt, error) {
	s.lockUnread(tx, receipts)
	list := database.List(s.db, receipts)
	locked := map[inbound.ID]*lockedReceipt{}
	err := tx.Query(`SELECT id, EXISTS (SELECT 1 FROM requests WHERE receipt = id) FROM receipts WHERE `+s.db.In("id"), func(r database.Row) error {
		var id inbound.ID
		found := &lockedReceipt{deliveries: map[inbound.ID]inbound.Delivery{}}
		err := r.Scan(&id, &found.hasRequest)
		locked[id] = found
		return err
	}, list)
	if err != nil {
		return nil, err
	}
	all, err := deliveries(tx, s.db.In("receipt"), list)
	for _, d := range all {
		if r := locked[d.Receipt]; r != nil {
			r.deliveries[d.Destination] = d
		}
	}
	return locked, err
}

// put stores a delivery of the receipt, new or changed.
func (r *lockedReceipt) put(tx *database.Tx, d inbound.Delivery) {
	if was, exists := r.deliveries[d.Destination]; !exists {
		InsertDelivery(tx, d)
	} else if was != d {
		swapDelivery(tx, was, d, func() {}) // it cannot miss, since the receipt is locked
	}
	r.deliveries[d.Destination] = d
}

// settle starts the retention of those receipts that have no unsent delivery
// left, and stops that of the others. Call it after their deliveries have changed.
func (s *Store) settle(tx *database.Tx, receipts ...inbound.ID) {
	tx.Exec(`UPDATE receipts SET settled = CASE WHEN settled IS NULL THEN CAST(? AS BIGINT) END
		WHERE `+s.db.In("id")+` AND retained_by IS NOT NULL
			AND (settled IS NOT NULL) = EXISTS (SELECT 1 FROM queue_deliveries WHERE receipt = id AND state IN (1, 2))`,
		s.now(), database.List(s.db, receipts))
}
