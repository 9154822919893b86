package store

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

// tenantsLock lets one node at a time change a tenant, so that revisions commit in order.
const tenantsLock = 0x746e6e74 // "tnnt"

const (
	selectTenants = `SELECT id, source, name, number, updated FROM tenants WHERE secrets IS NOT NULL AND source = ? `
	nextRevision  = `(SELECT coalesce(max(revision), 0) + 1 FROM tenants)`
)

func scanTenant(r database.Row) (t inbound.Tenant, err error) {
	var updated int64
	err = r.Scan(&t.ID, &t.Source, &t.Name, &t.Secrets, &updated)
	t.Updated = time.UnixMilli(updated).UTC()
	return t, err
}

// Tenant finds one of a source's tenants.
func (s *Store) Tenant(ctx context.Context, source, name string) (inbound.Tenant, error) {
	return scanTenant(s.db.Read(ctx).Get(selectTenants+`AND name = ?`, source, name))
}

// Tenants lists a source's tenants by name.
func (s *Store) Tenants(ctx context.Context, source string, p paging.Page) (paging.List[inbound.Tenant], error) {
	return paging.Listing[inbound.Tenant]{
		Order: paging.Ascending,
		Key:   func(t inbound.Tenant) string { return t.Name },
		Fetch: func(c paging.Cursor, n int) ([]inbound.Tenant, error) {
			past := `AND name > ?`
			if c.Descending && c.Past != "" {
				past = `AND name < ?`
			}
			return database.All(s.db.Read(ctx), scanTenant, selectTenants+past+c.OrderBy("name"), source, c.Past, n)
		},
	}.Walk(p)
}

// PutTenantIf sets a tenant's secrets, none of which may have a line break, and creates the tenant if need be.
// If the tenant exists, mayReplace is given it first, and an error from mayReplace cancels the write.
// No node can change the tenant in between.
func (s *Store) PutTenantIf(ctx context.Context, source, name string, secrets []string, mayReplace func(inbound.Tenant) error) (t inbound.Tenant, created bool, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		sealed, err := s.db.Seal([]byte(strings.Join(secrets, "\n")))
		if err != nil {
			return err
		}
		tx.Lock(tenantsLock)
		t, err = s.Tenant(tx.Context(), source, name)
		if created = errors.Is(err, ErrNotFound); created {
			t = inbound.Tenant{ID: timeid.New(), Source: source, Name: name}
		} else if err != nil {
			return err
		} else if err := mayReplace(t); err != nil {
			return err
		}
		t.Secrets, t.Updated = len(secrets), time.Now().UTC().Truncate(time.Millisecond)
		tx.Exec(`INSERT INTO tenants (id, source, name, secrets, number, updated, revision) VALUES (?, ?, ?, ?, ?, ?, `+nextRevision+`)
			ON CONFLICT (source, name) DO UPDATE SET id = excluded.id, secrets = excluded.secrets, number = excluded.number,
				updated = excluded.updated, revision = excluded.revision`, t.ID, source, name, sealed, t.Secrets, t.Updated.UnixMilli())
		return nil
	})
	return t, created, err
}

// DeleteTenant removes a tenant's secrets. Its receipts and queued webhooks stay.
func (s *Store) DeleteTenant(ctx context.Context, source, name string) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		tx.Lock(tenantsLock)
		changed, err := tx.Changed(`UPDATE tenants SET secrets = NULL, number = 0, updated = ?, revision = `+nextRevision+`
			WHERE source = ? AND name = ? AND secrets IS NOT NULL`, time.Now().UnixMilli(), source, name)
		if changed == 0 && err == nil {
			return ErrNotFound
		}
		return err
	})
}

// A TenantChange is a tenant as its last change left it.
type TenantChange struct {
	Source, Name string
	Revision     int64
	// Secrets has one on each line, and is empty for a deleted tenant.
	Secrets string
	// Unreadable is set, in place of Secrets, if this node's keys do not open them.
	Unreadable error
}

// TenantChanges returns the first n changes after a revision, in order.
func (s *Store) TenantChanges(ctx context.Context, after int64, n int) ([]TenantChange, error) {
	return database.All(s.db.Read(ctx), func(r database.Row) (c TenantChange, err error) {
		var sealed, secrets []byte
		if err = r.Scan(&c.Source, &c.Name, &c.Revision, &sealed); sealed != nil {
			secrets, c.Unreadable = s.db.Unseal(sealed)
		}
		c.Secrets = string(secrets)
		return c, err
	}, `SELECT source, name, revision, secrets FROM tenants WHERE revision > ? ORDER BY revision LIMIT ?`, after, n)
}
