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

// targetOfRoute returns what stands for a destination with a route in its mark: the addresses that it proxies to, which
// stay the same while a change of its other settings is rolled out. A route without fixed addresses has its whole definition.
func targetOfRoute(definition string) string {
	var addresses []string
	for _, match := range dialAddress.FindAllStringSubmatch(definition, -1) {
		addresses = append(addresses, caddy.NewReplacer().ReplaceKnown(match[1], ""))
	}
	return cmp.Or(strings.Join(addresses, " "), definition)
}

// destinationMark has only two bytes of the hash, too few to confirm a guess at a secret in a destination's route.
// target is the address of a destination that has a URL, or else its targetOfRoute.
func destinationMark(source, target string) string {
	return fmt.Sprintf("-to-%.2x", sha256.Sum256([]byte(source+" "+target)))
}

// viaOf returns the Via entry of an attempt.
func viaOf(source, target string) string {
	return processMark(source) + destinationMark(source, target)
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
		slices.ContainsFunc(h.app.targets, func(target string) bool { return hasMark(r, destinationMark(source, target)) })
}
