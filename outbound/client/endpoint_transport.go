package client

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

const (
	// maxEndpointTransports is for how many endpoints a Client keeps connections and a token of their own.
	maxEndpointTransports = 4096
	// endpointTransportTTL is how long an endpointTransport is kept after its last attempt. That also removes
	// the one of an endpoint that another node has deleted.
	endpointTransportTTL = time.Hour
)

// An endpointTransport is the connections and the OAuth token of one endpoint that has its own TLS, OAuth
// or timeout. No other endpoint uses them, not even one with the same settings.
type endpointTransport struct {
	// madeFor and oauth are the settings that it was made from.
	madeFor transportSettings
	oauth   outbound.OAuth

	pool *pool
	// tokens is nil without OAuth.
	tokens *tokenSource
	unused *time.Timer
}

type transportSettings struct {
	kind    outbound.Kind
	url     string
	timeout time.Duration
	tls     outbound.TLS
}

func transportSettingsOf(e *outbound.Endpoint) transportSettings {
	return transportSettings{e.Kind, e.URL, e.Timeout, e.Secrets.TLS}
}

func (a *endpointTransport) fits(e *outbound.Endpoint) bool {
	return a.madeFor == transportSettingsOf(e) && a.oauth.Equal(e.Secrets.OAuth)
}

func (c *Client) newEndpointTransport(e *outbound.Endpoint) (*endpointTransport, error) {
	own, config := e.Secrets.TLS, c.tlsConfig(new(tls.Certificate))
	if own.ClientKey != "" {
		pair, err := own.KeyPair()
		if err != nil {
			return nil, errUnusableKey
		}
		config = c.tlsConfig(&pair)
	}
	dialer := *c.dialer(e.Kind)
	dialer.Timeout = c.timeout(e)

	a := &endpointTransport{madeFor: transportSettingsOf(e), oauth: e.Secrets.OAuth}
	if !a.oauth.IsZero() {
		// A private receiver often has a public token server, which the system's authorities vouch for.
		tokenConfig := config.Clone()
		if own.CACertificate != "" {
			tokenConfig.RootCAs = c.systemRoots()
			tokenConfig.RootCAs.AppendCertsFromPEM([]byte(own.CACertificate))
		}
		transport := tokenTransport{c, e.Kind, c.newPool(&dialer, tokenConfig, 0)}
		a.tokens = newTokenSource(clientCredentials(a.oauth, transport), dialer.Timeout)
	}
	if own.CACertificate != "" {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM([]byte(own.CACertificate))
	}
	a.pool = c.newPool(&dialer, config, c.settings.EndpointConcurrency)
	return a, nil
}

// systemRoots returns a copy of the authorities that are trusted by default.
func (c *Client) systemRoots() *x509.CertPool {
	if c.roots != nil {
		return c.roots.Clone()
	}
	if roots, err := x509.SystemCertPool(); err == nil {
		return roots
	}
	return x509.NewCertPool()
}

// A tokenTransport calls a token URL under the same rules as its endpoint's URL.
type tokenTransport struct {
	client *Client
	kind   outbound.Kind
	pool   *pool
}

func (t tokenTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	outbound.EscapeURL(req.URL)
	if err := t.client.checkTarget(t.kind, req, time.Now()); err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", t.client.settings.UserAgent)
	req.Header.Set("Accept", "application/json")
	return t.pool.send(req, negotiated)
}

// A transportCache has the endpointTransport of each endpoint that has lately needed one.
type transportCache struct {
	mu         sync.Mutex
	byEndpoint *simplelru.LRU[outbound.ID, *endpointTransport]
}

func newTransportCache() *transportCache {
	byEndpoint, _ := simplelru.NewLRU(maxEndpointTransports, func(_ outbound.ID, a *endpointTransport) { // fails only for a size below 1
		a.unused.Stop()
		go a.pool.close() // closing a TLS connection writes to it, which can block
	})
	return &transportCache{byEndpoint: byEndpoint}
}

// get returns the transport for an endpoint's present settings, and drops one for earlier settings.
func (c *transportCache) get(e *outbound.Endpoint, create func(*outbound.Endpoint) (*endpointTransport, error)) (*endpointTransport, error) {
	if a := c.keep(e, nil); a != nil {
		return a, nil
	}
	made, err := create(e) // without the lock, as it parses keys
	if err != nil {
		return nil, err
	}
	return c.keep(e, made), nil
}

// keep returns the cached transport that fits an endpoint. If there is none, it adds and returns made,
// which may be nil.
func (c *transportCache) keep(e *outbound.Endpoint, made *endpointTransport) *endpointTransport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a, ok := c.byEndpoint.Get(e.ID); ok && a.fits(e) {
		a.unused.Reset(endpointTransportTTL)
		return a
	}
	if id := e.ID; made != nil {
		made.unused = time.AfterFunc(endpointTransportTTL, func() { c.forget(id) })
		c.byEndpoint.Remove(id)
		c.byEndpoint.Add(id, made)
	}
	return made
}

func (c *transportCache) forget(endpoint outbound.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byEndpoint.Remove(endpoint)
}

func (c *transportCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byEndpoint.Purge()
}
