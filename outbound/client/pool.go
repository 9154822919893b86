package client

import (
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	maxHeaderBytes = 64 << 10
	idleTimeout    = 30 * time.Second
	// rememberedModes is for how many URLs a Client remembers that they need a fallback.
	rememberedModes = 4096
)

// A mode is a choice of HTTP version and TLS renegotiation. Each is the fallback for a server that refuses
// those before it.
type mode int

const (
	// negotiated is HTTP/2 if the server offers it.
	negotiated mode = iota
	http1Only
	// singleUse lets the server renegotiate TLS as often as it likes, which costs
	// processor time. So the connection ends with its one request.
	singleUse
	modeCount
)

// A resource is a URL without its query. Modes are remembered by resource, because IIS can require another
// for each path.
type resource struct{ host, path string }

// A pool is the connections that were made with one dialer and one TLS config. It follows no redirect.
type pool struct {
	transports [modeCount]*http.Transport
	modes      *lru.Cache[resource, mode]
}

// certificateRequestKey is that of an *atomic.Bool in an attempt's context, which is
// set if a server asks for a client certificate.
type certificateRequestKey struct{}

// tlsConfig returns one that shows a certificate, which may be empty, to each server that asks.
// With Config.Certificates, Go would keep it from a server that does not list its issuer.
func (c *Client) tlsConfig(own *tls.Certificate) *tls.Config {
	return &tls.Config{RootCAs: c.roots, GetClientCertificate: func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if asked, ok := request.Context().Value(certificateRequestKey{}).(*atomic.Bool); ok {
			asked.Store(true)
		}
		return own, nil
	}}
}

// newPool returns a pool that keeps up to idle connections open in each mode.
func (c *Client) newPool(dialer *net.Dialer, config *tls.Config, idle int) *pool {
	p := &pool{modes: c.modes}
	for m := range modeCount {
		t := &http.Transport{
			Proxy:                  http.ProxyURL(c.settings.EgressProxy),
			OnProxyConnectResponse: refusedByProxy,
			DialContext:            dialer.DialContext,
			TLSClientConfig:        config.Clone(),
			TLSHandshakeTimeout:    dialer.Timeout,
			ForceAttemptHTTP2:      m == negotiated,
			HTTP2:                  &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second},
			DisableKeepAlives:      m == singleUse || idle == 0,
			MaxIdleConns:           idle,
			MaxIdleConnsPerHost:    idle,
			IdleConnTimeout:        idleTimeout,
			MaxResponseHeaderBytes: maxHeaderBytes,
			DisableCompression:     true,
		}
		if t.TLSClientConfig.Renegotiation = tls.RenegotiateOnceAsClient; m == singleUse {
			t.TLSClientConfig.Renegotiation = tls.RenegotiateFreelyAsClient
		}
		if proxy := c.settings.EgressProxy; proxy != nil && proxy.Scheme == "https" {
			// Otherwise net/http would check the proxy against an endpoint's
			// authority, and show it that endpoint's certificate.
			t.DialTLSContext = (&tls.Dialer{NetDialer: dialer, Config: &tls.Config{RootCAs: c.roots}}).DialContext
		}
		p.transports[m] = t
	}
	return p
}

// close closes each connection once no request uses it.
func (p *pool) close() {
	for _, t := range p.transports {
		t.CloseIdleConnections()
	}
}

// send makes a request in mode m, or in the later one that its server turns out to need.
func (p *pool) send(req *http.Request, m mode) (*http.Response, error) {
	if req.URL.Scheme != "https" {
		return p.transports[negotiated].RoundTrip(req)
	}
	to := resource{req.URL.Host, req.URL.Path}
	known, _ := p.modes.Peek(to)
	for m = max(m, known); ; {
		res, err := p.transports[m].RoundTrip(req)
		if err == nil || fallback(err) <= m {
			return res, err
		}
		m = fallback(err)
		p.modes.Add(to, m)
		if req = req.Clone(req.Context()); req.GetBody != nil {
			req.Body, _ = req.GetBody() // a body in memory cannot fail
		}
	}
}

// fallback returns the mode that an error calls for. Neither net/http nor
// crypto/tls exports a type for these errors.
func fallback(err error) mode {
	switch text := err.Error(); {
	case strings.Contains(text, "HTTP_1_1_REQUIRED"):
		return http1Only
	case strings.Contains(text, "local error: tls: no renegotiation"):
		return singleUse
	}
	return negotiated
}
