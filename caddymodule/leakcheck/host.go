package leakcheck

import (
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// senderHost is the value of a Host header that is passed on as it came.
const senderHost = "{http.request.hostport}"

// A hostHeader is the Host header that an upstream gets. The zero value stands for an unknown one, which
// could be any.
type hostHeader struct {
	name string
	site *site
	// isSet is true if header_up chose the name, and false if it is the site's own name.
	isSet bool
}

// mayBeSameApp reports whether one upstream may route both Host headers to the same app. Most apps answer
// to any name, so two different names imply two apps only if header_up has set one of them. If both come
// from the same site, header_up must have set both.
func (h hostHeader) mayBeSameApp(other hostHeader) bool {
	switch {
	case h.name == "" || other.name == "" || h.name == other.name:
		return true
	case h.site == other.site:
		return !h.isSet || !other.isSet
	}
	return !h.isSet && !other.isSet
}

// unlessAddress returns h, or the unknown header if h is merely an address of the upstream. Such a Host
// leads to the upstream's default app, which could be any.
func (h hostHeader) unlessAddress(upstream string) hostHeader {
	if h.name == hostName(upstream) || h.name == "localhost" || net.ParseIP(h.name) != nil {
		return hostHeader{}
	}
	return h
}

// hostHeader returns the Host header that an upstream gets for r, from a handler that is configured to
// send value.
func (w *walk) hostHeader(r request, value string) hostHeader {
	if value == senderHost || value == "{http.request.host}" {
		if w.site.manyHosts || r.hostChanged {
			return hostHeader{}
		}
		return hostHeader{name: hostName(w.site.host), site: w.site}
	}
	if value = strings.TrimSpace(caddy.NewReplacer().ReplaceKnown(value, "")); strings.Contains(value, "{") {
		return hostHeader{}
	}
	return hostHeader{name: hostName(value), site: w.site, isSet: true}
}

func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.Trim(host, "[]."))
}

// proxyHost returns the Host that a reverse_proxy sends, or "" if that says
// nothing about which app gets the request.
func proxyHost(ops *headers.Handler, transport any) string {
	host := senderHost
	if ops != nil {
		host = hostAfter(ops.Request)
	}
	// Over TLS, Caddy sends the upstream's address by default. FastCGI picks the app by its root.
	plain, isHTTP := transport.(*reverseproxy.HTTPTransport)
	if transport != nil && (!isHTTP || plain.TLS != nil && host == senderHost) {
		return ""
	}
	return host
}

// hostAfter returns the Host header after ops have been applied, or "" if they edit it in any other way
// than by setting it.
func hostAfter(ops *headers.HeaderOps) string {
	if ops == nil {
		return senderHost
	}
	mayBeHost := func(field string) bool {
		return strings.EqualFold(strings.Trim(field, "*"), "Host") || field == "*" || strings.Contains(field, "{")
	}
	edited := slices.Concat(ops.Delete, slices.Collect(maps.Keys(ops.Add)), slices.Collect(maps.Keys(ops.Replace)))
	setFields := slices.DeleteFunc(slices.Collect(maps.Keys(ops.Set)), func(field string) bool { return !mayBeHost(field) })
	switch {
	case slices.ContainsFunc(edited, mayBeHost):
	case len(setFields) == 0:
		return senderHost
	case len(setFields) == 1 && strings.EqualFold(setFields[0], "Host") && len(ops.Set[setFields[0]]) == 1:
		return ops.Set[setFields[0]][0]
	}
	return ""
}
