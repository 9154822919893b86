// Package leakcheck analyses a config's HTTP routes when the config loads. It finds
// configs in which an unverified request could reach what a webhook_verify guards (a
// leak), or in which a verified webhook could be acknowledged and never reach the app (a
// loss). It also works out which webhook_verify handlers nest, and which sources reach
// each queue. It sends no request.
//
// These terms are used throughout:
//
//   - A guard is a webhook_verify handler, and a forwarder is a proxy or a webhook_queue.
//   - A probe is a made-up request. A walk simulates one probe through one site's routes,
//     and takes both branches at each matcher that the probe's URL does not decide.
//   - An upstreamRequest is a probe as an app would get it. A target is the upstream and
//     the path at which a guard's verified webhooks arrive.
//
// A config leaks if some probe reaches a target without having been verified.
//
// Start reading at [Check]. model.go reads the routes, probes.go chooses the paths to try,
// walk.go and steps.go simulate one probe, leaks.go and losses.go judge the results, and
// messages.go words the errors.
package leakcheck

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/intercept"
	maphandler "github.com/caddyserver/caddy/v2/modules/caddyhttp/map"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"

	"github.com/caddywebhooks/caddy-webhooks/inbound/widepath"
)

// A route is one of Caddy's routes, without the handlers that have no effect on where a request ends up.
type route struct {
	when     anyOf
	group    string
	terminal bool
	steps    []step
	// errors are the error routes of a JSON subroute.
	errors subroute
}

// A step is the model of one handler.
type step interface {
	// run does to r what the handler would do. It calls next once for each way in which the handler may pass r
	// on.
	run(w *walk, r request, next func(request))
}

type (
	subroute []route
	// rewriter is a rewrite handler that changes the path.
	rewriter struct{ *rewrite.Rewrite }
	// setRoot is a root directive. The root folder decides which PHP app a request gets to.
	setRoot string
	// responder is a handler with which Caddy itself answers. Its status is 0 if that is not fixed.
	responder struct {
		// directive is its name for error messages. It is set only if the handler may answer 2xx to any client.
		directive string
		status    int
		// mayFail is set if it may raise an error, and mayPass if it may pass the request to the next handler.
		mayFail, mayPass bool
		// keepsError is set if, in an error route, it answers with the error's status.
		keepsError bool
	}
	// setHost is a request_header that changes Host.
	setHost struct{}
	// interceptor is an intercept handler.
	interceptor []responseHandler
)

// A guard is a webhook_verify.
type guard struct {
	Path           string                        `json:"path"`
	Source         string                        `json:"source"`
	AllowUnguarded bool                          `json:"allow_unguarded"`
	Tenants        bool                          `json:"tenants"`
	Query          *struct{ Name, Value string } `json:"query"`

	// module is the handler itself. pathRule and query are Path and Query, parsed. nested has the guards with
	// longer paths that this one verifies on behalf of: see Nested.
	module   caddy.Module
	pathRule widepath.Path
	query    widepath.Query
	nested   []*guard
}

// A reader builds the model of one server's routes. Caddy has no hook that runs when a whole config is
// provisioned but not yet running, so each route may still be raw JSON, or may already be loaded modules.
type reader struct {
	ctx    caddy.Context
	server *caddyhttp.Server
	named  map[string]subroute
	guards []*guard
	// mapOutputs are the placeholders that the maps read so far define.
	mapOutputs orderedSet
}

func newReader(ctx caddy.Context, server *caddyhttp.Server) *reader {
	return &reader{ctx: ctx, server: server, named: map[string]subroute{}}
}

func (rd *reader) routes(list caddyhttp.RouteList) subroute {
	var routes subroute
	for _, from := range list {
		to := route{group: from.Group, terminal: from.Terminal}
		for _, handler := range handlersOf(from) {
			if s := rd.step(handler); s != nil {
				to.steps = append(to.steps, s)
			}
		}
		if len(to.steps) > 0 || to.group != "" || to.terminal {
			to.when = rd.matchers(from.MatcherSetsRaw, from.MatcherSets)
			routes = append(routes, to)
		}
	}
	routes.findNested()
	return routes
}

// handlersOf returns a route's handlers. It skips those that it cannot decode, which Caddy will report.
func handlersOf(r caddyhttp.Route) (handlers []caddy.Module) {
	for _, handler := range r.Handlers {
		if module, ok := handler.(caddy.Module); ok {
			handlers = append(handlers, module)
		}
	}
	for _, raw := range r.HandlersRaw {
		if module := decodeInline("http.handlers", "handler", raw); module != nil {
			handlers = append(handlers, module)
		}
	}
	return handlers
}

// decodeInline decodes a module whose name is in raw's member key. It does not provision the module.
func decodeInline(namespace, key string, raw json.RawMessage) caddy.Module {
	var fields map[string]json.RawMessage
	var name string
	if json.Unmarshal(raw, &fields) != nil || json.Unmarshal(fields[key], &name) != nil {
		return nil
	}
	return decode(namespace+"."+name, raw)
}

func decode(id string, raw json.RawMessage) caddy.Module {
	info, err := caddy.GetModule(id)
	if err != nil {
		return nil
	}
	module := info.New()
	if json.Unmarshal(raw, module) != nil {
		return nil
	}
	return module
}

// settings copies a module's JSON settings into v.
func settings(module caddy.Module, v any) bool {
	raw, err := json.Marshal(module)
	return err == nil && json.Unmarshal(raw, v) == nil
}

// step returns the model of a handler, or nil for one that only passes requests on. Unknown handlers are
// assumed to do that.
func (rd *reader) step(handler caddy.Module) step {
	switch h := handler.(type) {
	case *caddyhttp.Subroute:
		routes := rd.routes(h.Routes)
		if h.Errors != nil {
			return subroute{{steps: []step{routes}, errors: rd.routes(h.Errors.Routes)}}
		}
		if len(routes) > 0 {
			return routes
		}
	case *caddyhttp.Invoke:
		return rd.invoke(h.Name)
	case *rewrite.Rewrite:
		if rewr := rd.rewriter(h); rewr.Rewrite != nil {
			return rewr
		}
	case *caddyhttp.VarsMiddleware:
		if root, ok := (*h)["root"].(string); ok {
			return setRoot(root)
		}
	case *maphandler.Handler:
		return rd.mapper(h)
	case *headers.Handler:
		if hostAfter(h.Request) != senderHost {
			return setHost{}
		}
	case *reverseproxy.Handler:
		return rd.proxy(h)
	case *intercept.Intercept:
		return interceptor(rd.responseHandlers(h.HandleResponse))
	case *caddyhttp.StaticResponse:
		if h.Abort {
			return responder{}
		}
		status := statusOf(cmp.Or(h.StatusCode, "200"))
		return responder{directive: "respond", status: status, mayPass: status == 103, keepsError: h.StatusCode == ""}
	case *fileserver.FileServer:
		status := statusOf(cmp.Or(h.StatusCode, "200"))
		return responder{directive: "file_server", status: status, mayFail: true, mayPass: h.PassThru, keepsError: h.StatusCode == ""}
	case *reverseproxy.CopyResponseHandler:
		return responder{status: statusOf(h.StatusCode)}
	case *caddyhttp.StaticError:
		return responder{mayFail: true}
	}
	switch handler.CaddyModule().ID.Name() {
	case "webhook_verify":
		return rd.guard(handler)
	case "webhook_queue":
		return rd.queue(handler)
	case "metrics":
		return responder{directive: "metrics", status: 200}
	case "webhook_dispatch", "webhook_admin", "webhook_portal":
		return responder{}
	}
	return nil
}

func (rd *reader) guard(module caddy.Module) step {
	g := &guard{module: module}
	if !settings(module, g) {
		return nil
	}
	var err error
	if g.pathRule, err = widepath.Parse(g.Path); err != nil {
		return nil
	}
	if g.Query != nil {
		if g.query, err = widepath.ParseQuery(g.Query.Name, g.Query.Value); err != nil {
			return nil
		}
	}
	rd.guards = append(rd.guards, g)
	return g
}

func (rd *reader) invoke(name string) subroute {
	if _, known := rd.named[name]; !known && rd.server.NamedRoutes[name] != nil {
		rd.named[name] = nil // ends the recursion if the route invokes itself
		rd.named[name] = rd.routes(caddyhttp.RouteList{*rd.server.NamedRoutes[name]})
	}
	return rd.named[name]
}

// rewriter provisions a copy of h, since h itself may be in use. The result is empty if h does not change
// the path.
func (rd *reader) rewriter(h *rewrite.Rewrite) rewriter {
	if h == nil || h.URI+h.StripPathPrefix+h.StripPathSuffix == "" && len(h.URISubstring)+len(h.PathRegexp) == 0 {
		return rewriter{}
	}
	own := new(rewrite.Rewrite)
	if !settings(h, own) || own.Provision(rd.ctx) != nil {
		return rewriter{}
	}
	return rewriter{own}
}

// each calls visit for every route, at any depth: once with a nil step, and then once for each of the
// route's steps.
func (routes subroute) each(visit func(route, step)) {
	routes.eachWithin(func(route) bool { return true }, visit)
}

// eachWithin is like each, but skips a route for which enter is false, and all the routes inside it.
func (routes subroute) eachWithin(enter func(route) bool, visit func(route, step)) {
	for _, r := range routes {
		if !enter(r) {
			continue
		}
		visit(r, nil)
		for _, s := range r.steps {
			visit(r, s)
			if inner, ok := s.(subroute); ok {
				inner.eachWithin(enter, visit)
			}
		}
		r.errors.eachWithin(enter, visit)
	}
}

func (r route) rewrites() bool {
	return slices.ContainsFunc(r.steps, func(s step) bool {
		inner, _ := s.(subroute)
		_, rewrites := s.(rewriter)
		return rewrites || slices.ContainsFunc(inner, route.rewrites)
	})
}
