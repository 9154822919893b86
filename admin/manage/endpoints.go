package manage

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/caddywebhooks/caddy-webhooks/internal/audit"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// checkEditable refuses an endpoint that can be changed only in the config.
func (s *Session) checkEditable(e *outbound.Endpoint) error {
	switch {
	case e.Kind.Internal():
		return store.ErrReserved
	case e.Kind == outbound.Declared:
		return conflict("declared_in_config", "", s.wording(
			"this endpoint comes from the gateway's config: it can be enabled, disabled and replayed here, and changed only there",
			"the sender manages this endpoint: you can enable, disable and replay it, and must ask them for other changes"))
	}
	return nil
}

// Endpoints lists an application's endpoints. Every endpoint that this package returns has empty Secrets: the
// methods Secret and Headers return those.
func (s *Session) Endpoints(ctx context.Context, app string, p paging.Page) (list paging.List[*outbound.Endpoint], err error) {
	a, err := s.application(ctx, ViewBase, app)
	if err := cmp.Or(err, checkPage(&p)); err != nil {
		return list, err
	}
	list, err = s.store.ListEndpoints(ctx, a.ID, p)
	for _, e := range list.Items {
		s.redactEndpoint(e)
	}
	return list, err
}

// Endpoint finds an endpoint by its id or uid.
func (s *Session) Endpoint(ctx context.Context, app, endpoint string) (*outbound.Endpoint, error) {
	_, e, err := s.endpoint(ctx, ViewBase, app, endpoint)
	return s.redactedEndpoint(e, err)
}

// CreateEndpoint creates an endpoint.
func (s *Session) CreateEndpoint(ctx context.Context, app string, f EndpointFields) (*outbound.Endpoint, error) {
	a, err := s.writableApplication(ctx, ManageEndpoint, app)
	if err != nil {
		return nil, err
	}
	f.URL = clearIfAbsent(f.URL)
	apply, err := s.prepareEdit(f)
	if err != nil {
		return nil, err
	}
	secret, err := newSecret("secret", f.Secret)
	if err != nil {
		return nil, err
	}
	e := &outbound.Endpoint{Application: a.ID, Kind: outbound.Customer, Secrets: outbound.Secrets{Keys: []outbound.Key{{Secret: secret}}}}
	if err := apply(e); err != nil {
		return nil, err
	}
	limit := s.service.Settings().MaxEndpoints
	ctx = s.withAuditFunc(ctx, func(*database.Tx) audit.Entry { return endpointEntry("endpoint.create", e, "at "+hostOf(e.URL)) })
	if err = s.store.CreateEndpoint(ctx, e, limit); errors.Is(err, store.ErrTooMany) {
		return nil, conflict("too_many_endpoints", "", fmt.Sprintf("the application has %d endpoints, ", limit)+
			s.wording("the most that max_endpoints allows", "which is the most that it may have: delete one first"))
	}
	return s.redactedEndpoint(e, orTaken(orMissing(err, "application"), "uid", "endpoint"))
}

// UpdateEndpoint changes the fields that are given. For an endpoint that the config declares, Disabled is the
// only field that may be given.
func (s *Session) UpdateEndpoint(ctx context.Context, app, endpoint string, f EndpointFields) (*outbound.Endpoint, error) {
	a, e, err := s.endpoint(ctx, ManageEndpoint, app, endpoint)
	if err != nil {
		return nil, err
	}
	allowed := s.checkEditable
	if f == (EndpointFields{Disabled: f.Disabled}) {
		allowed = func(e *outbound.Endpoint) error { return s.checkCanSetDisabled(a, e, valueOrZero(f.Disabled)) }
	}
	if f.Secret != nil {
		return nil, Invalid("secret", "cannot be set on an endpoint that exists: rotate it")
	}
	apply, err := s.prepareEdit(f)
	if err := cmp.Or(allowed(e), err); err != nil {
		return nil, err
	}
	return s.redactedEndpoint(s.saveEndpoint(ctx, e, allowed, apply))
}

// checkCanSetDisabled refuses to enable or disable the gateway's own endpoints, and to enable an endpoint that
// has been removed from the config.
func (s *Session) checkCanSetDisabled(a *outbound.Application, e *outbound.Endpoint, disable bool) error {
	switch {
	case e.Kind.Internal():
		return store.ErrReserved
	case e.Kind == outbound.Declared && !disable && !s.configDeclares(a, e.UID):
		return conflict("removed_from_config", "",
			s.wording("this endpoint was taken out of the gateway's config: put it back there to enable it", "the sender has retired this endpoint"))
	}
	return nil
}

// saveEndpoint runs allowed and then edit on the endpoint as it is stored at that moment, and saves the result
// with its audit entry. All of that happens in one transaction.
func (s *Session) saveEndpoint(ctx context.Context, e *outbound.Endpoint, allowed, edit func(*outbound.Endpoint) error) (*outbound.Endpoint, error) {
	var entry audit.Entry
	ctx = s.withAuditFunc(ctx, func(*database.Tx) audit.Entry { return entry })
	e, err := s.store.UpdateEndpoint(ctx, e.ID, func(e *outbound.Endpoint) error {
		if err := allowed(e); err != nil {
			return err
		}
		before := *e
		err := edit(e)
		entry = endpointUpdateEntry(&before, e)
		return err
	})
	return e, orTaken(orMissing(err, "endpoint"), "uid", "endpoint")
}

// PutEndpoint replaces an endpoint, or creates it with endpoint as its uid. Fields that are not given are
// cleared, except the uid, the secret, the headers, and the settings that Svix's SDKs do not know: Ordered,
// LegacySecret, TimeoutSeconds, TLS and OAuth.
func (s *Session) PutEndpoint(ctx context.Context, app, endpoint string, f EndpointFields) (*outbound.Endpoint, bool, error) {
	f.URL, f.Description, f.Disabled, f.Metadata = clearIfAbsent(f.URL), clearIfAbsent(f.Description), clearIfAbsent(f.Disabled), clearIfAbsent(f.Metadata)
	f.EventTypes, f.Channels, f.ThrottleRate = clearIfAbsent(f.EventTypes), clearIfAbsent(f.Channels), clearIfAbsent(f.ThrottleRate)
	e, err := s.UpdateEndpoint(ctx, app, endpoint, f)
	if !IsNotFound(err) {
		return e, false, err
	}
	f.UID = new(cmp.Or(valueOrZero(f.UID), endpoint))
	e, err = s.CreateEndpoint(ctx, app, f)
	if err != nil && Explain(err).Code == "conflict" && *f.UID == endpoint { // a concurrent request created it first
		e, err = s.UpdateEndpoint(ctx, app, endpoint, f)
		return e, false, err
	}
	return e, true, err
}

// DeleteEndpoint removes an endpoint, unless the config declares it.
func (s *Session) DeleteEndpoint(ctx context.Context, app, endpoint string) error {
	a, e, err := s.endpoint(ctx, ManageEndpoint, app, endpoint)
	if err != nil {
		return err
	}
	if err := s.checkEditable(e); err != nil && (e.Kind.Internal() || s.configDeclares(a, e.UID)) {
		return err
	}
	return orMissing(s.store.DeleteEndpoint(s.withAudit(ctx, endpointEntry("endpoint.delete", e, "at "+hostOf(e.URL))), e.ID), "endpoint")
}
