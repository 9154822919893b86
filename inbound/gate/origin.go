package gate

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
)

// An Origin is where a request came from.
type Origin struct {
	// URL is as the sender has it, before any rewrite.
	URL *url.URL
	// ClientIP is the sender's address. It is taken from X-Forwarded-For if the
	// request came through a TrustedProxy.
	ClientIP     string
	TrustedProxy bool
}

// senderURL tells the endpoints of a source apart. It leaves out the scheme and
// the port, in which the nodes of a cluster may differ.
func (o Origin) senderURL(r *http.Request) string {
	return o.senderHost(r) + o.URL.Path + "?" + o.URL.RawQuery
}

// senderHost is the host name that the sender used, or "" if a trusted proxy
// has replaced it with this node's IP address and does not say what it was.
func (o Origin) senderHost(r *http.Request) string {
	host := hostName(r.Host)
	if !o.TrustedProxy {
		return host
	}
	if forwarded := o.forwarded(r, "X-Forwarded-Host"); forwarded != "" {
		return hostName(forwarded)
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return ""
	}
	return host
}

// forwarded returns what a trusted proxy says of the sender's request in a header, or "".
// Each proxy in a chain may add what it was asked for, so the first value is the sender's.
func (o Origin) forwarded(r *http.Request, header string) string {
	if !o.TrustedProxy {
		return ""
	}
	first, _, _ := strings.Cut(r.Header.Get(header), ",")
	return strings.TrimSpace(first)
}

func schemeOf(r *http.Request) string {
	if r.TLS == nil {
		return "http"
	}
	return "https"
}

// signedURL is the whole URL that the sender used, which some schemes sign.
func (g *Gate) signedURL(o Origin, r *http.Request) string {
	if g.PublicURL == "" {
		return cmp.Or(o.forwarded(r, "X-Forwarded-Proto"), schemeOf(r)) + "://" + cmp.Or(o.forwarded(r, "X-Forwarded-Host"), r.Host) + o.URL.RequestURI()
	}
	// A path in another spelling than the guarded one stays whole, and so matches no signature.
	guarded := (&url.URL{Path: g.Path.String()}).EscapedPath()
	signed, rest := g.PublicURL, strings.TrimPrefix(r.URL.EscapedPath(), guarded)
	if rest != "" && (rest != "/" || guarded != "") {
		signed = strings.TrimSuffix(signed, "/") + rest
	}
	if o.URL.RawQuery != "" {
		signed += "?" + o.URL.RawQuery
	}
	return signed
}

func hostName(hostPort string) string {
	return strings.ToLower(strings.Trim((&url.URL{Host: hostPort}).Hostname(), "."))
}

// queued returns what the queue keeps of a request. It removes X-Forwarded headers that did not come from a
// trusted proxy, so that those which are stored can be passed on to the app.
func (o Origin) queued(r *http.Request, body []byte) inbound.Request {
	kept := *r
	if kept.Header = r.Header.Clone(); !o.TrustedProxy {
		kept.Header.Del("X-Forwarded-For")
		kept.Header.Del("X-Forwarded-Proto")
		kept.Header.Del("X-Forwarded-Host")
	}
	kept.Header.Set("X-Forwarded-Proto", cmp.Or(kept.Header.Get("X-Forwarded-Proto"), schemeOf(r)))
	kept.Header.Set("X-Forwarded-Host", cmp.Or(kept.Header.Get("X-Forwarded-Host"), r.Host))
	return inbound.Request{RemoteAddr: r.RemoteAddr, ClientIP: o.ClientIP, Head: inbound.HeadOf(&kept), Body: body}
}
