package leakcheck

import (
	"cmp"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/inbound/widepath"
)

// Check returns an error, which shows how to correct the config, if app lets unverified requests reach
// what a webhook_verify guards. It also does so if app acknowledges webhooks that the upstream has failed
// or never gets, or lets them skip their queue. app may be at any stage of being provisioned.
//
// First it walks the paths that the config names, to find each guard's targets. Then it tries, on every
// site, to reach those targets unverified. Last it looks for handlers that verified webhooks skip.
func Check(ctx caddy.Context, app *caddyhttp.App) error {
	c := &check{ctx: ctx, sites: readSites(ctx, app),
		verifiers: map[*guard]bool{}, served: map[*guard]bool{}, hasTarget: map[*guard]bool{}, forwards: map[forwarder]bool{}}
	for _, s := range c.sites {
		if len(s.guards) > 0 {
			for _, path := range appendCopy(s.named.list, "/", unrelatedPath) {
				c.record(c.walk(s, probeFor(path)))
			}
			for _, path := range s.webhookPaths() {
				c.webhooks = append(c.webhooks, c.walk(s, probe{URL: url.URL{Path: path}, isWebhook: true}))
			}
			for _, p := range s.queryProbes() {
				c.record(c.walk(s, p))
				p.isWebhook = true
				c.webhooks = append(c.webhooks, c.walk(s, p))
			}
		}
	}
	c.recordTargetsBelow()
	for _, find := range []func() *leak{c.misplacedGuard, c.bypassedGuard, c.unusedGuard, c.idleGuard, c.lostWebhook} {
		if found := find(); found != nil {
			return found
		}
	}
	queued := sourcesOf(c.sites, false)
	return cmp.Or(c.unusedQueue(), clashingDestinations(queued), filterWithoutTypes(queued))
}

// A check is the state of one call of Check.
type check struct {
	ctx   caddy.Context
	sites []*site

	named    []*walk // the walks of the paths that sites with a guard name
	webhooks []*walk // the walks of the webhooks that senders might post to those sites
	targets  []target
	// These are the guards that verified some probe in named, whose verified probe a handler then answered,
	// and that have a target.
	verifiers, served, hasTarget map[*guard]bool
	forwards                     map[forwarder]bool // caches forwardsAny
	warned                       bool
}

// A target is where a guard's verified webhooks reach the app.
type target struct {
	upstreamRequest
	// pathRule matches every spelling of the path that the app gets.
	pathRule widepath.Path
	// hosts are all the Host headers with which webhooks arrive there.
	hosts []hostHeader
	// site and sent are the site and the path that the sender posted to.
	site *site
	sent string
}

func (c *check) walk(s *site, p probe) *walk {
	w := s.walk(p)
	if w.incomplete && !c.warned {
		c.warned = true
		c.ctx.Logger().Sugar().Warnw("this site has too many conditional routes for the leak check to try them all",
			"reason", "leak_check_incomplete", "site", s.name)
	}
	return w
}

// record adds the results of a walk of a named path to c.
func (c *check) record(w *walk) {
	c.named = append(c.named, w)
	for _, g := range w.verifiers {
		c.verifiers[g] = true
	}
	for _, g := range w.served {
		c.served[g] = true
	}
	c.addTargets(w, w.upstreamRequests)
}

// recordTargetsBelow finds targets for the guards whose own path leads to no app, but whose webhooks may
// be sent to a longer path that does. A fallback page is not a target, so the app must get the last
// segment of that longer path.
func (c *check) recordTargetsBelow() {
	hasTarget := maps.Clone(c.hasTarget)
	for _, w := range c.webhooks {
		c.addTargets(w, slices.DeleteFunc(slices.Clone(w.upstreamRequests), func(req upstreamRequest) bool {
			return hasTarget[req.verifiedBy] || path.Base(req.path) != path.Base(w.probe.Path)
		}))
	}
}

func (c *check) addTargets(w *walk, upstreamRequests []upstreamRequest) {
	for _, req := range upstreamRequests {
		if req.verifiedBy == nil || req.verifiedBy.AllowUnguarded || req.script && c.isFrontController(w, req) {
			continue
		}
		c.hasTarget[req.verifiedBy] = true
		t := target{req, widepath.Of(req.path), []hostHeader{req.host}, w.site, w.probe.Path}
		switch i := slices.IndexFunc(c.targets, t.repeats); {
		case i < 0:
			c.targets = append(c.targets, t)
		case !slices.Contains(c.targets[i].hosts, req.host):
			c.targets[i].hosts = append(c.targets[i].hosts, req.host)
		}
	}
}

// repeats reports whether any request that reaches t would also reach earlier, so that t need not be
// checked separately.
func (t target) repeats(earlier target) bool {
	return t.upstream == earlier.upstream && t.path == earlier.path && t.query == earlier.query && t.sent == earlier.sent &&
		(t.verifiedBy == earlier.verifiedBy || earlier.verifiedBy.Path != "")
}

// isFrontController reports whether req's PHP script also runs for unrelated paths, of the whole site or of
// a folder above w's path, such as /api/. Reaching such a script is no leak, since it routes by the URL as
// it was sent.
func (c *check) isFrontController(w *walk, req upstreamRequest) bool {
	for i, char := range w.probe.Path {
		if char != '/' {
			continue
		}
		for _, other := range c.walk(w.site, probeFor(w.probe.Path[:i]+unrelatedPath)).upstreamRequests {
			if other.upstream == req.upstream && other.path == req.path && other.query == req.query && (i == 0 || other.verifiedBy != req.verifiedBy) {
				return true
			}
		}
	}
	return false
}

// misplacedGuard looks for the faults that show in the walks of the named paths: a guard after the handler
// that answers, a path that is rewritten before its guard, a failure that becomes a 2xx, and two guards
// for one request.
func (c *check) misplacedGuard() *leak {
	for _, w := range c.named {
		for _, g := range w.tooLate {
			if !g.AllowUnguarded && !c.served[g] {
				return afterHandler(g, w)
			}
		}
		for _, req := range w.upstreamRequests {
			if req.verifiedBy == nil && req.evadedGuard != nil && !req.evadedGuard.AllowUnguarded {
				return pathAlreadyChanged(w, req)
			}
		}
		for _, m := range w.masked {
			if !m.verifiedBy.AllowUnguarded {
				return failureMasked(m, w)
			}
		}
		for _, pair := range w.conflicts {
			first, second := pair[0], pair[1]
			nests := first.pathRule.Len() > second.pathRule.Len() && second.query.IsZero() && (c.verifiers[second] || second.Path != "")
			if !nests && !first.AllowUnguarded && !second.AllowUnguarded {
				return shadowed(first, second, w)
			}
		}
	}
	return nil
}

// bypassedGuard looks for a probe that reaches a target without having been verified.
func (c *check) bypassedGuard() *leak {
	for _, s := range c.sites {
		tried := map[probe]*walk{}
		try := func(p probe) *walk {
			if tried[p] == nil {
				tried[p] = c.walk(s, p)
			}
			return tried[p]
		}
		for _, t := range c.targets {
			if !s.mayReach(t.upstream) {
				continue
			}
			for _, p := range s.bypassProbes(t) {
				if try(p).senderControlsMap {
					p.targetPath = t.path
				}
				for _, req := range try(p).upstreamRequests {
					if req.verifiedBy == nil && c.covers(t, req) {
						return reachedUnverified(t, try(p), req)
					}
				}
			}
		}
	}
	return nil
}

// bypassProbes returns the requests with which an attacker might reach a target through this site.
func (s *site) bypassProbes(t target) (probes []probe) {
	for _, path := range slices.Concat(spellings(t.sent), s.pathsTo(t.path, spellings), s.named.list, []string{unrelatedPath}) {
		probes = append(probes, probe{URL: url.URL{Path: path, RawQuery: t.query}})
	}
	if t.byQuery() {
		for _, path := range s.pathsWithoutQuery(t) {
			probes = append(probes, probeFor(path))
		}
	}
	return probes
}

// mayReach reports whether any handler of the site could send a request to upstream. It saves probing the
// sites of other apps.
func (s *site) mayReach(upstream string) (may bool) {
	visit := func(_ route, step step) {
		switch step := step.(type) {
		case *proxy:
			may = may || len(step.responses) > 0 && !step.isForwardAuth ||
				slices.ContainsFunc(step.upstreams, func(u string) bool { return strings.HasPrefix(upstream, u) })
		case interceptor:
			may = true
		}
	}
	s.routes.each(visit)
	s.errors.each(visit)
	return may
}

// covers reports whether the app may treat req as one of the webhooks that arrive at t.
func (c *check) covers(t target, req upstreamRequest) bool {
	if strings.Contains(t.path, senderText) {
		t.pathRule = widepath.Of(fillSenderText(t.path, path.Clean(req.path)))
	}
	if req.upstream != t.upstream || !slices.ContainsFunc(t.hosts, req.host.mayBeSameApp) {
		return false
	}
	atPath := t.pathRule.Leads(widepath.Spell(path.Clean(req.path)))
	if t.byQuery() {
		// If the guard has no path, the app is assumed to accept the parameter at any path.
		return t.verifiedBy.query.InURL(&url.URL{Path: req.path, RawQuery: req.query}) && (t.verifiedBy.Path == "" || atPath)
	}
	if !atPath || !strings.Contains(req.query, strings.Split(t.query, senderText)[0]) {
		return false
	}
	// One of the two is a script's file name and the other is a URL, so they are alike only by chance.
	if req.script && t.mounted || !req.script && t.script && strings.HasSuffix(t.path, ".php") {
		return false
	}
	below, isBelow := strings.CutPrefix(req.path, t.pathRule.String()+"/")
	if t.verifiedBy.Path != "" || !isBelow || below == "" {
		return true
	}
	// A guard without a path protects a path below its target only if that path is routed through the guard.
	return slices.Contains(c.walk(t.site, probeFor(join(t.sent, below))).verifiers, t.verifiedBy)
}

// fillSenderText returns a target's path, with each segment that contains senderText replaced by the same
// segment of another path.
func fillSenderText(targetPath, other string) string {
	segments, others := strings.Split(path.Clean(targetPath), "/"), strings.Split(other, "/")
	for i, segment := range segments[:min(len(segments), len(others))] {
		if before, _, chosen := strings.Cut(segment, senderText); chosen && others[i] != "" && strings.HasPrefix(others[i], before) {
			segments[i] = others[i]
		}
	}
	return strings.Join(segments, "/")
}

// unusedGuard looks for a guard inside a block, such as handle, that requests for the guard's own path
// never enter.
func (c *check) unusedGuard() *leak {
	for _, w := range c.named {
		for _, g := range w.site.guards {
			if c.verifiers[g] || g.AllowUnguarded || !g.isFor(w.probe) {
				continue
			}
			if i := slices.IndexFunc(w.upstreamRequests, func(req upstreamRequest) bool { return req.verifiedBy == nil }); i >= 0 {
				return neverReached(g, w, w.upstreamRequests[i])
			}
		}
	}
	return nil
}
