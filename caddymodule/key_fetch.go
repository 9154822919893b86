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

// fetchedKeys is shared by all configs. After a reload, providers' keys are therefore still cached, and
// not subject to the limit on fetching unknown keys.
var fetchedKeys = verifier.NewKeyCache()

// A keyTransport fetches providers' keys in the way that customers' URLs are called: through the address
// guard, and through webhook_dispatch's egress_proxy if there is one.
type keyTransport struct {
	// client is created at the first fetch, because webhook_dispatch may be provisioned after webhook_verify.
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
