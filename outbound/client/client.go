// Package client makes attempts: it signs and sends a delivery, keeps
// customers' URLs away from private addresses, and names what went wrong.
//
// Start at Client.Send. request.go builds the request and pool.go carries it. An
// endpoint with its own TLS, OAuth or timeout has a pool and a token to itself (endpoint_transport.go).
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// maxDrain is how much of an answer is read, to use its connection again.
const maxDrain = 64 << 10

// A Client sends with one config's settings. It is safe for concurrent use.
type Client struct {
	settings *outbound.Settings
	legacy   *verifier.HMACSigner // nil without a legacy signature
	roots    *x509.CertPool       // nil for the system's
	guard    *guard
	names    *nameCache // nil without an egress proxy

	// guarded checks each address that it dials, and direct does not. With an egress proxy both are direct, as
	// only the proxy is dialled.
	direct, guarded *net.Dialer
	// Customers' and declared endpoints have separate pools, so that a customer's attempt never reuses a
	// connection whose address the guard did not check.
	customers, declared *pool
	ownTransports       *transportCache
	modes               *lru.Cache[resource, mode]
}

// New returns a Client. ownPort reports whether an address is one of this
// process's listeners that customers must never reach.
func New(settings *outbound.Settings, ownPort func(netip.AddrPort) bool) *Client {
	return newWithRoots(settings, ownPort, nil)
}

func newWithRoots(settings *outbound.Settings, ownPort func(netip.AddrPort) bool, roots *x509.CertPool) *Client {
	c := &Client{settings: settings, roots: roots, guard: &guard{settings.AllowHTTP, settings.AllowDestinations, ownPort},
		direct: &net.Dialer{Timeout: settings.Timeout}, ownTransports: newTransportCache()}
	c.modes, _ = lru.New[resource, mode](rememberedModes) // fails only for a size below 1
	if settings.LegacySignature != nil {
		c.legacy, _ = verifier.NewHMACSigner(*settings.LegacySignature) // checked when the config loaded
	}
	config := c.tlsConfig(new(tls.Certificate))
	c.declared = c.newPool(c.direct, config, settings.MaxConcurrency)
	if settings.EgressProxy == nil {
		c.guarded = &net.Dialer{Timeout: settings.Timeout, Control: c.guard.control}
		c.customers = c.newPool(c.guarded, config, settings.MaxConcurrency)
	} else {
		c.guarded, c.customers, c.names = c.direct, c.declared, newNameCache(settings.Timeout)
	}
	return c
}

func (c *Client) dialer(kind outbound.Kind) *net.Dialer {
	if kind == outbound.Customer {
		return c.guarded
	}
	return c.direct
}

func (c *Client) timeout(e *outbound.Endpoint) time.Duration {
	return cmp.Or(e.Timeout, c.settings.Timeout)
}

// Close closes each connection once no attempt uses it, and drops all tokens.
func (c *Client) Close() {
	c.customers.close()
	c.declared.close()
	c.ownTransports.clear()
}

// Forget drops the connections and the token that an endpoint has to itself. It does not block.
func (c *Client) Forget(endpoint outbound.ID) { c.ownTransports.forget(endpoint) }

// CheckURL reads a customer's URL, and refuses what it can without a lookup.
// The error is in words for the customer.
func (c *Client) CheckURL(text string) (*url.URL, error) {
	u, err := outbound.ParseURL(text)
	if err != nil {
		return nil, err
	}
	return u, c.guard.checkURL(u)
}

// checkTarget refuses, for a customer, what the guard can tell without dialling.
// The settings may have become stricter since the URL was given.
func (c *Client) checkTarget(kind outbound.Kind, req *http.Request, now time.Time) error {
	if kind != outbound.Customer {
		return nil
	}
	if err := c.guard.checkURL(req.URL); err != nil || c.names == nil {
		return err
	}
	return c.guard.checkName(req.Context(), req.URL, c.names, now)
}

// RoundTrip sends a request without a body under the guard of a customer's URL. It follows no redirect.
func (c *Client) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := c.checkTarget(outbound.Customer, req, time.Now()); err != nil {
		return nil, err
	}
	return c.customers.send(req, negotiated)
}

// Send makes one attempt. It returns within the timeout, whatever the endpoint and its token server do.
func (c *Client) Send(ctx context.Context, e *outbound.Endpoint, webhookID string, content *outbound.Content) httpresult.Result {
	began, timeout := time.Now(), c.timeout(e)
	askedForCertificate := new(atomic.Bool)
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, certificateRequestKey{}, askedForCertificate), timeout)
	defer cancel()

	result, err := c.attempt(ctx, e, verifier.Message{ID: webhookID, Time: began, Body: content.Payload}, content.ContentType)
	if err != nil {
		result = explain(err, timeout)
	}
	// In TLS 1.3 a server refuses a certificate after the handshake, and the reset of
	// the connection can overtake the alert that says so.
	if result.Cause == httpresult.CauseConnection && askedForCertificate.Load() {
		result.Response = append(result.Response, " It had asked for a client certificate: check that the endpoint has one that it accepts."...)
	}
	result.Duration = time.Since(began)
	return result
}

func (c *Client) attempt(ctx context.Context, e *outbound.Endpoint, m verifier.Message, contentType string) (result httpresult.Result, err error) {
	req, firstMode, err := c.request(ctx, e, m, contentType)
	if err != nil {
		return result, err
	}
	if !e.HasOwnTransport() && e.Kind == outbound.Customer {
		return exchange(c.customers, req, firstMode)
	} else if !e.HasOwnTransport() {
		return exchange(c.declared, req, firstMode)
	}

	own, err := c.ownTransports.get(e, c.newEndpointTransport)
	if err != nil {
		return result, err
	}
	if own.tokens == nil {
		return exchange(own.pool, req, firstMode)
	}
	token, err := own.tokens.get(ctx)
	if err != nil {
		return result, tokenFailure{err}
	}
	replaceHeader(req.Header, "Authorization", "Bearer "+token.value)
	if result, err = exchange(own.pool, req, firstMode); err == nil {
		own.tokens.answered(token, result.Status)
		result.Response = hideToken(result.Response, token.value)
		result.Location = string(hideToken([]byte(result.Location), token.value))
	}
	return result, err
}

func exchange(p *pool, req *http.Request, firstMode mode) (httpresult.Result, error) {
	res, err := p.send(req, firstMode)
	if err != nil {
		return httpresult.Result{}, err
	}
	defer func() { _ = res.Body.Close() }()
	result := httpresult.Answered(res.StatusCode, res.Header)
	// The body of a 101 is the bare connection, which no timeout would end.
	if res.Body != http.NoBody && res.StatusCode != http.StatusSwitchingProtocols {
		// The status has decided the attempt: a body cut short is kept as it is.
		result.Response, _ = io.ReadAll(io.LimitReader(res.Body, httpresult.MaxResponse))
		_, _ = io.CopyN(io.Discard, res.Body, maxDrain)
	}
	return result, nil
}
