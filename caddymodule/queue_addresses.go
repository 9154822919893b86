package caddymodule

import (
	"crypto/sha256"
	"fmt"
	"net/url"

	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
)

// A declaredRoute is one of a queue's destinations, as the config declares it.
type declaredRoute struct {
	queue.Route
	// credentials are those in its URL, if any.
	credentials *url.Userinfo
}

// resolveSharedAddresses handles a source that has several unnamed destinations with the same host and
// port. If their URLs have the same credentials, they are one destination, which gets the longest of their
// timeouts. If the credentials differ, they are separate destinations, and each address gets a suffix from
// a hash of its credentials.
func resolveSharedAddresses(declared []declaredRoute) []queue.Route {
	routes := make([]queue.Route, len(declared))
	for i, d := range declared {
		routes[i] = d.Route
		for _, other := range declared {
			switch {
			case d.Address == "" || other.Address != d.Address || other.Source != d.Source:
			case other.credentials.String() == d.credentials.String():
				routes[i].Timeout = max(routes[i].Timeout, other.Timeout)
			default:
				// The suffix is only two bytes of the hash, too few to confirm a guess at the password.
				routes[i].Address = fmt.Sprintf("%s:%.2x", d.Address, sha256.Sum256([]byte(d.credentials.String())))
			}
		}
	}
	return routes
}
