package caddymodule

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/admin/console"
	"github.com/caddywebhooks/caddy-webhooks/inbound/gate"
)

func init() {
	caddy.RegisterModule(new(Portal))
	registerHandler("webhook_portal", func() handler { return new(Portal) })
}

// Portal is webhook_portal. It serves the pages on which customers manage their endpoints. It is meant for
// a public host: it accepts applications' tokens, and never the operator's. Its settings are in the
// config's webhook_dispatch.
type Portal struct {
	app *App
	// site is made at the first request, since webhook_dispatch may be provisioned later.
	site func() *console.Site
}

// CaddyModule returns the Caddy module information.
func (*Portal) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.webhook_portal", New: func() caddy.Module { return new(Portal) }}
}

// UnmarshalCaddyfile reads the directive:
//
//	webhook_portal [<matcher>]
func (*Portal) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	if d.Next(); d.NextArg() || d.NextBlock(0) {
		return d.Err("webhook_portal takes a matcher and nothing else: portal_url and the other settings belong to webhook_dispatch")
	}
	return nil
}

// Provision refuses a config that has no dispatcher.
func (p *Portal) Provision(ctx caddy.Context) (err error) {
	if p.app, err = appFrom(ctx); err != nil {
		return err
	}
	log := ctx.Logger()
	p.site = sync.OnceValue(func() *console.Site { return console.NewPortal(p.app.service, p.app.dispatch.brand, log) })
	if p.app.dispatch != nil {
		return nil
	}
	// webhook_dispatch may come later in the config, and then it is still raw JSON. App.Start could check this
	// more simply, but "caddy validate" does not run Start.
	servers, err := ctx.App("http")
	if err != nil {
		return err
	}
	later, err := json.Marshal(servers)
	if err == nil && !bytes.Contains(later, []byte(`"handler":"webhook_dispatch"`)) {
		return errors.New("webhook_portal shows the endpoints of a webhook_dispatch, and this config has none: add one, on any site")
	}
	return err
}

// ServeHTTP answers every request that reaches it.
func (p *Portal) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	stores, err := p.app.stores.acquire(r.Context())
	if err != nil {
		gate.StoreUnavailable(err).Write(w)
		return nil
	}
	defer stores.release()

	// With a matcher, as in "webhook_portal /hooks*", Caddy strips no prefix from the path. Take the prefix
	// from portal_url.
	var prefix string
	asked := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).URL.Path
	if u, err := url.Parse(p.app.dispatch.settings.PortalURL); err == nil && asked == r.URL.Path && isUnder(asked, u.Path) {
		prefix = u.Path
	}
	servePages(w, r, p.site(), prefix)
	return nil
}

var (
	_ caddy.Provisioner           = (*Portal)(nil)
	_ caddyhttp.MiddlewareHandler = (*Portal)(nil)
)
