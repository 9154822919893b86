package caddymodule

import (
	"cmp"
	"errors"
	"net/http"
	"reflect"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

func init() {
	caddy.RegisterModule(new(Admin))
	registerHandler("webhook_admin", func() handler { return new(Admin) })
}

// Admin is webhook_admin. It serves the API and the console for a gateway that only receives. Unlike
// webhook_dispatch, it sends nothing to customers. Tokens, secrets and URLs take {env.*} and {file.*}
// placeholders.
type Admin struct {
	// The operator's Bearer tokens, each of 16 characters or more. They have the role admin. At least one
	// token is required, here or in NamedTokens.
	Tokens []string `json:"tokens,omitempty"`

	// The operator's tokens that have a name or a role.
	NamedTokens []TokenConfig `json:"named_tokens,omitempty"`

	// How long a queued request is kept after its last delivery was made or
	// discarded, unless its queue says otherwise. Default: 30d.
	Retention caddy.Duration `json:"retention,omitempty"`

	// Where operational events are sent, as signed webhooks. Default: nowhere.
	Notify *NotifyConfig `json:"notify,omitempty"`

	site operatorSite
	// settings is empty except for Retention and the notify endpoint, if those are configured.
	settings outbound.Settings
}

// CaddyModule returns the Caddy module information.
func (*Admin) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.webhook_admin", New: func() caddy.Module { return new(Admin) }}
}

// UnmarshalCaddyfile reads the directive:
//
//	webhook_admin [<matcher>] {
//		token <token> {
//			name <name>
//			role admin|read|publish
//		}
//		retention <duration>
//		notify <url> {
//			secret <whsec_…>
//		}
//	}
func (m *Admin) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	if d.Next(); d.NextArg() {
		return d.Err("webhook_admin takes a matcher and a block, and no other arguments")
	}
	return parseBlock(d, "webhook_admin", []option{
		tokenOption(d, &m.Tokens, &m.NamedTokens), durationOption("retention", &m.Retention), notifyOption(d, &m.Notify),
	})
}

// Provision checks the settings, and asks the App for the store.
func (m *Admin) Provision(ctx caddy.Context) error {
	tokens, err := resolveTokens(m.Tokens, m.NamedTokens)
	if err := errors.Join(err, setDuration("retention", &m.settings.Retention, m.Retention), m.Notify.declare(&m.settings)); err != nil {
		return err
	}
	app, err := appFrom(ctx)
	if err != nil {
		return err
	}
	if m.Notify != nil && app.location.postgres != "" && len(app.keys) == 0 {
		return errors.New("notify with store postgres needs an encryption_key, as the database will hold its secret: " +
			"add one to the webhooks global option")
	}
	if other := app.admin; other != nil && !reflect.DeepEqual(other.settings, m.settings) {
		return errors.New("two webhook_admin blocks differ in retention or notify, but a store has one of each: " +
			"give them the same settings, such as by importing one snippet")
	}
	app.admin, m.site = m, newOperatorSite(ctx, app, tokens)
	return app.checkAdminAgrees()
}

// checkAdminAgrees returns an error if webhook_admin and webhook_dispatch give different values for
// retention or notify.
func (a *App) checkAdminAgrees() error {
	m, d := a.admin, a.dispatch
	switch {
	case m == nil || d == nil:
	case m.Retention != 0 && d.Retention != 0 && m.Retention != d.Retention:
		return errors.New("webhook_admin and webhook_dispatch differ in retention: keep one, and write retention in a webhook_queue that needs its own")
	case m.Notify != nil && d.Notify != nil && !reflect.DeepEqual(m.Notify, d.Notify):
		return errors.New("webhook_admin and webhook_dispatch differ in notify, but all events go to one URL: keep one")
	}
	return nil
}

// addTo merges m's retention and notify endpoint into the dispatcher's settings.
func (m *Admin) addTo(s *outbound.Settings) {
	if s.Retention = cmp.Or(m.settings.Retention, s.Retention); !s.Notifies() {
		s.Endpoints = slices.Concat(s.Endpoints, m.settings.Endpoints)
	}
}

// ServeHTTP answers every request that reaches it.
func (m *Admin) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	m.site.ServeHTTP(w, r)
	return nil
}

var (
	_ caddy.Provisioner           = (*Admin)(nil)
	_ caddyhttp.MiddlewareHandler = (*Admin)(nil)
)
