package caddymodule

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
)

// Each attempt of a queue has a Via entry, by which the gateway knows the attempt if a load balancer or NAT sends
// it back. The entry has two marks:
//
//   - The process's mark stops a webhook from being queued again without end, where nothing deduplicates it.
//   - The destination's mark, which is the same on each node, stops the attempt from being answered as a
//     duplicate. The queue would count that 2xx as a delivery.

// processNonce makes this process's mark differ from that of any other gateway.
var processNonce = rand.Text()[:12]

func processMark(source string) string {
	return fmt.Sprintf("1.1 webhook-queue-%.6x", sha256.Sum256([]byte(processNonce+source)))
}

// dialAddress matches the address of an upstream in the JSON of a reverse_proxy.
var dialAddress = regexp.MustCompile(`"dial":"([^"]*)"`)

// routeAddress returns the address of a destination that has a route: the upstreams that the route proxies to. These are
// the same on every node, even while a change of other settings is rolled out. If the route has no fixed upstream, the
// destination's whole definition serves as its address.
func routeAddress(definition string) string {
	var addresses []string
	for _, match := range dialAddress.FindAllStringSubmatch(definition, -1) {
		addresses = append(addresses, caddy.NewReplacer().ReplaceKnown(match[1], ""))
	}
	return cmp.Or(strings.Join(addresses, " "), definition)
}

// destinationMark identifies a source's destination by its address. It has only two bytes of the hash, too few to
// confirm a guess at a secret in a route's definition.
func destinationMark(source, address string) string {
	return fmt.Sprintf("-to-%.2x", sha256.Sum256([]byte(source+" "+address)))
}

// withVia returns a handler that adds the Via entry to each attempt at a destination. It also records the
// destination's address, for LoopedBack.
func (a *App) withVia(address string, next queue.Handler) queue.Handler {
	a.destinationAddresses = append(a.destinationAddresses, address)
	return func(w http.ResponseWriter, r *http.Request, webhook *inbound.Webhook) error {
		r.Header.Add("Via", processMark(webhook.Source)+destinationMark(webhook.Source, address))
		return next(w, r, webhook)
	}
}

func hasMark(r *http.Request, mark string) bool {
	return slices.ContainsFunc(r.Header["Via"], func(via string) bool { return strings.Contains(via, mark) })
}

// isOwnAttempt reports whether a verified request is one that this process's queue has sent for its source.
func isOwnAttempt(r *http.Request) bool {
	if len(r.Header["Via"]) == 0 {
		return false
	}
	source, _ := placeholdersOf(r).GetString("http.webhook.source")
	return hasMark(r, processMark(source))
}

// LoopedBack reports whether a request is an attempt, from any node, at one of this config's own destinations.
// A second gateway behind the first delivers to another address, so its duplicates still count as delivered.
func (h gateHost) LoopedBack(r *http.Request, source string) bool {
	return len(r.Header["Via"]) > 0 &&
		slices.ContainsFunc(h.app.destinationAddresses, func(address string) bool { return hasMark(r, destinationMark(source, address)) })
}
