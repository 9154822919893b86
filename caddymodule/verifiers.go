package caddymodule

import (
	"fmt"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/caddymodule/routing"
)

// verifiers is what the Verify handlers of one config share.
type verifiers struct {
	bySource map[string]*Verify
	// nest fills in each handler's nested. It waits for the first request, as
	// only then are all routes sure to be provisioned.
	nest func()
}

// checkRoutes runs the leak check on the whole config. Only the first verifier
// or queue to call it does any work.
func (all *verifiers) checkRoutes(ctx caddy.Context) error {
	if all.bySource != nil {
		return nil
	}
	app, err := ctx.App("http")
	if err != nil {
		return err
	}
	routes := app.(*caddyhttp.App)
	if err := routing.Check(ctx, routes); err != nil {
		return err
	}
	all.bySource = map[string]*Verify{}
	all.nest = sync.OnceFunc(func() {
		for module, inners := range routing.Nested(ctx, routes) {
			outer := module.(*Verify)
			for _, inner := range inners {
				outer.nested = append(outer.nested, inner.(*Verify))
			}
		}
	})
	return nil
}

// add checks v against the others.
func (all *verifiers) add(ctx caddy.Context, v *Verify) error {
	if err := all.checkRoutes(ctx); err != nil {
		return err
	}
	if first := all.bySource[v.Source]; first != nil && first.verifier.Fingerprint() != v.verifier.Fingerprint() {
		return fmt.Errorf("source %s is used twice with different keys or schemes, so one sender's ids would hide the other's: "+
			"give each sender its own source name", v.Source)
	}
	all.bySource[v.Source] = v
	return nil
}
