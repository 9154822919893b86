package api

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/sources"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
)

type sourceOut struct {
	Name string `json:"name"`
	// Scheme is null for a source that is not in this node's config.
	Scheme *string `json:"scheme"`
	// HasTenants is set if the source has the option "tenants" in this node's config.
	HasTenants bool `json:"hasTenants"`
	// Counts are of the receipts of the last 24 hours.
	Counts       countsOut  `json:"counts"`
	LastAccepted *time.Time `json:"lastAccepted"`
}

type countsOut struct {
	Delivered int64 `json:"delivered"`
	Duplicate int64 `json:"duplicate"`
	Failed    int64 `json:"failed"`
	Queued    int64 `json:"queued"`
	Unmatched int64 `json:"unmatched"`
}

func showCounts(c store.Counts) countsOut {
	return countsOut{c[inbound.Delivered], c[inbound.Duplicate], c[inbound.Failed], c[inbound.Queued], c[inbound.Unmatched]}
}

func showSource(s *manage.Source) sourceOut {
	return sourceOut{s.Name, orNull(s.Scheme), s.HasTenants, showCounts(s.Day), timeOrNull(s.LastAccepted)}
}

func timeOrNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC().Truncate(time.Millisecond))
}

func listSources(c *call, q *pageQuery, _ *none) (listOut[sourceOut], error) {
	list, err := c.Sources(c.ctx, q.page())
	return showList(list, showSource), err
}

func getSource(c *call, _, _ *none) (sourceOut, error) {
	return shown(showSource)(c.Source(c.ctx, c.path.source))
}

type refusalOut struct {
	ID        string    `json:"id"`
	Timestamp time.Time `json:"timestamp"`
	Status    int       `json:"responseStatusCode"`
	Reason    string    `json:"reason"`
	Detail    string    `json:"detail"`
	Tenant    *string   `json:"tenant"`
	ClientIP  string    `json:"clientIp"`
	UserAgent string    `json:"userAgent"`
}

func listRefusals(c *call, q *pageQuery, _ *none) (listOut[refusalOut], error) {
	list, err := c.Refusals(c.ctx, c.path.source, q.page())
	return showList(list, func(p sources.Problem) refusalOut {
		return refusalOut{inbound.RefusalIDs.Format(p.ID), p.ID.Time(), p.Status, p.Reason, p.Detail, orNull(p.Tenant), p.ClientIP, p.UserAgent}
	}), err
}

type handshakeOut struct {
	Tokens []handshakeTokenOut `json:"tokens"`
}

type handshakeTokenOut struct {
	Token string `json:"token"`
	// Verified is always false. Anyone can post a token, and only the provider's own settings page can tell which
	// one is real.
	Verified  bool      `json:"verified"`
	Tenant    *string   `json:"tenant"`
	Timestamp time.Time `json:"timestamp"`
	ClientIP  string    `json:"clientIp"`
	UserAgent string    `json:"userAgent"`
}

func getHandshake(c *call, _, _ *none) (handshakeOut, error) {
	offers, err := c.Offers(c.ctx, c.path.source)
	out := handshakeOut{Tokens: []handshakeTokenOut{}}
	for _, o := range offers {
		out.Tokens = append(out.Tokens, handshakeTokenOut{
			Token: o.Secret, Tenant: orNull(o.Tenant), Timestamp: *timeOrNull(o.Time), ClientIP: o.ClientIP, UserAgent: o.UserAgent,
		})
	}
	return out, err
}
