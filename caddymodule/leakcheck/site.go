package leakcheck

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

const (
	// otherHost is a name that no config has.
	otherHost = "other.invalid"
	// hostsTried is how many of one matcher's names are tried.
	hostsTried = 8
)

// A site is the routes that one server has for one host.
type site struct {
	name, host string
	// serverRoutes are those of its server, for all hosts.
	server       *caddyhttp.Server
	serverRoutes subroute
	// manyHosts is set if host is one sample of many names, as for a wildcard.
	manyHosts      bool
	routes, errors subroute
	guards         []*guard
	pathHints
}

// readSites returns a site for each host name of each server, and one for all its other hosts. Those with
// names come first, so that error messages show a name.
func readSites(ctx caddy.Context, app *caddyhttp.App) (sites []*site) {
	for _, name := range slices.Sorted(maps.Keys(app.Servers)) {
		server := app.Servers[name]
		if server == nil {
			continue
		}
		rd := newReader(ctx, server)
		routes, errors := rd.routes(server.Routes), subroute(nil)
		if server.Errors != nil {
			errors = rd.routes(server.Errors.Routes)
		}
		hosts, samplesOfMany := routes.hosts()
		for _, host := range hosts.list {
			r := &http.Request{Host: host, URL: new(url.URL), Header: http.Header{}}
			r = caddyhttp.PrepareRequest(r, caddy.NewReplacer(), nil, new(caddyhttp.Server))
			s := &site{name: host, host: host, server: server, serverRoutes: routes, manyHosts: samplesOfMany.has[host], routes: routes.forHost(r), errors: errors.forHost(r)}
			if host == otherHost {
				s.name = strings.Join(server.Listen, ", ")
			}
			s.routes.each(func(_ route, step step) {
				if g, ok := step.(*guard); ok {
					s.guards = append(s.guards, g)
				}
			})
			s.gather(s.routes, []string{""})
			s.gather(s.errors, []string{""})
			sites = append(sites, s)
		}
	}
	return sites
}

// hosts returns the host names to probe, and those of them that are samples of many names.
func (routes subroute) hosts() (hosts, samplesOfMany orderedSet) {
	replacer := caddy.NewReplacer()
	routes.each(func(r route, s step) {
		if s != nil {
			return
		}
		r.when.each(func(c condition) {
			for _, host := range c.hosts[:min(len(c.hosts), hostsTried)] {
				name := strings.ReplaceAll(replacer.ReplaceAll(host, "any"), "*", "any")
				hosts.add(name)
				if name != replacer.ReplaceKnown(host, "") || len(c.hosts) > hostsTried {
					samplesOfMany.add(name)
				}
			}
		})
	})
	hosts.add(otherHost)
	samplesOfMany.add(otherHost)
	return hosts, samplesOfMany
}

// forHost leaves out the routes that requests with r's host never take.
func (routes subroute) forHost(r *http.Request) (kept subroute) {
	otherHosts := func(c condition) bool { return len(c.hosts) > 0 && c.decide(r, byURL) == matchResult{} }
	for _, rt := range routes {
		possible, certain := len(rt.when) == 0, false
		for _, all := range rt.when {
			if !slices.ContainsFunc(all, otherHosts) {
				possible, certain = true, certain || len(all) == 1 && len(all[0].hosts) > 0
			}
		}
		if !possible {
			continue
		}
		rt.steps = slices.Clone(rt.steps)
		for i, s := range rt.steps {
			if inner, ok := s.(subroute); ok {
				rt.steps[i] = inner.forHost(r)
			}
		}
		if kept = append(kept, rt); certain && rt.terminal && rt.group == "" {
			break
		}
	}
	return kept
}

// An orderedSet keeps the order of insertion, so that a config always gets the same error message.
type orderedSet struct {
	list []string
	has  map[string]bool
}

func (s *orderedSet) add(items ...string) {
	for _, item := range items {
		if s.has == nil {
			s.has = map[string]bool{}
		}
		if !s.has[item] {
			s.list, s.has[item] = append(s.list, item), true
		}
	}
}
