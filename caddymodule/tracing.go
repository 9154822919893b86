package caddymodule

import (
	"context"
	"net/http"
	"net/http/httptest"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.opentelemetry.io/otel/trace"

	"github.com/caddywebhooks/caddy-webhooks/internal/tracing"
)

// traceAttempts turns on the tracing of attempts if the config has Caddy's tracing directive.
func traceAttempts(ctx caddy.Context) error {
	app, err := ctx.AppIfConfigured("http")
	if err != nil {
		return nil //nolint:nilerr // a config without sites traces nothing
	}
	for _, server := range app.(*caddyhttp.App).Servers {
		handler := findTracing(server.Routes)
		for _, named := range server.NamedRoutes {
			if handler == nil {
				handler = findTracing(caddyhttp.RouteList{*named})
			}
		}
		if handler != nil {
			return useProviderOf(handler, server)
		}
	}
	return nil
}

func findTracing(routes caddyhttp.RouteList) caddyhttp.MiddlewareHandler {
	for _, route := range routes {
		for _, handler := range route.Handlers {
			if module, ok := handler.(caddy.Module); ok && module.CaddyModule().ID == "http.handlers.tracing" {
				return handler
			}
			if inner, ok := handler.(*caddyhttp.Subroute); ok {
				if found := findTracing(inner.Routes); found != nil {
					return found
				}
			}
		}
	}
	return nil
}

// useProviderOf passes the TracerProvider of Caddy's tracing handler to package tracing. Caddy exposes
// that provider only through a request's span, and after a restart attempts begin before any request
// arrives. So this sends the handler a synthetic request, in a trace that is not sampled.
func useProviderOf(handler caddyhttp.MiddlewareHandler, server *caddyhttp.Server) error {
	unsampled := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}})
	r := httptest.NewRequestWithContext(trace.ContextWithRemoteSpanContext(context.Background(), unsampled), http.MethodGet, "/", nil)
	w := httptest.NewRecorder()
	return handler.ServeHTTP(w, caddyhttp.PrepareRequest(r, caddy.NewReplacer(), w, server), caddyhttp.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) error {
		tracing.Use(trace.SpanFromContext(r.Context()).TracerProvider())
		return nil
	}))
}
