package caddymodule

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
)

type attemptKey struct{}

// isAttempt reports whether a request is a queue's attempt that is passing through a destination's route,
// in this process.
func isAttempt(r *http.Request) bool { return r.Context().Value(attemptKey{}) != nil }

// upstreamHandler returns what makes the attempts at a destination that is given by its URL.
// Its connections end with the config.
func (a *App) upstreamHandler(ctx caddy.Context, u *url.URL) queue.Handler {
	upstream := queue.NewUpstream(u)
	context.AfterFunc(ctx.Context, upstream.Close)
	return func(w http.ResponseWriter, r *http.Request, webhook *inbound.Webhook) error {
		var trip roundTrip
		if err := upstream.Forward(w, r.WithContext(trip.traced(r.Context()))); err != nil {
			return err
		}
		return a.checkOwnAnswer(&trip, r, w.Header(), webhook.Source)
	}
}

// routeHandler provisions the handlers that make the attempts at a destination that has a route.
func (a *App) routeHandler(ctx caddy.Context, routes caddyhttp.RouteList) (queue.Handler, error) {
	a.inRoute = true
	defer func() { a.inRoute = false }()
	if err := routes.Provision(ctx); err != nil {
		return nil, err
	}
	handler := routes.Compile(caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return errNoHandler }))
	server, _ := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)

	return func(w http.ResponseWriter, r *http.Request, webhook *inbound.Webhook) error {
		var trip roundTrip
		r = prepareAttempt(r.WithContext(trip.traced(r.Context())), w, server, webhook)
		err := handler.ServeHTTP(w, r)
		switch failure, isCaddys := errors.AsType[caddyhttp.HandlerError](err); {
		case unhandled(r):
			return errNoHandler
		case err == nil:
			return a.checkOwnAnswer(&trip, r, w.Header(), webhook.Source)
		case isCaddys && failure.Err != nil:
			return failure.Err // without the id and the trace that Caddy adds for its own log
		case isCaddys:
			return fmt.Errorf("a handler of the route raised the error %d", failure.StatusCode)
		}
		return err
	}, nil
}

var errNoHandler = fmt.Errorf("%w: the request ran past the end of the destination's route", queue.ErrUnanswered)

// prepareAttempt gives a stored request the context, variables and placeholders that Caddy's handlers
// expect.
func prepareAttempt(r *http.Request, w http.ResponseWriter, server *caddyhttp.Server, webhook *inbound.Webhook) *http.Request {
	placeholders := caddy.NewReplacer()
	ctx := context.WithValue(r.Context(), attemptKey{}, true)
	// The request came through no listener, but {http.request.local} needs an address.
	ctx = context.WithValue(ctx, http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	r = caddyhttp.PrepareRequest(r.WithContext(ctx), placeholders, w, server)
	// The stored X-Forwarded headers can be trusted: any that came from an untrusted client were removed
	// before the request was stored.
	caddyhttp.SetVar(r.Context(), caddyhttp.TrustedProxyVarKey, true)
	caddyhttp.SetVar(r.Context(), caddyhttp.ClientIPVarKey, webhook.ClientIP)
	caddyhttp.SetVar(r.Context(), "start_time", time.Now())
	setPlaceholders(placeholders, &webhook.Receipt)
	placeholders.Map(emptyUntilVerified)
	return r
}
