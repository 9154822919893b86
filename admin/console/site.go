// Package console serves the operator's console and the customers' portal. Both are the same pages, rendered
// on the server. The portal shows only one application's pages, and package manage decides what each visitor
// may see and do.
//
// Every link, redirect and cookie path is relative, so a site works under any path prefix without being
// configured for it.
//
// Start at routes.go, which maps each URL to a method of visit. That method builds a view, and render.go
// executes the page's template from templates/ with it.
package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"path"
	"strings"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
	"github.com/caddywebhooks/caddy-webhooks/service"
)

const (
	// maxForm limits the size of a posted form. It is several times the largest valid endpoint form.
	maxForm = 512 << 10
	// maxLoginForm limits the size of a request's body from a visitor without a session.
	maxLoginForm = 16 << 10
)

// contentSecurityPolicy lacks the value of its last directive. ServeHTTP appends the origins that may frame a
// page.
const contentSecurityPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'self'; frame-ancestors "

var securityHeaders = map[string]string{
	// With no-referrer, browsers would send our own forms with "Origin: null".
	"Referrer-Policy":            "same-origin",
	"Cross-Origin-Opener-Policy": "same-origin",
	"X-Content-Type-Options":     "nosniff",
	"X-Robots-Tag":               "noindex",
	"Cache-Control":              "no-store",
}

var (
	errNoPage    = &manage.Problem{Status: http.StatusNotFound, Detail: "there is no such page"}
	errCrossSite = &manage.Problem{Status: http.StatusForbidden, Detail: "the form was sent from another site, so nothing was done"}
	errBadForm   = &manage.Problem{Status: http.StatusBadRequest, Detail: "the form is damaged or too large, so nothing was done"}
)

// A Site is the console or the portal. It expects paths without its prefix.
type Site struct {
	service  func() *service.Service
	log      *zap.Logger
	sessions sessions
	portal   bool
	// brand is the zero value in the console. version is a hash of all assets, including the brand's.
	brand   Brand
	version string
	mux     *http.ServeMux
	routes  []string
	origins http.CrossOriginProtection
}

// ServeHTTP handles every request that it is given, and answers an unknown path with its own 404 page.
func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range securityHeaders {
		w.Header().Set(name, value)
	}
	w.Header().Set("Content-Security-Policy", contentSecurityPolicy+cmp.Or(strings.Join(s.brand.FrameAncestors, " "), "'none'"))
	v := s.newVisit(w, r)
	switch asked := r.URL.EscapedPath(); {
	case s.origins.Check(r) != nil:
		v.fail(errCrossSite)
	case asked != path.Clean("/"+asked): // redirect here, because ServeMux's own redirect would drop the site's prefix
		_ = v.redirect(localPath(r.URL.Path), "")
	default:
		s.mux.ServeHTTP(w, r)
	}
}

// A visit is the state of one HTTP request. Each page's handler is a method of it.
type visit struct {
	*Site
	w   http.ResponseWriter
	r   *http.Request
	svc *service.Service
	// root is the relative path from this page to the site's root, such as "./../../".
	root string

	// The fields below are set for routes that have a session. In the console, app is nil unless the path names an
	// application.
	session *manage.Session
	store   *store.Store
	app     *outbound.Application
	// receives is set in the console of a gateway that has sources.
	receives bool
	// public is set on the pages of the public catalogue, which use an anonymous session.
	public bool
	// alreadySubmitted reports whether the posted form has already taken effect. It is nil unless the request is a
	// form with a nonce: see double_submit.go.
	alreadySubmitted func(context.Context) bool
}

func (s *Site) newVisit(w http.ResponseWriter, r *http.Request) *visit {
	depth := max(strings.Count(r.URL.EscapedPath(), "/")-1, 0)
	return &visit{Site: s, w: w, r: r, svc: s.service(), root: "./" + strings.Repeat("../", depth)}
}

// handle adds a route that needs no session.
func (s *Site) handle(pattern string, serve func(*visit) error) {
	s.routes = append(s.routes, pattern)
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		v := s.newVisit(w, r)
		if err := serve(v); err != nil {
			v.fail(err)
		}
	})
}

// page adds a route that needs a session. If the path names an application, the session must have access to
// it.
func (s *Site) page(pattern string, serve func(*visit) error) {
	s.handle(pattern, func(v *visit) error {
		if err := v.resume(); errors.Is(err, manage.ErrUnauthorized) {
			return v.toLogin()
		} else if err != nil {
			return err
		}
		return v.withRequestLimit(func(v *visit) (err error) {
			if s.portal {
				err = v.loadApplication(outbound.ApplicationIDs.Format(v.session.Caller.Application))
			} else {
				v.receives, err = v.session.Receives(v.r.Context())
			}
			if ref := v.r.PathValue("app"); err == nil && ref != "" && v.sends() {
				err = v.loadApplication(ref)
			}
			if err != nil {
				return err
			}
			return withForm(maxForm, func(v *visit) error { return v.submitOnce(serve) })(v)
		})
	})
}

// publicPage adds a page of the public catalogue.
func (s *Site) publicPage(pattern string, serve func(*visit) error) {
	s.handle(pattern, func(v *visit) (err error) {
		v.public = true
		if v.session, err = manage.Anonymous(v.svc); err != nil {
			return err
		}
		v.w.Header().Del("X-Robots-Tag")
		return v.withRequestLimit(withForm(maxLoginForm, serve))
	})
}

// withRequestLimit runs serve once the request fits within its caller's limit on concurrent requests.
func (v *visit) withRequestLimit(serve func(*visit) error) error {
	ctx, done, err := v.session.Admit(v.r.Context())
	if err != nil {
		return err
	}
	defer done()
	// Restore the original context afterwards, because an error page is rendered after the limit has been
	// released.
	defer func(original *http.Request) { v.r = original }(v.r)
	v.r = v.r.WithContext(ctx)
	return serve(v)
}

// sendingPage adds a page that only a gateway with webhook_dispatch has.
func (s *Site) sendingPage(pattern string, serve func(*visit) error) {
	s.page(pattern, func(v *visit) error {
		if !v.sends() {
			return errNoPage
		}
		return serve(v)
	})
}

func (v *visit) sends() bool { return v.session != nil && v.session.Sends() }

// withForm reads the query, and a form of at most limit bytes, before it calls serve.
func withForm(limit int64, serve func(*visit) error) func(*visit) error {
	return func(v *visit) error {
		if v.r.Body = http.MaxBytesReader(v.w, v.r.Body, limit); v.r.ParseForm() != nil {
			return errBadForm
		}
		return serve(v)
	}
}

func (v *visit) loadApplication(ref string) error {
	app, err := v.session.Application(v.r.Context(), ref)
	if err == nil {
		v.app = app
	}
	return err
}

// appRef and endpointRef return the current application and endpoint in the form that package manage takes.
func (v *visit) appRef() string      { return outbound.ApplicationIDs.Format(v.app.ID) }
func (v *visit) endpointRef() string { return v.r.PathValue("endpoint") }
