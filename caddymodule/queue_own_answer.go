package caddymodule

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/caddywebhooks/caddy-webhooks/inbound/gate"
	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
)

// A destination's address may lead back to this same Caddy, which then gives an empty answer that is not an app's:
// a 200 because no site takes the request, or a duplicate's answer from the webhook_verify that first passed it.
// This file detects both by the address that the attempt was sent to. queue_via.go detects a loop by any address.

// A roundTrip records the peer address and the Host header with which an attempt was last proxied.
type roundTrip struct {
	mu   sync.Mutex
	peer net.Addr
	host string
}

func (t *roundTrip) traced(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.peer = info.Conn.RemoteAddr()
		},
		WroteHeaderField: func(name string, values []string) {
			if name == "Host" || name == ":authority" {
				t.mu.Lock()
				defer t.mu.Unlock()
				t.host = values[0]
			}
		},
	})
}

// checkOwnAnswer returns an error if an attempt's empty answer came from this process and not from an app.
func (a *App) checkOwnAnswer(trip *roundTrip, r *http.Request, answer http.Header, source string) error {
	trip.mu.Lock()
	peer, host := trip.peer, trip.host
	trip.mu.Unlock()
	if answer.Get("Content-Length") != "0" || peer == nil {
		return nil
	}
	outcome := a.sites().Simulate(func(s *caddyhttp.Server) bool { return listensAt(s, peer) }, host, r.URL)
	// If the routes allow both an answer and no answer, decide by the headers. Caddy's own empty 200 has no
	// Content-Type. Each proxy adds a Via, so a second Via, beside the one from the attempt's own proxy, means
	// that a site proxied the request.
	bare := answer.Get("Content-Type") == "" && len(answer["Via"]) <= 1
	switch duplicate := answer.Get(gate.DuplicateHeader) != ""; {
	case duplicate && slices.Contains(outcome.Sources, source):
		return fmt.Errorf("%w: %s is this Caddy itself, and the request came back to the webhook_verify that had passed it. "+
			"Give the app's own address", queue.ErrUnanswered, peer)
	case !duplicate && outcome.Unanswered && (bare || !outcome.Answered):
		return fmt.Errorf("%w: %s is this Caddy itself, and none of its sites takes this path with the host name %q. "+
			"Give the app's own address, or a route whose reverse_proxy has header_up Host <the site's name>", queue.ErrUnanswered, peer, host)
	}
	return nil
}

// listensAt reports whether a connection to peer ends at one of this process's servers.
func listensAt(server *caddyhttp.Server, peer net.Addr) bool {
	return slices.ContainsFunc(server.Listeners(), func(l net.Listener) bool {
		to, isTCP := peer.(*net.TCPAddr)
		own, _ := l.Addr().(*net.TCPAddr)
		if !isTCP || own == nil {
			return l.Addr().String() == peer.String()
		}
		addr := to.AddrPort().Addr().Unmap()
		return own.Port == to.Port && (own.IP.Equal(to.IP) || own.IP.IsUnspecified() && (addr.IsLoopback() || isLocalCached(addr)))
	})
}

// foreignAddrs has the time at which each address was last found not to be one of this machine's.
var foreignAddrs, _ = lru.New[netip.Addr, time.Time](1024) // fails only for a size below 1

// isLocalCached is isLocal, with a negative answer kept for a second. Listing the interfaces takes system
// calls. Without the cache they would be made for every attempt at an app on another machine that has the
// same port as one of Caddy's sites.
func isLocalCached(addr netip.Addr) bool {
	if checked, _ := foreignAddrs.Get(addr); time.Since(checked) < time.Second {
		return false
	}
	local := isLocal(addr)
	if !local {
		foreignAddrs.Add(addr, time.Now())
	}
	return local
}
