package caddymodule

import (
	"context"
	"net/http"
	"net/netip"
	"sync"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/client"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// fetchedKeys outlives a config, so that a reload does not make a provider's key an unknown one.
var fetchedKeys = verifier.NewKeyCache()

// A keyTransport fetches providers' keys as a customer's URL is called: through the
// address guard, and through the egress_proxy of webhook_dispatch if there is one.
type keyTransport struct {
	// client is made for the first fetch, as only then are all handlers provisioned.
	client func() *client.Client
}

func newKeyTransport(a *App) keyTransport {
	return keyTransport{sync.OnceValue(func() *client.Client {
		settings := outbound.DefaultSettings()
		if a.dispatch != nil {
			settings.EgressProxy = a.dispatch.settings.EgressProxy
		}
		return client.New(&settings, ownPort)
	})}
}

func (t keyTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return t.client().RoundTrip(r)
}

// clientIP returns the address of a request's client, as Caddy has determined it with
// trusted_proxies. It returns the zero Addr for a client on a unix socket.
func clientIP(ctx context.Context) netip.Addr {
	text, _ := caddyhttp.GetVar(ctx, caddyhttp.ClientIPVarKey).(string)
	addr, _ := netip.ParseAddr(text)
	return addr
}
