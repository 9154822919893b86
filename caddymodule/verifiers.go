package caddymodule

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/caddymodule/leakcheck"
	"github.com/caddywebhooks/caddy-webhooks/service"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// verifiers is what the Verify handlers of one config share.
type verifiers struct {
	bySource map[string]*Verify
	// secretChecks has, for each source with tenants, a function that validates a tenant's secret.
	secretChecks map[string]service.SecretCheck
	// withSecrets has the verifiers whose senders put a secret in their requests.
	withSecrets []*verifier.Verifier
	// linkNested sets each gate's Nested, once. The first request calls it, because only then are all routes
	// sure to be provisioned.
	linkNested func()
}

// checkRoutes runs the leak check on the whole config. Only the first verifier
// or queue to call it does any work.
func (a *App) checkRoutes(ctx caddy.Context) error {
	all := &a.verifiers
	if a.inRoute {
		return errors.New("webhook_verify and webhook_queue cannot stand in the route of a destination, whose webhooks are verified and queued already")
	}
	if all.bySource != nil {
		return nil
	}
	app, err := ctx.App("http")
	if err != nil {
		return err
	}
	routes := app.(*caddyhttp.App)
	if err := leakcheck.Check(ctx, routes); err != nil {
		return err
	}
	a.sites = sync.OnceValue(func() *leakcheck.Sites { return leakcheck.Read(ctx, routes) })
	all.bySource, all.secretChecks = map[string]*Verify{}, map[string]service.SecretCheck{}
	all.linkNested = sync.OnceFunc(func() {
		for module, inners := range leakcheck.Nested(ctx, routes) {
			outer := module.(*Verify)
			for _, inner := range inners {
				outer.gate.Nested = append(outer.gate.Nested, &inner.(*Verify).gate)
			}
		}
	})
	return nil
}

// add registers v. It returns an error if another webhook_verify has the same source and different keys.
func (all *verifiers) add(v *Verify) error {
	if first := all.bySource[v.Source]; first != nil && (first.Tenants != v.Tenants || first.fingerprint() != v.fingerprint()) {
		return fmt.Errorf("source %s is used twice with different keys or schemes, so one sender's ids would hide the other's: "+
			"give each sender its own source name", v.Source)
	}
	if v.gate.Verifier.Secrets() != (verifier.Location{}) {
		all.withSecrets = append(all.withSecrets, v.gate.Verifier)
	}
	if all.bySource[v.Source] = v; v.Tenants {
		all.secretChecks[v.Source] = func(secret string) error {
			_, err := v.gate.Verifier.WithSecrets(secret)
			return err
		}
	}
	return nil
}

// fingerprint is equal for two handlers that accept the same requests.
func (v *Verify) fingerprint() [sha256.Size]byte {
	if v.Tenants { // leave out the Verifier's key, which is random
		return (&verifier.Verifier{Scheme: v.gate.Verifier.Scheme}).Fingerprint()
	}
	return v.gate.Verifier.Fingerprint()
}
