package leakcheck

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
)

// A Queue is a webhook_queue, provisioned or not.
type Queue interface {
	caddy.Module
	Destinations() []Destination
}

// A Guard is a webhook_verify, provisioned or not.
type Guard interface {
	// HasEventType reports whether the handler's scheme gives webhooks an event type.
	HasEventType() bool
}

// A Destination is where a Queue delivers: to an Upstream URL, or else through Routes.
type Destination struct {
	// Name is empty for a URL on the directive's first line.
	Name, Upstream string
	Routes         caddyhttp.RouteList
	// Definition is equal for two destinations whose settings are equal.
	Definition string
	// ByEventType is whether it takes only some event types.
	ByEventType bool
}

// A queue is a webhook_queue.
type queue struct {
	module       Queue
	destinations []destination
}

type destination struct {
	name, definition string
	// scheme and upstream are empty if it has routes.
	scheme, upstream string
	routes           subroute
	byEventType      bool
}

// A queueSource is a queue, and a guard whose verified webhooks reach it.
type queueSource struct {
	queue      *queue
	verifiedBy *guard
}

func (rd *reader) queue(module caddy.Module) step {
	q := &queue{module: module.(Queue)}
	for _, from := range q.module.Destinations() {
		to := destination{name: from.Name, definition: from.Definition, routes: rd.routes(from.Routes), byEventType: from.ByEventType}
		if from.Upstream != "" {
			u, err := url.Parse(strings.TrimSpace(caddy.NewReplacer().ReplaceKnown(from.Upstream, "")))
			if err != nil {
				return nil // the queue's Provision will report it
			}
			to.scheme, to.upstream = u.Scheme, address(inbound.AddressOf(u))
		}
		q.destinations = append(q.destinations, to)
	}
	if len(q.destinations) == 0 {
		return nil
	}
	return q
}

func (q *queue) firstLine() string {
	first := q.destinations[0]
	if first.name != "" {
		return "webhook_queue { to " + first.name + " … }"
	}
	return "webhook_queue " + first.scheme + "://" + first.upstream
}

// upstream returns the first destination's address, for an error message.
func (q *queue) upstream() string { return cmp.Or(q.destinations[0].upstream, "<upstream>") }

func (q *queue) run(w *walk, r request, next func(request)) {
	switch {
	case r.queuedFor != nil:
		next(r)
		return
	case r.verifiedBy == nil:
		r.passedQueue = q
		next(r)
		return
	case r.answered:
		w.skips = append(w.skips, skip{r.verifiedBy, r.answerer, q})
		return
	}
	w.forwarders, w.queued = append(w.forwarders, q), append(w.queued, queueSource{q, r.verifiedBy})
	for i, d := range q.destinations {
		if d.upstream != "" {
			w.upstreamRequests = append(w.upstreamRequests,
				upstreamRequest{upstream: d.upstream, host: w.hostHeader(r, senderHost), path: r.url.Path, query: r.url.RawQuery, verifiedBy: r.verifiedBy})
		} else {
			// An attempt is a new request. It keeps only the URL and the headers of the original.
			d.routes.run(w, request{url: r.url, stripped: r.stripped, hostChanged: r.hostChanged, verifiedBy: r.verifiedBy, queuedFor: &q.destinations[i]}, end)
		}
	}
	w.runOnFailure(r, r.intercepts, end)
	r.failedAt = r.url.Path
	w.runErrorRoutes(r)
	w.answer(r, next)
}

// sourcesOf returns every pair of a queue and a source whose webhooks can reach it, in the order of the
// config. With loosely, it also returns the pairs that a pattern might allow: see probe.loose.
func sourcesOf(sites []*site, loosely bool) (all []queueSource) {
	var queues []*queue
	guardsNear := map[*queue][]*guard{}
	add := func(found queueSource) {
		if !slices.ContainsFunc(all, func(known queueSource) bool {
			return known.queue == found.queue && known.verifiedBy.Source == found.verifiedBy.Source
		}) {
			all = append(all, found)
		}
	}
	for _, s := range sites {
		before := len(queues)
		slices.Concat(s.routes, s.errors).each(func(_ route, step step) {
			if q, ok := step.(*queue); ok {
				queues, guardsNear[q] = append(queues, q), append(guardsNear[q], s.guards...)
			}
		})
		if len(queues) == before {
			continue
		}
		for _, path := range s.queuePaths() {
			for _, p := range s.withQueries(path) {
				p.loose = loosely
				for _, found := range s.walk(p).queued {
					add(found)
				}
			}
		}
	}
	// The probes may have missed the way to a queue, for example behind a regular expression. Such a queue
	// gets all the sources of its site.
	for _, q := range queues {
		if !slices.ContainsFunc(all, func(known queueSource) bool { return known.queue == q }) {
			for _, g := range guardsNear[q] {
				add(queueSource{q, g})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b queueSource) int { return slices.Index(queues, a.queue) - slices.Index(queues, b.queue) })
	return all
}

// queuePaths returns the paths by which a source's webhooks might get to a queue.
func (s *site) queuePaths() []string {
	var paths orderedSet
	for _, path := range s.webhookPaths() {
		paths.add(path)
		paths.add(s.pathsTo(path, asWritten)...)
	}
	// A matcher with a pattern may match below any guard's path.
	s.routes.each(func(rt route, step step) {
		rt.when.each(func(c condition) {
			for _, pattern := range c.paths {
				for _, g := range s.guards {
					if sample := strings.ReplaceAll(pattern, "*", "x"); c.isPattern && step == nil {
						paths.add(under([]string{g.pathRule.String()}, appendCopy(suffixes(sample), sample)...)...)
					}
				}
			}
		})
	})
	return paths.list
}

// filterWithoutTypes looks for a destination with event_types that no webhook of a source could match.
func filterWithoutTypes(all []queueSource) error {
	for _, s := range all {
		for _, d := range s.queue.destinations {
			if d.byEventType && !s.verifiedBy.module.(Guard).HasEventType() {
				return fmt.Errorf("`to %s` has event_types, but the scheme of source %s has no event type, so none of its webhooks would match: "+
					"remove event_types, give the source a webhook_queue of its own, or in scheme hmac or token set type", d.name, s.verifiedBy.Source)
			}
		}
	}
	return nil
}

// clashingDestinations looks for two destinations of one source that would have one name.
func clashingDestinations(all []queueSource) error {
	type key struct{ source, name string }
	definitions, hasURLForm := map[key]string{}, map[string]bool{}
	for _, s := range all {
		for _, d := range s.queue.destinations {
			if d.name == "" {
				hasURLForm[s.verifiedBy.Source] = true
			} else if first, known := definitions[key{s.verifiedBy.Source, d.name}]; known && first != d.definition {
				return fmt.Errorf("source %s has two destinations named %s that differ, and a backlog follows the name: "+
					"give each its own name, or make the two `to` blocks alike", s.verifiedBy.Source, d.name)
			} else {
				definitions[key{s.verifiedBy.Source, d.name}] = d.definition
			}
			if _, named := definitions[key{s.verifiedBy.Source, inbound.DefaultName}]; named && hasURLForm[s.verifiedBy.Source] {
				return fmt.Errorf("source %s has `to %s` and also `webhook_queue <url>`, whose destination may have that name: "+
					"give each a name of its own with `to`", s.verifiedBy.Source, inbound.DefaultName)
			}
		}
	}
	return nil
}
