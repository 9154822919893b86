package manage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/audit"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// EndpointFields are what a caller sets. A nil field is left as it is, and a
// zero value clears it.
type EndpointFields struct {
	URL, UID, Description *string
	Disabled, Ordered     *bool
	EventTypes, Channels  *[]string
	ThrottleRate          *int
	Metadata, Headers     *map[string]string
	LegacySecret          *string
	// KeepHeaders names stored headers that stay, with their stored values, when Headers replaces the rest.
	KeepHeaders *[]string
	// TimeoutSeconds is for the operator alone to change.
	TimeoutSeconds *int
	// Secret is for a new endpoint, which otherwise gets a random one.
	Secret *string
	// KeepCredentials has the credentials that came in the URL outlast a change of it, and
	// refuses one to another origin. DropCredentials removes them. Either yields to new ones.
	KeepCredentials, DropCredentials bool
	// IfRevision, unless nil, makes an update ErrChangedMeanwhile if the endpoint's Revision is another.
	IfRevision *int64
}

// edit checks the fields, and returns the change that they make.
func (s *Session) edit(f EndpointFields) (func(*outbound.Endpoint) error, error) {
	if rate := given(f.ThrottleRate); rate < 0 || rate > MaxThrottleRate {
		return nil, Invalid("throttleRate", "must be from 1 to %d a second, or 0 for no limit", MaxThrottleRate)
	}
	if seconds, most := given(f.TimeoutSeconds), int(outbound.MaxTimeout/time.Second); seconds < 0 || seconds > most {
		return nil, Invalid("timeoutSeconds", "must be from 1 to %d, or 0 for the gateway's own", most)
	}
	err := cmp.Or(checkUID("uid", given(f.UID)), checkText("description", given(f.Description), MaxDescription),
		checkEventTypes("eventTypes", given(f.EventTypes)), checkChannels("channels", given(f.Channels)),
		checkMetadata(given(f.Metadata)), s.checkNewHeaders(given(f.Headers)), s.checkLegacySecret(given(f.LegacySecret)))
	if err != nil {
		return nil, err
	}
	target, err := s.checkURL(f.URL)
	return func(e *outbound.Endpoint) error {
		if err := checkRevision(e, f.IfRevision); err != nil {
			return err
		}
		before := *e
		if err := f.setURL(e, target); err != nil {
			return err
		}
		if f.Disabled != nil && !*f.Disabled {
			e.Disabled = outbound.Enabled
		} else if f.Disabled != nil {
			e.Disabled = cmp.Or(e.Disabled, outbound.DisabledManual)
		}
		set(&e.UID, f.UID)
		set(&e.Description, f.Description)
		set(&e.EventTypes, f.EventTypes)
		set(&e.Channels, f.Channels)
		set(&e.ThrottleRate, f.ThrottleRate)
		set(&e.Metadata, f.Metadata)
		set(&e.Ordered, f.Ordered)
		if err := f.setHeaders(e); err != nil {
			return err
		}
		if f.LegacySecret != nil {
			e.SetLegacySecret(*f.LegacySecret)
		}
		if f.TimeoutSeconds != nil {
			e.Timeout = time.Duration(*f.TimeoutSeconds) * time.Second
		}
		// Any caller may write back the timeout that it has read.
		if e.Timeout != before.Timeout && !s.Can(Operate) {
			return forbidden("timeoutSeconds can only be changed with the operator's token, not an application's")
		}
		return s.checkURLChange(&before, e, f, target)
	}, err
}

// checkRevision must run in the transaction that changes e, so that no other change can come in between.
func checkRevision(e *outbound.Endpoint, ifRevision *int64) error {
	if ifRevision != nil && *ifRevision != e.Revision {
		return ErrChangedMeanwhile
	}
	return nil
}

func (f EndpointFields) setHeaders(e *outbound.Endpoint) error {
	if f.Headers == nil {
		return nil
	}
	headers := map[string]string{}
	for _, name := range given(f.KeepHeaders) {
		if value, stored := e.Secrets.Headers[name]; stored {
			headers[name] = value
		}
	}
	maps.Copy(headers, *f.Headers)
	e.Secrets.Headers = headers
	return checkHeaders(headers)
}

func (f EndpointFields) setURL(e *outbound.Endpoint, target *url.URL) error {
	if target == nil {
		return nil
	}
	old, _ := url.Parse(e.URL)
	stored := e.Secrets.Basic
	switch e.SetURL(target); {
	case target.User != nil || stored == nil:
	case f.DropCredentials:
		e.Secrets.Basic = nil
	case !f.KeepCredentials:
	case old.Scheme != target.Scheme || !strings.EqualFold(old.Host, target.Host):
		return Invalid("url", "leads to another server, which is not given the stored user name and password: type them into it, or remove them")
	default:
		e.Secrets.Basic = stored
	}
	return nil
}

func (s *Session) checkURL(text *string) (*url.URL, error) {
	if text == nil {
		return nil, nil
	}
	if *text == "" {
		return nil, Invalid("url", "is required")
	}
	u, err := s.service.CheckURL(*text)
	if err != nil {
		return nil, &Problem{http.StatusUnprocessableEntity, "validation", "url", err.Error()}
	}
	return u, nil
}

// editable refuses an endpoint that only the config can change.
func (s *Session) editable(e *outbound.Endpoint) error {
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

// Endpoints lists an application's endpoints. Like all that this package
// returns, they lack their Secrets: see Secret and Headers.
func (s *Session) Endpoints(ctx context.Context, app string, p paging.Page) (list paging.List[*outbound.Endpoint], err error) {
	a, err := s.application(ctx, ViewBase, app)
	if err := cmp.Or(err, checkPage(&p)); err != nil {
		return list, err
	}
	list, err = s.store.ListEndpoints(ctx, a.ID, p)
	for _, e := range list.Items {
		s.hideSecrets(e)
	}
	return list, err
}

// Endpoint finds an endpoint.
func (s *Session) Endpoint(ctx context.Context, app, endpoint string) (*outbound.Endpoint, error) {
	_, e, err := s.endpoint(ctx, ViewBase, app, endpoint)
	return s.shownEndpoint(e, err)
}

// CreateEndpoint makes an endpoint.
func (s *Session) CreateEndpoint(ctx context.Context, app string, f EndpointFields) (*outbound.Endpoint, error) {
	a, err := s.changeable(ctx, ManageEndpoint, app)
	if err != nil {
		return nil, err
	}
	f.URL = orZero(f.URL)
	apply, err := s.edit(f)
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
	ctx = s.auditedAfter(ctx, func(*database.Tx) audit.Entry { return onEndpoint("endpoint.create", e, "at "+hostOf(e.URL)) })
	if err = s.store.CreateEndpoint(ctx, e, limit); errors.Is(err, store.ErrTooMany) {
		return nil, conflict("too_many_endpoints", "", fmt.Sprintf("the application has %d endpoints, ", limit)+
			s.wording("the most that max_endpoints allows", "which is the most that it may have: delete one first"))
	}
	return s.shownEndpoint(e, orTaken(orMissing(err, "application"), "uid", "endpoint"))
}

// UpdateEndpoint changes the fields that are given. Disabled alone may be
// given for an endpoint that the config declares.
func (s *Session) UpdateEndpoint(ctx context.Context, app, endpoint string, f EndpointFields) (*outbound.Endpoint, error) {
	a, e, err := s.endpoint(ctx, ManageEndpoint, app, endpoint)
	if err != nil {
		return nil, err
	}
	allowed := s.editable
	if f == (EndpointFields{Disabled: f.Disabled}) {
		allowed = func(e *outbound.Endpoint) error { return s.switchable(a, e, given(f.Disabled)) }
	}
	if f.Secret != nil {
		return nil, Invalid("secret", "cannot be set on an endpoint that exists: rotate it")
	}
	apply, err := s.edit(f)
	if err := cmp.Or(allowed(e), err); err != nil {
		return nil, err
	}
	return s.shownEndpoint(s.change(ctx, e, allowed, apply))
}

// switchable refuses to enable or disable an endpoint where that cannot be.
func (s *Session) switchable(a *outbound.Application, e *outbound.Endpoint, disable bool) error {
	switch {
	case e.Kind.Internal():
		return store.ErrReserved
	case e.Kind == outbound.Declared && !disable && !s.declares(a, e.UID):
		return conflict("removed_from_config", "",
			s.wording("this endpoint was taken out of the gateway's config: put it back there to enable it", "the sender has retired this endpoint"))
	}
	return nil
}

// change stores an edit of an endpoint, if it is allowed as the endpoint then stands.
func (s *Session) change(ctx context.Context, e *outbound.Endpoint, allowed, edit func(*outbound.Endpoint) error) (*outbound.Endpoint, error) {
	var entry audit.Entry
	ctx = s.auditedAfter(ctx, func(*database.Tx) audit.Entry { return entry })
	e, err := s.store.UpdateEndpoint(ctx, e.ID, func(e *outbound.Endpoint) error {
		if err := allowed(e); err != nil {
			return err
		}
		before := *e
		err := edit(e)
		entry = endpointChange(&before, e)
		return err
	})
	return e, orTaken(orMissing(err, "endpoint"), "uid", "endpoint")
}

// PutEndpoint replaces an endpoint, or makes it with endpoint as its uid. Of
// the fields that are not given, it keeps the uid, the secret, the headers, and those
// that an SDK does not know: Ordered, LegacySecret and TimeoutSeconds. TLS and OAuth stay too.
func (s *Session) PutEndpoint(ctx context.Context, app, endpoint string, f EndpointFields) (*outbound.Endpoint, bool, error) {
	f.URL, f.Description, f.Disabled, f.Metadata = orZero(f.URL), orZero(f.Description), orZero(f.Disabled), orZero(f.Metadata)
	f.EventTypes, f.Channels, f.ThrottleRate = orZero(f.EventTypes), orZero(f.Channels), orZero(f.ThrottleRate)
	e, err := s.UpdateEndpoint(ctx, app, endpoint, f)
	if !isMissing(err) {
		return e, false, err
	}
	f.UID = new(cmp.Or(given(f.UID), endpoint))
	e, err = s.CreateEndpoint(ctx, app, f)
	if err != nil && Explain(err).Code == "conflict" && *f.UID == endpoint { // another request was quicker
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
	if err := s.editable(e); err != nil && (e.Kind.Internal() || s.declares(a, e.UID)) {
		return err
	}
	return orMissing(s.store.DeleteEndpoint(s.audited(ctx, onEndpoint("endpoint.delete", e, "at "+hostOf(e.URL))), e.ID), "endpoint")
}
