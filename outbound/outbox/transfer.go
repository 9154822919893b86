package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// The outbox and the store share no transaction. A transfer goes like this:
//
//  1. Read from the store the list of the rows that it published last, and the list's revision.
//  2. If any row on that list is still in the table, delete it, and start again.
//  3. Read a batch of rows from the start of the table.
//  4. In one transaction of the store, check that the revision has not changed, publish
//     the batch, and replace the list with the batch's rows.
//  5. Delete the batch from the table.
//
// After a crash between steps 4 and 5, step 2 finishes the work. A row leaves the list
// only after it has been seen to be gone from the table. A node that read the row before
// then fails the revision check in step 4, however long it was frozen. There is no cursor
// that marks how far the table has been read, so the rows of a transaction that commits
// late are found like any others.
//
// The advisory lock only keeps nodes from doing the same work. Correctness does not depend on it.
//
// The store does not remember a row after it has left the list. If the row then comes back,
// because the app's database was restored from a backup or failed over to a replica that
// had not seen the deletion, it is published again as a new message.

const (
	// transferLock is the first half of the advisory lock's key. The table's oid is the second.
	transferLock = 0x6f757462 // "outb"

	// transactionSettings runs at the start of each transfer.
	//
	// The three timeouts make a node that freezes or is cut off lose its transaction, and with it the advisory
	// lock, within 10 s. plan_cache_mode keeps a query plan that was made for an empty table from being reused
	// for a backlog. synchronous_commit is turned on because the store forgets a row once it is gone, so the
	// row's deletion must survive a crash of the server.
	transactionSettings = `SELECT set_config('idle_in_transaction_session_timeout', '10s', true),
		set_config('statement_timeout', '10s', true), set_config('tcp_user_timeout', '10s', true),
		set_config('plan_cache_mode', 'force_custom_plan', true),
		CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END`
)

// transactionOptions asks for READ WRITE so that a replica refuses the transaction. A replica may still
// show rows that the store has published and forgotten.
var transactionOptions = pgx.TxOptions{IsoLevel: pgx.ReadCommitted, AccessMode: pgx.ReadWrite}

// transfer moves one batch of rows, and reports whether more may be waiting.
func (r *Relay) transfer(ctx context.Context) (more bool, err error) {
	var bad []*row
	err = pgx.BeginTxFunc(ctx, r.pool, transactionOptions, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, transactionSettings); err != nil {
			return err
		}
		if owned, err := r.checkOwner(ctx, tx); err != nil {
			return err
		} else if !owned {
			more, err = r.claim(ctx, tx)
			return err
		}
		var locked bool
		err := tx.QueryRow(ctx, `SELECT pg_try_advisory_xact_lock($1, $2::text::regclass::oid::int)`, transferLock, r.table.quoted()).Scan(&locked)
		if !locked {
			return err // the node that has the lock is notified of new rows too
		}
		state, err := r.store.Outbox(ctx, r.id)
		if err != nil {
			return err
		}
		if more, err = r.removeLeftovers(ctx, tx, state.Published); more || err != nil {
			return err
		}
		var rows []*row
		if rows, more, err = r.readRows(ctx, tx); err != nil {
			return err
		}
		if err := r.publish(ctx, state, rows); err != nil {
			return err
		}
		more = more || slices.ContainsFunc(rows, func(row *row) bool { return !row.Published && row.fault == "" })
		bad, err = r.deleteOrMark(ctx, tx, rows)
		return err
	})
	if errors.Is(err, store.ErrOutboxChanged) {
		return true, nil
	}
	if err == nil && len(bad) > 0 {
		r.log.Warn("rows of the outbox cannot be published, and stay there with the reason in their error column",
			zap.String("reason", "outbox_bad_row"), zap.Int("rows", len(bad)), zap.String("first", bad[0].UUID), zap.String("error", bad[0].fault))
	}
	return more, err
}

// removeLeftovers deletes the already published rows that are still in the table, and reports whether
// there were any.
func (r *Relay) removeLeftovers(ctx context.Context, tx pgx.Tx, published []string) (found bool, err error) {
	if len(published) == 0 {
		return false, nil
	}
	// The rows are counted as well as deleted. The count of deleted rows alone would be 0 both for rows that
	// are gone and for rows that a policy or a trigger keeps.
	var left, deleted int
	err = tx.QueryRow(ctx, r.table.sql(`WITH deleted AS (DELETE FROM {table} WHERE id = ANY($1::text[]::uuid[]) RETURNING id)
		SELECT (SELECT count(*) FROM {table} WHERE id = ANY($1::text[]::uuid[])), (SELECT count(*) FROM deleted)`), published).Scan(&left, &deleted)
	if err == nil && left > 0 && deleted == 0 {
		err = &setupError{"outbox_table", fmt.Sprintf("published rows stay in the table %s when they are deleted: "+
			"remove the trigger, rule or row security policy that keeps them", r.table.name)}
	}
	return left > 0, err
}

// publish stores a message for each row that has no fault. It sets the fault of each row that the store
// refuses.
func (r *Relay) publish(ctx context.Context, state store.OutboxState, rows []*row) error {
	var valid []*store.OutboxRow
	for _, row := range rows {
		if row.fault == "" {
			valid = append(valid, &row.OutboxRow)
		}
	}
	if len(valid)+len(state.Published) == 0 {
		return nil
	}
	if err := r.store.PublishOutbox(ctx, state, valid); err != nil {
		return err
	}
	for _, row := range rows {
		if errors.Is(row.Refusal, store.ErrReserved) {
			row.fault = "app is the gateway's own application, which cannot be published to"
		} else if row.Refusal != nil {
			row.fault = fmt.Sprintf("app names no application: there is no %q", row.To)
		}
	}
	return nil
}

// deleteOrMark deletes the rows that were published. It writes the fault of each bad row into its error
// column, and returns the bad rows.
func (r *Relay) deleteOrMark(ctx context.Context, tx pgx.Tx, rows []*row) (bad []*row, err error) {
	var published, refused, faults []string
	for _, row := range rows {
		if row.Published {
			published = append(published, row.UUID)
		} else if row.fault != "" {
			bad, refused, faults = append(bad, row), append(refused, row.UUID), append(faults, row.fault)
		}
	}
	if len(published) > 0 {
		_, err = tx.Exec(ctx, r.table.sql(`DELETE FROM {table} WHERE id = ANY($1::text[]::uuid[])`), published)
	}
	if len(bad) > 0 && err == nil {
		_, err = tx.Exec(ctx, r.table.sql(`UPDATE {table} t SET error = bad.fault
			FROM unnest($1::text[]::uuid[], $2::text[]) AS bad (id, fault) WHERE t.id = bad.id`), refused, faults)
	}
	return bad, err
}
