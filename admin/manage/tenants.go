package manage

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
)

// A tenant has at most MaxTenantSecrets secrets, of MaxTenantSecret bytes each.
const MaxTenantSecrets, MaxTenantSecret = 5, 1024

// Tenants lists a source's tenants, by name.
func (s *Session) Tenants(ctx context.Context, source string, p paging.Page) (list paging.List[inbound.Tenant], err error) {
	if err := cmp.Or(s.checkSource(ctx, source), checkPageOfNames(&p)); err != nil {
		return list, err
	}
	return s.inboundStore().Tenants(ctx, source, p)
}

func (s *Session) checkTenant(ctx context.Context, source, name string) error {
	err := s.checkSource(ctx, source)
	if err == nil && !inbound.ValidTenant(name) {
		return orMissing(store.ErrNotFound, "tenant")
	}
	return err
}

// Tenant finds one of a source's tenants.
func (s *Session) Tenant(ctx context.Context, source, name string) (inbound.Tenant, error) {
	if err := s.checkTenant(ctx, source, name); err != nil {
		return inbound.Tenant{}, err
	}
	t, err := s.inboundStore().Tenant(ctx, source, name)
	return t, orMissing(err, "tenant")
}

// PutTenant replaces a tenant's secrets, which are given newest first, or creates the tenant. This node
// verifies with the new secrets from the moment PutTenant returns. If ifUpdated is not nil and the
// tenant exists with another Updated time, nothing is stored and the error is ErrChangedMeanwhile.
func (s *Session) PutTenant(ctx context.Context, source, name string, secrets []string, ifUpdated *time.Time) (t inbound.Tenant, created bool, err error) {
	check := s.service.SecretCheckOf(source)
	switch err := cmp.Or(s.Require(Operate), s.checkSource(ctx, source)); {
	case err != nil:
		return t, false, err
	case check == nil:
		return t, false, conflict("no_tenants", "", "this node's config does not give the source tenants: write tenants in its webhook_verify block")
	case !inbound.ValidTenant(name):
		return t, false, Invalid("tenant", "must be %s", inbound.TenantRule)
	case len(secrets) == 0 || len(secrets) > MaxTenantSecrets:
		return t, false, Invalid("secrets", "must have from 1 to %d entries", MaxTenantSecrets)
	}
	secrets = slices.Clone(secrets)
	for i := range secrets {
		secrets[i] = strings.TrimSpace(strings.TrimPrefix(secrets[i], "\ufeff"))
		if secret := secrets[i]; secret == "" || len(secret) > MaxTenantSecret || strings.ContainsFunc(secret, unicode.IsControl) {
			return t, false, Invalid("secrets", "must each be one line of 1 to %d bytes, and number %d is not", MaxTenantSecret, i+1)
		} else if err := check(secret); err != nil {
			return t, false, Invalid("secrets", "must suit the source's scheme, and number %d does not: %v", i+1, err)
		}
	}
	t, created, err = s.inboundStore().PutTenantIf(s.withAudit(ctx, sourceEntry("tenant.set_secrets", source, name)), source, name, secrets, func(stored inbound.Tenant) error {
		if ifUpdated != nil && !ifUpdated.Equal(stored.Updated) {
			return ErrChangedMeanwhile
		}
		return nil
	})
	return t, created, s.afterTenantChange(ctx, err)
}

// DeleteTenant deletes a tenant's secrets. Its receipts and queued webhooks stay.
func (s *Session) DeleteTenant(ctx context.Context, source, name string) error {
	if err := cmp.Or(s.Require(Operate), s.checkTenant(ctx, source, name)); err != nil {
		return err
	}
	err := s.inboundStore().DeleteTenant(s.withAudit(ctx, sourceEntry("tenant.delete", source, name)), source, name)
	return orMissing(s.afterTenantChange(ctx, err), "tenant")
}

// afterTenantChange reloads this node's cache of tenants' secrets. It does so even after an error or a
// cancelled request, because the change may have been committed all the same.
func (s *Session) afterTenantChange(ctx context.Context, err error) error {
	return cmp.Or(err, s.service.Tenants.Refresh(context.WithoutCancel(ctx)))
}
