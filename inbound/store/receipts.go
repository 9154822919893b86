package store

import (
	"context"
	"errors"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

// An Entry is a receipt on its way into the store.
type Entry struct {
	inbound.Receipt
	// Completion has no Key if the receipt does not make copies duplicates. Its
	// Expires is the end of the receipt's life in either case.
	dedupe.Completion
	// RetainedBy is, for a receipt with a request, the destination whose retention applies.
	RetainedBy inbound.ID
	// Settled is, for such a receipt, since when it has had no unsent delivery.
	Settled time.Time
}

// idHash is the value under which a receipt is found by its sender's id. A sender
// can repeat one id without end, so duplicates and failures get values of their
// own, and the search for an accepted copy does not read them.
func idHash(id dedupe.Key, outcome inbound.Outcome) int64 {
	if outcome == inbound.Duplicate || outcome == inbound.Failed {
		return id.IDHash() ^ int64(outcome)
	}
	return id.IDHash()
}

func tenantHash(source, tenant string) int64 { return sourceHash(inbound.Scope(source, tenant)) }

func clip(text string, most int) string { return text[:min(len(text), most)] }

var insertReceipts = database.BulkInsert("receipts", `id, source text, outcome, webhook_id bytea, id_hash, id_key bytea, target, tenant text,
	event_type text, path text, size, status, duration, expires, retained_by, settled, tenant_hash, any_tenant_hash`, "")

// Insert writes a receipt that has its ID.
func (s *Store) Insert(tx *database.Tx, e *Entry) error {
	var hash, anyTenant, tenant, key, retainedBy, settled any
	if e.Key != (dedupe.Key{}) {
		hash, key = idHash(e.Key, e.Outcome), e.Key[:]
	} else if e.WebhookID != "" {
		hash = idHash(dedupe.KeyOf(inbound.Scope(e.Source, e.Tenant), e.WebhookID), e.Outcome)
	}
	if e.Tenant != "" {
		if tenant = tenantHash(e.Source, e.Tenant); e.WebhookID != "" {
			anyTenant = idHash(dedupe.KeyOf(e.Source, e.WebhookID), e.Outcome)
		}
	}
	if e.RetainedBy != 0 {
		retainedBy = int64(e.RetainedBy)
	}
	if !e.Settled.IsZero() {
		settled = e.Settled.UnixMilli()
	}
	insertReceipts.Add(tx,
		int64(e.ID), e.Source, int64(e.Outcome), append([]byte{}, clip(e.WebhookID, inbound.MaxWebhookID)...), hash, key, e.Target, e.Tenant, e.EventType,
		clip(e.Path, inbound.MaxPath), e.Size, int64(e.Status), e.Duration.Milliseconds(), e.Expires.UnixMilli(), retainedBy, settled, tenant, anyTenant)
	countReceipt(tx, &e.Receipt, 1)
	if hash == nil {
		s.byIDHash.Pass(tx, e.ID)
	}
	add := func(index *database.DeferredIndex[int64], value any) error {
		if value == nil {
			return nil
		}
		return index.Add(tx, value.(int64), e.ID)
	}
	return errors.Join(add(s.byIDHash, hash), add(s.byAnyTenant, anyTenant), add(s.byTenant, tenant))
}

// RecordOf returns what writes a proxied request's receipt in the commit that remembers its id.
func (s *Store) RecordOf(r inbound.Receipt) dedupe.Record {
	return func(tx *database.Tx, c dedupe.Completion) error {
		r.ID = timeid.New()
		return s.Insert(tx, &Entry{Receipt: r, Completion: c})
	}
}

// Completed implements dedupe.Ledger.
func (s *Store) Completed(ctx context.Context, key, anyBody dedupe.Key) (c dedupe.Completion, err error) {
	ids, args, err := s.byIDHash.Find(key.IDHash(), database.AllIDs)
	if ids == "" {
		return c, err
	}
	err = s.db.Read(ctx).Query(`SELECT target, expires FROM receipts WHERE id IN (`+ids+`) AND id_key IN (?, ?) AND expires > ? LIMIT 1`,
		func(r database.Row) error {
			var expires int64
			err := r.Scan(&c.Target, &expires)
			c.Key, c.Expires = key, time.UnixMilli(expires)
			return err
		}, append(args, key[:], anyBody[:], s.now())...)
	return c, err
}

// Forget implements dedupe.Ledger. The receipts stay, and can still be found by the id.
func (s *Store) Forget(ctx context.Context, id dedupe.Key) (found bool, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		ids, args, err := s.byIDHash.Find(id.IDHash(), database.AllIDs)
		if ids == "" {
			return err
		}
		changed, err := tx.Changed(`UPDATE receipts SET id_key = NULL WHERE id IN (`+ids+`) AND id_key IS NOT NULL AND expires > ?`,
			append(args, s.now())...)
		found = changed > 0
		return err
	})
	return found, err
}

// ExportIDs copies the ids that an SQLite database remembers from its receipts
// into inbound_ids, which is where PostgreSQL looks for them.
func ExportIDs(ctx context.Context, db *database.DB) error {
	const rowsAtOnce = 4096
	if err := dedupe.DrainJournal(ctx, db); err != nil {
		return err
	}
	for after := inbound.ID(0); ; {
		ids, err := database.All(db.Read(ctx), database.Column[inbound.ID], `SELECT id FROM receipts WHERE id > ? ORDER BY id LIMIT ?`, after, rowsAtOnce)
		if len(ids) == 0 {
			return err
		}
		last := ids[len(ids)-1]
		err = db.Write(ctx, func(tx *database.Tx) error {
			tx.Exec(`INSERT OR REPLACE INTO inbound_ids (key, target, expires) SELECT id_key, target, expires FROM receipts
				WHERE id > ? AND id <= ? AND id_key IS NOT NULL AND expires > ?`, after, last, db.Now().UnixMilli())
			return nil
		})
		if after = last; err != nil {
			return err
		}
	}
}
