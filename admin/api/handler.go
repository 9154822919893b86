// Package api serves POST /send and the API under /api/v1, whose sending side is Svix's.
//
// The table in routes.go drives the routing, the first check of permissions and
// the OpenAPI document. This package knows the wire format alone: limits and
// permissions are in package manage.
package api

import (
	"context"
	"net/http"
	"strings"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/service"
)

// A Handler answers every request that it is given.
type Handler struct {
	tokens manage.Tokens
	log    *zap.Logger
}

// New returns a Handler for the operator who has these tokens.
func New(tokens manage.Tokens, log *zap.Logger) *Handler { return &Handler{tokens, log} }

// A call is one request on its way through a route.
type call struct {
	*manage.Session // nil on a public route
	ctx             context.Context
	service         *service.Service
	w               http.ResponseWriter
	r               *http.Request
	route           *route
	path            pathValues
	sdk             sdk

	body     []byte
	bodyRead bool
	// unload, if set, releases the memory that largeBodies reserved for the body.
	unload func()
	// created is set by an operation that has created something, and makes the status 201.
	created bool
	// streaming is set once the first part of a list has been sent.
	streaming bool
}

// Serve routes, authenticates and answers one request, using svc.
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request, svc *service.Service) {
	c := &call{ctx: r.Context(), service: svc, w: w, r: r, sdk: parseSDK(r.UserAgent())}
	defer c.releaseBody()
	err := c.findRoute()
	if err == nil && c.route.needs != public {
		err = h.authenticate(c)
	}
	if err == nil && c.route.sends && !c.Sends() {
		err = &manage.Problem{Status: http.StatusNotFound, Code: "not_sending", Detail: "this gateway only receives: sending needs webhook_dispatch"}
	}
	if err == nil {
		err = c.serveWithinShare()
	}
	if err != nil {
		h.refuse(c, err)
	}
}

// authenticate identifies the caller, and refuses one that lacks the route's permission before any of the
// body is read.
func (h *Handler) authenticate(c *call) (err error) {
	scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return manage.ErrUnauthorized
	}
	token = strings.TrimSpace(token)
	if known, found := h.tokens.Find(token); found {
		c.Session, err = manage.Operator(c.service, known)
	} else {
		c.Session, err = manage.Authenticate(c.ctx, c.service, token)
	}
	if err != nil {
		return err
	}
	return c.Require(c.route.needs)
}

// serveWithinShare runs the route under the caller's concurrency limit (package fairshare). That covers
// every request with an application's token, and the operator's GET requests.
func (c *call) serveWithinShare() error {
	if c.Session == nil || c.Role != "" && c.route.method != http.MethodGet {
		return c.route.serve(c)
	}
	ctx, done, err := c.Admit(c.ctx)
	if err != nil {
		return err
	}
	defer done()
	if c.ctx = ctx; c.Role == "" && c.path.app != "" {
		// A token for another application than the path's is refused before any of the body is read.
		if _, err := c.Application(c.ctx, c.path.app); err != nil {
			return err
		}
	}
	return c.route.serve(c)
}
