package caddymodule

import (
	"net/http"
	"path"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/admin/api"
	"github.com/caddywebhooks/caddy-webhooks/admin/console"
	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/inbound/gate"
)

// An operatorSite serves the console under /console, and the API at every other path. webhook_admin and
// webhook_dispatch each have one.
type operatorSite struct {
	app     *App
	api     *api.Handler
	console *console.Site
}

func newOperatorSite(ctx caddy.Context, app *App, tokens manage.Tokens) operatorSite {
	return operatorSite{app, api.New(tokens, ctx.Logger()), console.NewConsole(app.service, tokens, ctx.Logger())}
}

func (s operatorSite) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	stores, err := s.app.stores.acquire(r.Context())
	if err != nil {
		gate.StoreUnavailable(err).Write(w)
		return
	}
	defer stores.release()
	if isUnder(r.URL.Path, "/console") {
		servePages(w, r, s.console, "/console")
	} else {
		s.api.Serve(w, r, stores.service)
	}
}

func isUnder(asked, prefix string) bool { return strings.HasPrefix(asked+"/", prefix+"/") }

// servePages serves a site under a path prefix. The site's links are relative, so a request for its front
// page without a trailing slash is redirected.
func servePages(w http.ResponseWriter, r *http.Request, site *console.Site, prefix string) {
	asked := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).URL.EscapedPath()
	if strings.Trim(strings.TrimPrefix(r.URL.Path, prefix), "/") == "" && !strings.HasSuffix(asked, "/") {
		w.Header().Set("Location", "./"+path.Base("/"+asked)+"/")
		w.WriteHeader(http.StatusFound)
		return
	}
	http.StripPrefix(prefix, site).ServeHTTP(w, r)
}
