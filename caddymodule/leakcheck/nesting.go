package leakcheck

import (
	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/inbound/widepath"
)

// Nested maps each webhook_verify of a provisioned app to the later ones whose paths are below its own. A
// request that one of those guards is verified with that one's keys, since the longest path wins.
func Nested(ctx caddy.Context, app *caddyhttp.App) map[caddy.Module][]caddy.Module {
	nested := map[caddy.Module][]caddy.Module{}
	for _, server := range app.Servers {
		rd := newReader(ctx, server)
		rd.routes(server.Routes)
		for _, outer := range rd.guards {
			for _, inner := range outer.nested {
				nested[outer.module] = append(nested[outer.module], inner.module)
			}
		}
	}
	return nested
}

// findNested fills in nested for the guards that stand directly in routes.
func (routes subroute) findNested() {
	var outers []*guard
	for _, r := range routes {
		for _, s := range r.steps {
			if r.when.onlyPaths() {
				for _, inner := range guardsIn(s) {
					inner.nestIn(outers)
				}
			}
			if g, ok := s.(*guard); ok {
				outers = append(outers, g)
			}
		}
	}
}

func (g *guard) nestIn(outers []*guard) {
	for _, outer := range outers {
		// Guards with a query never nest, because a query is not more or less specific than a path.
		if g.query.IsZero() && outer.query.IsZero() && g.pathRule.Len() > outer.pathRule.Len() && outer.pathRule.Guards(widepath.Spell(g.pathRule.String())) {
			outer.nested = append(outer.nested, g)
		}
	}
}

// guardsIn returns the guards inside s that come before any rewrite, and that are behind path matchers
// only.
func guardsIn(s step) (guards []*guard) {
	if g, ok := s.(*guard); ok {
		return []*guard{g}
	}
	routes, _ := s.(subroute)
	for _, r := range routes {
		for _, inner := range r.steps {
			if _, ok := inner.(rewriter); ok {
				return guards
			}
			if r.when.onlyPaths() {
				guards = append(guards, guardsIn(inner)...)
			}
		}
	}
	return guards
}

func (when anyOf) onlyPaths() bool {
	only := true
	when.each(func(c condition) { only = only && c.forURL != nil && len(c.paths) > 0 })
	return only
}
