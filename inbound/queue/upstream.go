package queue

import (
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
)

const (
	// idleConnections is above any concurrency that one app is likely to be given.
	idleConnections = 1024
	idleTimeout     = 2 * time.Minute
	// maxDrain is how much of an answer is read, so that its connection can be used again.
	maxDrain = 64 << 10
	// proxyVia is the Via entry that Caddy's reverse_proxy adds to a request and to its answer.
	proxyVia = "1.1 Caddy"
)

// An Upstream is an app that a destination names by its URL. The app sees each request as if it had come through
// Caddy's reverse_proxy, but a plain HTTP client sends it, which takes much less processor time: see
// docs/performance.md.
type Upstream struct {
	url       *url.URL
	address   string
	transport *http.Transport
}

// NewUpstream returns the Upstream at a URL. It ignores any proxy that the environment names.
func NewUpstream(u *url.URL) *Upstream {
	return &Upstream{u, inbound.AddressOf(u), &http.Transport{
		DialContext:         (&net.Dialer{Timeout: inbound.DefaultSettings().Timeout}).DialContext,
		TLSHandshakeTimeout: inbound.DefaultSettings().Timeout,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     idleTimeout,
	}}
}

// Close closes each connection once no attempt uses it.
func (u *Upstream) Close() { u.transport.CloseIdleConnections() }

// Forward sends a stored request, whose headers it changes, and writes the app's answer to w.
// It returns as soon as the request's context ends.
func (u *Upstream) Forward(w http.ResponseWriter, r *http.Request) error {
	u.direct(r)
	res, err := u.transport.RoundTrip(r)
	if err != nil {
		return err
	}
	defer func() { _ = res.Body.Close() }()
	header := w.Header()
	maps.Copy(header, res.Header)
	header.Add("Via", proxyVia)
	if res.StatusCode == http.StatusSwitchingProtocols {
		return nil // no upgrade was asked for, and its body is the bare connection
	}
	if w.WriteHeader(res.StatusCode); res.Body != http.NoBody {
		// The status has decided the attempt, so a body that is cut short is kept as it is.
		_, _ = io.CopyN(w, res.Body, httpresult.MaxResponse)
		_, _ = io.CopyN(io.Discard, res.Body, maxDrain)
	}
	return nil
}

// direct turns the request that a server would be handed into the one that a proxy sends on.
func (u *Upstream) direct(r *http.Request) {
	r.URL = new(*r.URL)
	if r.URL.Scheme, r.URL.Host = u.url.Scheme, u.address; u.url.Scheme == "https" {
		r.Host = u.url.Host // a server with TLS may refuse a Host that its certificate does not have
	}
	if r.ContentLength == 0 {
		r.Body = http.NoBody
	}
	if user := u.url.User; user != nil {
		password, _ := user.Password()
		r.SetBasicAuth(user.Username(), password)
	}
	// An empty User-Agent keeps net/http from adding its own.
	r.Header.Set("User-Agent", r.Header.Get("User-Agent"))
	r.Header.Add("Via", proxyVia)
	delete(r.Header, "Alt-Svc") // the other hop-by-hop headers are never stored
	// The stored X-Forwarded-For can be trusted: one that came from an untrusted client was removed before the request
	// was stored.
	if host, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
		ip, _, _ := strings.Cut(host, "%") // an IPv6 zone means nothing to the app
		if prior := strings.Join(r.Header["X-Forwarded-For"], ", "); prior != "" {
			ip = prior + ", " + ip
		}
		r.Header.Set("X-Forwarded-For", ip)
	}
}
