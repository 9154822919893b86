package leakcheck

import (
	"cmp"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/widepath"
)

// run mirrors the ServeHTTP of webhook_verify.
func (g *guard) run(w *walk, r request, next func(request)) {
	spelling := widepath.Spell(r.url.Path)
	switch {
	case r.queuedFor != nil:
	case !g.pathRule.Guards(spelling):
		if slices.ContainsFunc(r.earlier, g.hasPath) {
			r.evadedGuard = g
		}
	case !g.query.InURL(&r.url) && !g.query.InURL(&w.probe.URL):
	case r.answered && r.verifiedBy != nil:
	case r.answered:
		w.tooLate = append(w.tooLate, g)
	case r.verifiedBy != nil && r.verifiedBy.Source == g.Source:
	case r.verifiedBy != nil:
		w.conflicts = append(w.conflicts, [2]*guard{r.verifiedBy, g})
	case spelling.HasDots():
		return
	default:
		// webhook_verify answers errors itself, so none gets to the error routes around it.
		r.verifiedBy, r.catch = g, nil
		for _, inner := range g.nested {
			if inner.pathRule.Len() > r.verifiedBy.pathRule.Len() && inner.pathRule.Guards(spelling) {
				r.verifiedBy = inner
			}
		}
		if r.verifiedBy.Tenants && !inbound.ValidTenant(strings.TrimPrefix(r.url.Path, r.verifiedBy.pathRule.String()+"/")) {
			return
		}
		w.verifiers = append(w.verifiers, r.verifiedBy)
	}
	next(r)
}

// samplePath returns a path at which a sender would post to g.
func (g *guard) samplePath() string {
	if g.Tenants {
		return join(g.pathRule.String(), senderText)
	}
	return g.pathRule.String()
}

func (g *guard) hasPath(path string) bool {
	return strings.EqualFold(path, g.samplePath()) || path == "/" && g.Path == "" && !g.query.IsZero()
}

// isFor reports whether a probe is what g's sender sends.
func (g *guard) isFor(p probe) bool { return g.hasPath(p.Path) && g.query.InURL(&p.URL) }

func (rewr rewriter) run(w *walk, r request, next func(request)) {
	if rewr.Rewrite == nil {
		next(r)
		return
	}
	reads := rewr.URI + rewr.StripPathPrefix + rewr.StripPathSuffix
	for _, replace := range rewr.URISubstring {
		reads += replace.Find + replace.Replace
	}
	for _, replace := range rewr.PathRegexp {
		reads += replace.Replace
	}
	w.chooseInputs(r, reads, func(r request) {
		r.earlier = appendCopy(r.earlier, r.url.Path)
		rewr.Rewrite.Rewrite(w.load(r), w.replacer)
		r.stripped = r.stripped || rewr.StripPathPrefix != "" && r.url.Path != w.http.URL.Path
		r.url = *w.http.URL
		next(r)
	})
}

func (setHost) run(_ *walk, r request, next func(request)) {
	r.hostChanged = true
	next(r)
}

func (root setRoot) run(_ *walk, r request, next func(request)) {
	r.root = string(root)
	next(r)
}

func (handlers interceptor) run(_ *walk, r request, next func(request)) {
	r.intercepts = appendCopy(r.intercepts, handlers...)
	next(r)
}

func (s responder) run(w *walk, r request, next func(request)) {
	if s.mayPass || r.answered {
		next(r)
		return
	}
	if r.inError && s.keepsError {
		s.status = http.StatusInternalServerError
	}
	if r.failedAt != "" && r.verifiedBy != nil && succeeds(s.status) {
		w.masked = append(w.masked, maskedFailure{r.verifiedBy, r.queuedFor})
	}
	if s.mayFail {
		w.runErrorRoutes(r)
	}
	if s.directive != "" && (succeeds(s.status) || s.status == 0) {
		w.findSkipped(r, s.directive, next)
	}
	if succeeds(s.status) || r.verifiedBy != nil {
		w.answer(r, next)
	}
}

func (p *proxy) run(w *walk, r request, next func(request)) {
	switch {
	case r.answered:
		if r.verifiedBy != nil && r.answerer != proxyDirective && !p.isForwardAuth {
			w.skips = append(w.skips, skip{r.verifiedBy, r.answerer, p})
		}
		next(r)
		return
	case p.isForwardAuth:
		for _, handler := range p.responses {
			if handler.status != 0 {
				responder{directive: "replace_status", status: handler.status}.run(w, r, next)
			} else {
				handler.routes.run(w, r, next)
			}
		}
		return
	case r.verifiedBy != nil && r.failedAt != "" && r.failedAt != r.url.Path:
		// The app has failed the webhook, and this proxy fetches another path, such as an error page. It is not a
		// second try.
		w.masked = append(w.masked, maskedFailure{r.verifiedBy, r.queuedFor})
		return
	}
	w.forwarders = append(w.forwarders, p)
	p.rewriter.run(w, r, func(r request) { p.deliver(w, r) })
	w.findSkipped(r, proxyDirective, next)
	w.runOnFailure(r, p.responses, next)
	w.runOnFailure(r, r.intercepts, end)
	r.failedAt = r.url.Path
	w.runErrorRoutes(r)
	w.answer(r, next)
}

func (p *proxy) deliver(w *walk, r request) {
	for _, upstream := range p.upstreams {
		a := upstreamRequest{upstream: upstream, path: r.url.Path, query: r.url.RawQuery,
			rewritten: r.url.Path != w.probe.Path, verifiedBy: r.verifiedBy, evadedGuard: r.evadedGuard}
		a.host = w.hostHeader(r, p.host).unlessAddress(upstream)
		if p.fastCGI != nil {
			// One PHP server runs many apps, and they route by the URL as it was sent.
			root := strings.ReplaceAll(cmp.Or(p.fastCGI.Root, "{http.vars.root}"), "{http.vars.root}", r.root)
			a.upstream += " (root " + path.Clean(w.replacer.ReplaceKnown(root, "")) + ")"
			asSent := a
			asSent.path, asSent.query, asSent.rewritten = w.probe.Path, w.probe.RawQuery, false
			asSent.mounted = r.stripped
			w.upstreamRequests = append(w.upstreamRequests, asSent)
			a.script = true
		}
		w.upstreamRequests = append(w.upstreamRequests, a)
	}
}

// runOnFailure follows r through the response handlers that run when the app answers with a failure.
func (w *walk) runOnFailure(r request, handlers []responseHandler, next func(request)) {
	r.failedAt, r.intercepts = r.url.Path, nil
	for _, handler := range handlers {
		switch {
		case !handler.onFailure:
		case handler.status == 0:
			handler.routes.run(w, r, next)
		case succeeds(handler.status) && r.verifiedBy != nil:
			w.masked = append(w.masked, maskedFailure{r.verifiedBy, r.queuedFor})
		}
	}
}

// runErrorRoutes follows r into the nearest error routes, if there are any.
func (w *walk) runErrorRoutes(r request) {
	if r.catch != nil {
		r.inError = true
		r.catch(r)
	}
}

// answer records that a handler has answered r. An unverified request is followed further, to find guards
// that stand after that handler.
func (w *walk) answer(r request, next func(request)) {
	if w.answered = true; r.verifiedBy != nil {
		w.served = append(w.served, r.verifiedBy)
		return
	}
	r.answered = true
	next(r)
}
