package outbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// checkOwner reads the owner table to find which store the outbox belongs to. It returns true for this
// store, false if no store has claimed the outbox, and a setupError for another store.
//
// Only the store that has published a row knows that it has. After a crash, another store would publish
// the row again. So an outbox stays with its store even while that store's gateway is not running.
func (r *Relay) checkOwner(ctx context.Context, tx pgx.Tx) (owned bool, err error) {
	var owner outbound.ID
	if err := tx.QueryRow(ctx, r.table.sql(`SELECT outbox FROM {owner}`)).Scan(&owner); errors.Is(err, pgx.ErrNoRows) {
		return false, nil
	} else if err != nil || owner == r.id {
		return err == nil, err
	}
	if _, err = r.store.Outbox(ctx, owner); errors.Is(err, store.ErrNotFound) {
		return false, &setupError{"outbox_claimed", fmt.Sprintf("the outbox belongs to another store, so this node stands by: "+
			"several nodes on one outbox need store postgres. If the other store is out of use for good, run DELETE FROM %s", r.table.owner().quoted())}
	} else if err != nil {
		return false, err
	}
	r.id = owner
	return true, nil
}

// claim records this store as the outbox's owner, and reports false if another node claimed it first.
// Nothing may be published before tx has been committed.
func (r *Relay) claim(ctx context.Context, tx pgx.Tx) (claimed bool, err error) {
	if r.id == 0 {
		id, err := r.store.CreateOutbox(ctx)
		if err != nil {
			return false, err
		}
		r.id = id
	}
	inserted, err := tx.Exec(ctx, r.table.sql(`INSERT INTO {owner} (outbox) VALUES ($1) ON CONFLICT DO NOTHING`), int64(r.id))
	return inserted.RowsAffected() > 0, err
}
