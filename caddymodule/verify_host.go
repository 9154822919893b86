package caddymodule

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/gate"
)

// gateHost implements gate.Host, through which package gate uses Caddy without importing it.
type gateHost struct{ app *App }

func (h gateHost) Enter(ctx context.Context) (gate.Stores, func(), error) {
	handle, err := h.app.stores.acquire(ctx)
	if err != nil {
		return gate.Stores{}, nil, err
	}
	stores := gate.Stores{IDs: handle.ids}
	if handle.service != nil {
		stores.Queue, stores.Tenants = handle.service.Queue, handle.service.Tenants
	}
	return stores, handle.release, nil
}

func (gateHost) Origin(r *http.Request) (o gate.Origin) {
	o.URL = r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).URL
	o.ClientIP, _ = caddyhttp.GetVar(r.Context(), caddyhttp.ClientIPVarKey).(string)
	o.TrustedProxy, _ = caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool)
	return o
}

func (gateHost) Verified(r *http.Request, receipt *inbound.Receipt) {
	setPlaceholders(placeholdersOf(r), receipt)
	// The gate may have removed a secret from the original URL's query. Caddy has a second copy of that URL as
	// text, which {http.request.orig_uri} would show, so override the placeholder.
	original := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	if _, query, _ := strings.Cut(original.RequestURI, "?"); query != original.URL.RawQuery {
		placeholdersOf(r).Set("http.request.orig_uri", original.URL.RequestURI())
	}
}

func (gateHost) Unhandled(r *http.Request) bool { return unhandled(r) }

func (gateHost) Failure(err error) (status int, cause error) {
	failure, _ := errors.AsType[caddyhttp.HandlerError](err)
	return failure.StatusCode, failure.Err
}

func (gateHost) Exit() context.Context { return exitDue }

// unhandled reports whether a request has run past the last of Caddy's handlers.
func unhandled(r *http.Request) bool { return caddyhttp.GetVar(r.Context(), "unhandled") != nil }

func placeholdersOf(r *http.Request) *caddy.Replacer {
	return r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
}

func setPlaceholders(placeholders *caddy.Replacer, receipt *inbound.Receipt) {
	placeholders.Set("http.webhook.id", receipt.WebhookID)
	placeholders.Set("http.webhook.source", receipt.Source)
	placeholders.Set("http.webhook.tenant", receipt.Tenant)
	placeholders.Set("http.webhook.type", receipt.EventType)
}

// emptyUntilVerified gives the empty string for each {http.webhook.*} placeholder that has not been set.
// Without it, header_up would send the placeholder's own text to the app.
func emptyUntilVerified(name string) (any, bool) {
	return "", strings.HasPrefix(name, "http.webhook.")
}
