package leakcheck

import (
	"net/url"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// Sites is the model of a provisioned config's routes. It is safe for concurrent use.
type Sites struct{ all []*site }

// Read reads the routes of a provisioned app.
func Read(ctx caddy.Context, app *caddyhttp.App) *Sites { return &Sites{readSites(ctx, app)} }

// Sources returns, for each queue, the sources whose webhooks can get to it.
func (s *Sites) Sources() map[Queue][]string {
	sources := map[Queue][]string{}
	// Include the sources that only might reach a queue. A needless destination costs little, but a queue that
	// has no destination for a source refuses that source's webhooks.
	all := sourcesOf(s.all, false)
	for _, possible := range sourcesOf(s.all, true) {
		if clashingDestinations(appendCopy(all, possible)) == nil {
			all = appendCopy(all, possible)
		}
	}
	for _, found := range all {
		if q := found.queue.module; !slices.Contains(sources[q], found.verifiedBy.Source) {
			sources[q] = append(sources[q], found.verifiedBy.Source)
		}
	}
	return sources
}

// An Outcome is what a config's own sites may do with a request.
type Outcome struct {
	// Unanswered is set if it is possible that no handler takes the request. Caddy then answers an empty 200.
	Unanswered bool
	// Answered is set if it is possible that some handler answers it.
	Answered bool
	// Sources are the sources whose webhook_verify may verify it.
	Sources []string
}

// Simulate returns what may happen to a POST with this host and URL, at the servers for which listens is
// true.
func (s *Sites) Simulate(listens func(*caddyhttp.Server) bool, host string, target *url.URL) (outcome Outcome) {
	for _, at := range s.all {
		if at.host != otherHost || !listens(at.server) {
			continue
		}
		asked := site{host: host, routes: at.serverRoutes, errors: at.errors}
		w := asked.walk(probe{URL: *target})
		outcome.Unanswered = outcome.Unanswered || w.unanswered
		outcome.Answered = outcome.Answered || w.answered
		for _, g := range w.verifiers {
			outcome.Sources = append(outcome.Sources, g.Source)
		}
	}
	return outcome
}
