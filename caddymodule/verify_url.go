package caddymodule

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// senderURL is the URL as the sender has it, before any rewrite. It leaves out
// the scheme and the port, in which the nodes of a cluster may differ.
func senderURL(r *http.Request) string {
	original := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).URL
	return senderHost(r) + original.Path + "?" + original.RawQuery
}

// senderHost is the host name that the sender used, or "" if a trusted proxy
// has replaced it with this node's IP address and does not say what it was.
func senderHost(r *http.Request) string {
	host := hostName(r.Host)
	if trusted, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool); !trusted {
		return host
	}
	// Each proxy in a chain may add the host that it was asked for.
	if first, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Host"), ","); first != "" {
		return hostName(strings.TrimSpace(first))
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return ""
	}
	return host
}

func hostName(hostPort string) string {
	return strings.ToLower(strings.Trim((&url.URL{Host: hostPort}).Hostname(), "."))
}
