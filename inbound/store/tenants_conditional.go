package store

import (
	"context"
	"errors"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

// PutTenantIf is PutTenant with a precondition. If the tenant exists, mayReplace is given it
// first, and an error from mayReplace cancels the write. No node can change the tenant in between.
func (s *Store) PutTenantIf(ctx context.Context, source, name string, secrets []string, mayReplace func(inbound.Tenant) error) (t inbound.Tenant, created bool, err error) {
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		tx.Lock(tenantsLock)
		stored, err := s.Tenant(tx.Context(), source, name)
		if err == nil {
			err = mayReplace(stored)
		} else if errors.Is(err, ErrNotFound) {
			err = nil
		}
		if err == nil {
			t, created, err = s.PutTenant(tx.Context(), source, name, secrets)
		}
		return err
	})
	return t, created, err
}
