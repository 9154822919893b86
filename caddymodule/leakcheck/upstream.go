package leakcheck

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy/fastcgi"
)

// A proxy is a reverse_proxy handler. php_fastcgi and forward_auth are adapted to one too.
type proxy struct {
	upstreams []string
	// host is the Host header that it sends, with placeholders.
	host      string
	rewriter  rewriter
	responses []responseHandler
	// isForwardAuth is set for forward_auth, which never sends the webhook itself.
	isForwardAuth bool
	fastCGI       *fastcgi.Transport
}

// A forwarder is a handler that gets a webhook to the app: a proxy or a queue.
type forwarder interface {
	step
	// firstLine returns the directive's first line, without a matcher.
	firstLine() string
}

const proxyDirective = "reverse_proxy"

func (p *proxy) firstLine() string {
	directive := proxyDirective
	if p.fastCGI != nil {
		directive = "php_fastcgi"
	}
	return directive + " " + strings.Join(p.upstreams, " ")
}

// A responseHandler is a handle_response or replace_status.
type responseHandler struct {
	onFailure bool
	status    int
	routes    subroute
}

func (rd *reader) proxy(h *reverseproxy.Handler) *proxy {
	p := &proxy{
		rewriter:      rd.rewriter(h.Rewrite),
		responses:     rd.responseHandlers(h.HandleResponse),
		isForwardAuth: h.Rewrite != nil && h.Rewrite.Method == http.MethodGet,
	}
	for _, upstream := range h.Upstreams {
		if upstream != nil {
			p.upstreams = append(p.upstreams, address(upstream.Dial))
		}
	}
	var dynamic, transport any = h.DynamicUpstreams, h.Transport
	if h.DynamicUpstreamsRaw != nil {
		dynamic = decodeInline("http.reverse_proxy.upstreams", "source", h.DynamicUpstreamsRaw)
	}
	if name, ok := dynamic.(fmt.Stringer); ok {
		p.upstreams = append(p.upstreams, address(name.String()))
	}
	if h.TransportRaw != nil {
		transport = decodeInline("http.reverse_proxy.transport", "protocol", h.TransportRaw)
	}
	p.fastCGI, _ = transport.(*fastcgi.Transport)
	p.host = proxyHost(h.Headers, transport)
	return p
}

// address normalises an upstream's address, so that different ways of writing it compare equal.
func address(dial string) string {
	dial = strings.TrimPrefix(strings.TrimSpace(caddy.NewReplacer().ReplaceKnown(dial, "")), "tcp/")
	host, port, err := net.SplitHostPort(dial)
	if err != nil {
		return dial
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	if slices.Contains([]string{"", "127.0.0.1", "::1", "0.0.0.0", "::"}, host) {
		host = "localhost"
	}
	return net.JoinHostPort(host, cmp.Or(port, "80"))
}

func (rd *reader) responseHandlers(list []caddyhttp.ResponseHandler) (handlers []responseHandler) {
	// The first handler that matches is the only one to run.
	taken := map[int]bool{}
	for _, from := range list {
		to := responseHandler{status: statusOf(from.StatusCode), routes: rd.routes(from.Routes)}
		match := cmp.Or(from.Match, new(caddyhttp.ResponseMatcher))
		byStatus, byHeader := caddyhttp.ResponseMatcher{StatusCode: match.StatusCode}, len(match.Headers) > 0
		// A handler that matches only on a header acts at the app's request, so it does not count as running on a
		// failure.
		for status := 300; status < 600 && (!byHeader || len(match.StatusCode) > 0); status++ {
			if !taken[status] && byStatus.Match(status, nil) {
				to.onFailure, taken[status] = true, !byHeader
			}
		}
		handlers = append(handlers, to)
	}
	return handlers
}

// statusOf returns 0 for a placeholder.
func statusOf(code caddyhttp.WeakString) int {
	status, _ := strconv.Atoi(code.String())
	return status
}

func succeeds(status int) bool { return status/100 == 2 }
