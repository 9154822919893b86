package api

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
)

type tenantOut struct {
	Name string `json:"name"`
	// SecretCount is the number of the tenant's secrets. The secrets themselves are write-only.
	SecretCount int       `json:"secretCount"`
	CreatedAt   time.Time `json:"createdAt"`
	UpdatedAt   time.Time `json:"updatedAt"`
}

func showTenant(t inbound.Tenant) tenantOut {
	return tenantOut{t.Name, t.Secrets, t.ID.Time(), t.Updated}
}

func listTenants(c *call, q *pageQuery, _ *none) (listOut[tenantOut], error) {
	list, err := c.Tenants(c.ctx, c.path.source, q.page())
	return showList(list, showTenant), err
}

func getTenant(c *call, _, _ *none) (tenantOut, error) {
	return shown(showTenant)(c.Tenant(c.ctx, c.path.source, c.path.tenant))
}

type tenantIn struct {
	Secrets opt[[]string] `in:"secrets,required" limit:"tenantSecrets"`
}

func putTenant(c *call, _ *none, in *tenantIn) (tenantOut, error) {
	t, created, err := c.PutTenant(c.ctx, c.path.source, c.path.tenant, in.Secrets.value, nil)
	c.created = created
	return shown(showTenant)(t, err)
}

func deleteTenant(c *call, _, _ *none) (none, error) {
	return none{}, c.DeleteTenant(c.ctx, c.path.source, c.path.tenant)
}
