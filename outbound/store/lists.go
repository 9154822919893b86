package store

import (
	"context"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// MaxPageBytes ends a page early, once its payloads add up to this much.
const MaxPageBytes = 8 << 20

// leading returns a condition, and its parameter, that says column = id for the first column of an index.
// The query must order by that column too. Given a plain "=", PostgreSQL may read all history in the order
// of the primary key, and discard what does not match.
func (s *Store) leading(column string, id outbound.ID) (condition string, arg any) {
	if s.db.Shared() {
		return s.db.In(column), database.List(s.db, []outbound.ID{id})
	}
	return column + " = ?", id
}

// ListApplications returns a page of the applications.
func (s *Store) ListApplications(ctx context.Context, p paging.Page) (paging.List[*outbound.Application], error) {
	l := paging.ByID(outbound.ApplicationIDs, paging.Window{}, func(a *outbound.Application) outbound.ID { return a.ID },
		func(at paging.Span, n int) ([]*outbound.Application, error) {
			return fillPage(s.db.Read(ctx), scanApplication, applicationSize,
				selectApplications+`WHERE id >= ? AND id < ?`+at.OrderBy("id"), at.From, at.Until, n)
		})
	l.Bytes, l.MaxBytes = applicationSize, maxHeldBytes
	return l.Walk(p)
}

// ListEndpoints returns a page of an application's endpoints.
func (s *Store) ListEndpoints(ctx context.Context, application outbound.ID, p paging.Page) (paging.List[*outbound.Endpoint], error) {
	l := paging.ByID(outbound.EndpointIDs, paging.Window{}, func(e *outbound.Endpoint) outbound.ID { return e.ID },
		func(at paging.Span, n int) ([]*outbound.Endpoint, error) {
			owner, arg := s.leading("application", application)
			return fillPage(s.db.Read(ctx), s.scanEndpoint, endpointSize,
				selectEndpoints+`WHERE `+owner+` AND id >= ? AND id < ?`+at.OrderBy("application", "id"), arg, at.From, at.Until, n)
		})
	l.Bytes, l.MaxBytes = endpointSize, maxHeldBytes
	return l.Walk(p)
}
