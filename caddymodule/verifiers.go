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

// add checks v against the others. The first has the whole config checked for leaks.
func (all *verifiers) add(ctx caddy.Context, v *Verify) error {
	if all.bySource == nil {
		app, err := ctx.App("http")
		if err != nil {
			return err
		}
		routes := app.(*caddyhttp.App)
		if err := routing.CheckLeaks(ctx, routes); err != nil {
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
	}
	if first := all.bySource[v.Source]; first != nil && first.verifier.Fingerprint() != v.verifier.Fingerprint() {
		return fmt.Errorf("source %s is used twice with different keys or schemes, so one sender's ids would hide the other's: "+
			"give each sender its own source name", v.Source)
	}
	all.bySource[v.Source] = v
	return nil
}
