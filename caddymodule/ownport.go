package caddymodule

import (
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// ownPort reports whether an address leads to a listener of this process that customers' URLs must not
// reach. On loopback that is every listener. On other addresses it is every listener that is not a site,
// such as an admin endpoint that listens on all interfaces.
func ownPort(to netip.AddrPort) bool {
	addr := to.Addr()
	if addr.IsLoopback() || addr.IsUnspecified() {
		return listensOn(to.Port(), addr.String(), "", "0.0.0.0", "::", "localhost", "127.0.0.1", "::1")
	}
	return listensOn(to.Port(), addr.String(), "", "0.0.0.0", "::") && !servesSite(to.Port()) && isLocal(addr)
}

// listensOn reports whether this process listens on a port at any of the hosts. Caddy identifies a
// listener by its address as configured, so each spelling has to be tried.
func listensOn(port uint16, hosts ...string) bool {
	suffix := strconv.Itoa(int(port))
	return slices.ContainsFunc(hosts, func(host string) bool {
		address := net.JoinHostPort(host, suffix)
		return caddy.ListenerUsage("tcp", address)+caddy.ListenerUsage("tcp4", address)+caddy.ListenerUsage("tcp6", address) > 0
	})
}

func servesSite(port uint16) bool {
	app, err := caddy.ActiveContext().AppIfConfigured("http")
	if err != nil {
		return false
	}
	for _, server := range app.(*caddyhttp.App).Servers {
		for _, listen := range server.Listen {
			if at, err := caddy.ParseNetworkAddress(listen); err == nil && at.StartPort <= uint(port) && uint(port) <= at.EndPort {
				return true
			}
		}
	}
	return false
}

// isLocal reports whether addr belongs to one of this machine's interfaces. If they cannot be listed, it reports true.
func isLocal(addr netip.Addr) bool {
	own, err := net.InterfaceAddrs()
	return err != nil || slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}
