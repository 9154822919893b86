package caddymodule

import (
	"errors"
	"net/http"
	"reflect"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/admin/console"
	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

func init() { caddy.RegisterModule(new(Dispatch)) }

// Dispatch is webhook_dispatch. It sends webhooks to customers' URLs, and serves the API and the console.
// Tokens, secrets and URLs take {env.*} and {file.*} placeholders.
type Dispatch struct {
	// The operator's Bearer tokens, each of 16 characters or more. They have the role admin. At least one
	// token is required, here or in NamedTokens.
	Tokens []string `json:"tokens,omitempty"`

	// The operator's tokens that have a name or a role.
	NamedTokens []TokenConfig `json:"named_tokens,omitempty"`

	// How long an attempt may take, including the time to connect. Default: 5s.
	Timeout caddy.Duration `json:"timeout,omitempty"`

	// The waits between a delivery's attempts, each with ±10% of jitter. Default: 5s 30s 2m 10m 30m 1h 2h 4h
	// 8h 12h 20h 24h.
	RetrySchedule []caddy.Duration `json:"retry_schedule,omitempty"`

	// An endpoint is disabled once all its attempts have failed for this long. Default: 5d.
	DisableAfter caddy.Duration `json:"disable_after,omitempty"`

	// The User-Agent header of each attempt. Default: caddy-webhooks/<version>.
	UserAgent string `json:"user_agent,omitempty"`

	// The largest payload, in bytes. Default: 1 MiB. At most 64 MiB.
	MaxPayload int64 `json:"max_payload,omitempty"`

	// How long delivered, abandoned and held deliveries are kept. Default: 30d.
	Retention caddy.Duration `json:"retention,omitempty"`

	// The most attempts in flight on this node. Default: 2048.
	MaxConcurrency int `json:"max_concurrency,omitempty"`

	// The most attempts in flight to one endpoint. Default: 32.
	EndpointConcurrency int `json:"endpoint_concurrency,omitempty"`

	// The most endpoints that one application may have. Default: 50.
	MaxEndpoints int `json:"max_endpoints,omitempty"`

	// Allows customers' URLs to be http as well as https. Default: false.
	AllowHTTP bool `json:"allow_http,omitempty"`

	// Private address ranges that customers' URLs may reach, in CIDR notation. Default: none.
	AllowDestinations []string `json:"allow_destinations,omitempty"`

	// The http, https or socks5 URL of a proxy for all attempts at endpoints. Default: none.
	EgressProxy string `json:"egress_proxy,omitempty"`

	// Ed25519 keys (whsk_…), each of which adds a v2a signature to every attempt. Default: none.
	SigningKeys []string `json:"signing_keys,omitempty"`

	// The prefixes of the three signature headers: webhook, svix, or both. Operational events always use
	// webhook. Default: webhook.
	HeaderNames []string `json:"header_names,omitempty"`

	// An additional signature, sent to each endpoint that has a legacySecret. It has the settings of scheme
	// hmac, but its timestamp and id cannot be in the body. Default: none.
	LegacySignature *verifier.HMAC `json:"legacy_signature,omitempty"`

	// The URL at which webhook_portal is served, for the links that the API makes. Default: none.
	PortalURL string `json:"portal_url,omitempty"`

	// The portal's name, logo and colour, who may frame it, and its public catalogue. Default: see
	// PortalConfig.
	Portal *PortalConfig `json:"portal,omitempty"`

	// A table in the app's database whose rows are published. Default: none.
	Outbox *OutboxConfig `json:"outbox,omitempty"`

	// Where operational events are sent, as signed webhooks. Default: nowhere.
	Notify *NotifyConfig `json:"notify,omitempty"`

	// Endpoints that are defined here and not through the API. The address guard does not apply to their URLs.
	// Default: none.
	Endpoints []EndpointConfig `json:"endpoints,omitempty"`

	app      *App
	site     operatorSite
	tokens   manage.Tokens
	brand    console.Brand
	settings outbound.Settings
}

// NotifyConfig is the receiver of operational events.
type NotifyConfig struct {
	// The receiver's URL. Required.
	URL string `json:"url,omitempty"`
	// The whsec_ secrets. Each adds a signature. Required.
	Secrets []string `json:"secrets,omitempty"`
}

// EndpointConfig is an endpoint that is defined in the config and not through the API.
type EndpointConfig struct {
	// The uid of the endpoint's application, which is created if it does not exist. Required.
	Application string `json:"application,omitempty"`
	// The endpoint's uid within its application. Required.
	UID string `json:"uid,omitempty"`
	// The endpoint's URL. Required.
	URL string `json:"url,omitempty"`
	// The whsec_ secrets. Each adds a signature. Default: a random one, which the API and the console show.
	Secrets []string `json:"secrets,omitempty"`
	// The event types that the endpoint gets: names, or families such as invoice.*. Default: all.
	EventTypes []string `json:"event_types,omitempty"`
	// Sends one message at a time, in the order in which they were published. Default: false.
	Ordered bool `json:"ordered,omitempty"`
	// How long an attempt may take, up to 60s. Default: the dispatcher's timeout.
	Timeout caddy.Duration `json:"timeout,omitempty"`
	// The endpoint's own certificate authority and client certificate. Default: none.
	TLS *TLSConfig `json:"tls,omitempty"`
	// How to get a Bearer token for the endpoint. Default: no token is sent.
	OAuth *OAuthConfig `json:"oauth,omitempty"`
}

// CaddyModule returns the Caddy module information.
func (*Dispatch) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.webhook_dispatch", New: func() caddy.Module { return new(Dispatch) }}
}

// Provision checks the settings, and asks the App for the dispatcher.
func (d *Dispatch) Provision(ctx caddy.Context) (err error) {
	if d.tokens, err = resolveTokens(d.Tokens, d.NamedTokens); err != nil {
		return err
	}
	if d.brand, err = d.Portal.resolve(); err != nil {
		return err
	}
	if d.settings, err = d.resolveSettings(); err != nil {
		return err
	}
	if d.app, err = appFrom(ctx); err != nil {
		return err
	}
	if d.app.location.postgres != "" && len(d.app.keys) == 0 {
		return errors.New("dispatching from store postgres needs an encryption_key, as the database will hold customers' secrets: " +
			"add one to the webhooks global option")
	}
	if other := d.app.dispatch; other != nil && (!reflect.DeepEqual(other.settings, d.settings) || !reflect.DeepEqual(other.tokens, d.tokens) ||
		!reflect.DeepEqual(other.brand, d.brand)) {
		return errors.New("two webhook_dispatch blocks differ, but a store has one dispatcher: " +
			"give them the same settings, such as by importing one snippet")
	}
	d.app.dispatch, d.site = d, newOperatorSite(ctx, d.app, d.tokens)
	return d.app.checkAdminAgrees()
}

// ServeHTTP answers every request that reaches it.
func (d *Dispatch) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	d.site.ServeHTTP(w, r)
	return nil
}

var (
	_ caddy.Provisioner           = (*Dispatch)(nil)
	_ caddyhttp.MiddlewareHandler = (*Dispatch)(nil)
)
