package leakcheck

import "slices"

// A localAnswer is a webhook that Caddy itself answers with a 2xx, as respond does.
type localAnswer struct {
	verifiedBy *guard // nil if no guard had verified it
	answerer   string
	// paths are all the paths that the request had, before and after each rewrite.
	paths []string
}

// A skip is a verified webhook that one handler answers, although a forwarder that should have got it
// matches it too.
type skip struct {
	verifiedBy *guard
	answerer   string
	skipped    forwarder
}

// findSkipped records that the directive answerer answers a webhook. If the webhook was verified, the walk
// then continues past that directive, to find the forwarders that match it too.
func (w *walk) findSkipped(r request, answerer string, next func(request)) {
	if !w.probe.isWebhook || r.failedAt != "" {
		return
	}
	// The author may have written a matcher for the path before a rewrite, or after it.
	var paths orderedSet
	paths.add(appendCopy(r.earlier, r.url.Path)...)
	if answerer != proxyDirective {
		w.localAnswers = append(w.localAnswers, localAnswer{r.verifiedBy, answerer, paths.list})
	}
	if r.verifiedBy == nil {
		return
	}
	if r.passedQueue != nil {
		w.skips = append(w.skips, skip{r.verifiedBy, answerer, r.passedQueue})
	}
	r.answered, r.answerer = true, answerer
	for _, path := range paths.list {
		r.url.Path, r.url.RawPath = path, ""
		next(r)
	}
}

// lostWebhook looks for a verified webhook that skips a queue, or that Caddy
// acknowledges in place of a proxy.
func (c *check) lostWebhook() *leak {
	for _, w := range c.webhooks {
		for _, b := range slices.Concat(w.skips, c.shadowedProxies(w)) {
			if !b.verifiedBy.AllowUnguarded {
				return b.leak(w)
			}
		}
	}
	return nil
}

// idleGuard looks for a guard that verifies no webhook, because another handler answers the webhooks
// first. The guard may still get other requests, such as a GET.
func (c *check) idleGuard() *leak {
	verifies := map[*guard]bool{}
	for _, w := range c.webhooks {
		for _, g := range w.verifiers {
			verifies[g] = true
		}
	}
	for _, w := range c.webhooks {
		unverified := slices.IndexFunc(w.upstreamRequests, func(a upstreamRequest) bool { return a.verifiedBy == nil })
		for _, g := range w.site.guards {
			answered := slices.IndexFunc(w.localAnswers, func(a localAnswer) bool { return !verifies[g] && a.verifiedBy == nil && a.isFor(w, g) })
			switch {
			case verifies[g] || g.AllowUnguarded:
			case slices.Contains(w.tooLate, g):
				return afterHandler(g, w)
			case unverified >= 0 && g.isFor(w.probe):
				return neverReached(g, w, w.upstreamRequests[unverified])
			case answered >= 0:
				return answeredFirst(g, w, w.localAnswers[answered])
			}
		}
	}
	return nil
}

// webhookPaths returns the paths to which a sender might post. The simplest come first, so that error
// messages show those.
func (s *site) webhookPaths() []string {
	var paths orderedSet
	paths.add(appendCopy(s.named.list, "/", unrelatedPath)...)
	for _, path := range s.named.list {
		paths.add(suffixes(path)...)
		paths.add(join(path, "x"))
	}
	for _, g := range s.guards {
		paths.add(s.pathsTo(g.samplePath(), asWritten)...)
	}
	return paths.list
}

// shadowedProxies finds the proxies whose matchers fit a webhook that Caddy itself answers, but which the
// webhook cannot reach because of a rewrite or an earlier handle. It leaves out a proxy that gets other
// requests, since that is just the site's fallback.
func (c *check) shadowedProxies(w *walk) (found []skip) {
	for _, a := range w.localAnswers {
		a.eachMatching(w, func(s step) {
			if p, ok := s.(*proxy); ok && a.verifiedBy != nil && !p.isForwardAuth && !c.forwardsAny(p) {
				found = append(found, skip{a.verifiedBy, a.answerer, p})
			}
		})
	}
	return found
}

// eachMatching visits the steps whose matchers fit one of a's paths, whatever their order.
func (a localAnswer) eachMatching(w *walk, visit func(step)) {
	matches := func(rt route) bool {
		return rt.hasNoPattern() && slices.ContainsFunc(a.paths, func(path string) bool {
			return rt.when.decide(w.load(request{url: probeFor(path).URL}), asWebhook) != matchResult{}
		})
	}
	w.site.routes.eachWithin(matches, func(_ route, s step) { visit(s) })
}

// isFor reports whether the config means a's request to be verified by g.
func (a localAnswer) isFor(w *walk, g *guard) (is bool) {
	if g.Path != "" || !g.query.IsZero() {
		return g.isFor(w.probe)
	}
	a.eachMatching(w, func(s step) { is = is || s == g })
	return is
}

// unusedQueue looks for a queue that no verified request gets to.
func (c *check) unusedQueue() (err error) {
	for _, s := range c.sites {
		slices.Concat(s.routes, s.errors).each(func(_ route, step step) {
			if q, ok := step.(*queue); ok && err == nil && !c.forwardsAny(q) {
				err = queueGetsNothing(q, s)
			}
		})
	}
	return err
}

// hasNoPattern reports whether none of rt's matchers is a pattern. The paths that the site names are then
// enough to find every request that enters rt.
func (rt route) hasNoPattern() bool {
	plain := true
	rt.when.each(func(c condition) { plain = plain && !c.isPattern })
	return plain
}

// forwardsAny reports whether f may forward any request at all, on any of the sites that have it.
func (c *check) forwardsAny(f forwarder) bool {
	forwards, known := c.forwards[f]
	if !known {
		forwards = slices.ContainsFunc(c.sites, func(s *site) bool { return c.forwardsAnyOn(s, f) })
		c.forwards[f] = forwards
	}
	return forwards
}

func (c *check) forwardsAnyOn(s *site, f forwarder) bool {
	has, plain := false, false
	routes := slices.Concat(s.routes, s.errors)
	routes.each(func(_ route, step step) { has = has || step == f })
	if !has {
		return false
	}
	// The probes prove nothing if a pattern may hide the way to f, or if the config has allow_unguarded.
	routes.eachWithin(route.hasNoPattern, func(_ route, step step) { plain = plain || step == f })
	unsure := len(s.guards) > 0 && !plain || slices.ContainsFunc(s.guards, func(g *guard) bool { return g.AllowUnguarded })
	forwards := func(path string) bool {
		return slices.ContainsFunc(s.withQueries(path), func(p probe) bool {
			w := c.walk(s, p)
			return w.incomplete || slices.Contains(w.forwarders, f)
		})
	}
	paths := s.webhookPaths()
	return unsure || slices.ContainsFunc(paths, forwards) ||
		slices.ContainsFunc(paths, func(path string) bool { return slices.ContainsFunc(s.pathsTo(path, asWritten), forwards) })
}
