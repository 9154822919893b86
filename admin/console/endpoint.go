package console

import (
	"slices"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

type endpointView struct {
	endpointHealth
	history
	Recovery *recovery
	Headers  manage.Headers
	TLS      outbound.TLS
	OAuth    outbound.OAuth
	// Portal is set for a customer. The portal's wording never mentions the config.
	Portal bool
	// Secret is nil unless the visitor has asked to reveal it.
	Secret *manage.Secret
	// Can says which actions to offer: those that both the visitor's permissions and this kind of endpoint allow.
	Can struct{ Edit, Switch, Delete, Test, Send, SeeSecret, Rotate bool }
	// TestTypes are event types to suggest for a test. There is at least one.
	TestTypes []string
}

func (v *visit) endpoint() (err error) {
	ctx := v.r.Context()
	view := endpointView{Portal: v.portal}
	if view.endpointHealth, err = v.endpointHealth(); err != nil {
		return err
	}
	e, can := view.To, v.permissions()
	own, switchable := e.Kind == outbound.Customer, !e.Kind.Internal() && e.Disabled != outbound.DisabledRemoved
	view.Can.Edit, view.Can.Rotate = can.Manage && own, can.Rotate && own
	view.Can.Switch = can.Manage && switchable
	view.Can.Delete = can.Manage && (own || e.Kind == outbound.Declared && e.Disabled == outbound.DisabledRemoved)
	view.Can.Send = can.Send && e.Disabled == outbound.Enabled
	view.Can.Test = view.Can.Send && switchable
	view.Can.SeeSecret = can.SeeSecret && (own || !v.portal)

	if view.Can.SeeSecret && v.r.FormValue("secret") == "shown" {
		secret, err := v.session.Secret(ctx, v.appRef(), v.endpointRef())
		if err != nil {
			return err
		}
		view.Secret = &secret
	}
	if view.Headers, err = v.session.Headers(ctx, v.appRef(), v.endpointRef()); err != nil {
		return err
	}
	if view.TLS, err = v.session.TLS(ctx, v.appRef(), v.endpointRef()); err != nil {
		return err
	}
	if view.OAuth, err = v.session.OAuth(ctx, v.appRef(), v.endpointRef()); err != nil {
		return err
	}
	if view.Recovery, err = v.recovery(view.endpointHealth); err != nil {
		return err
	}
	if view.history, err = v.history(e, view.Can.Send); err != nil {
		return err
	}
	if view.Can.Test {
		if view.TestTypes, err = v.testTypes(e); err != nil {
			return err
		}
	}
	p := page{Name: "endpoint", Title: e.URL, Tab: "endpoints", Refresh: 5}
	if r := view.Recovery; r != nil && (r.Queueing || r.Waiting > 0 && !view.Failing()) {
		p.Refresh = 1
	}
	return v.render(p, view)
}

// endpointHealth loads the endpoint that the request's path names, with its backlog and its outage.
func (v *visit) endpointHealth() (h endpointHealth, err error) {
	ctx := v.r.Context()
	if h.To, err = v.session.Endpoint(ctx, v.appRef(), v.endpointRef()); err != nil {
		return h, err
	}
	standings, err := v.store.Standings(ctx, v.app.ID)
	if err != nil {
		return h, err
	}
	i := slices.IndexFunc(standings, func(s store.Standing) bool { return s.Endpoint == h.To.ID })
	if i < 0 {
		return h, errNoPage // deleted meanwhile
	}
	h.Standing = standings[i]
	h.Outage, err = v.store.Outage(ctx, h.To.ID)
	return h, err
}

// testTypes returns the event types to offer for a test message: a generic one, and those that the endpoint
// subscribes to.
func (v *visit) testTypes(e *outbound.Endpoint) (names []string, err error) {
	catalogue, err := v.catalogue()
	for _, t := range catalogue {
		if !t.Deprecated && e.Wants(t.Name, e.Channels) {
			names = append(names, t.Name)
		}
	}
	for _, filter := range e.EventTypes {
		if !strings.HasSuffix(filter, "*") && !slices.Contains(names, filter) {
			names = append(names, filter)
		}
	}
	return append([]string{"webhook.test"}, names...), err
}
