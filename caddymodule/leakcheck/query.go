package leakcheck

import (
	"cmp"
	"net/url"
	"slices"
)

// queryProbes returns, for each of a site's guards with a query, a request that the guard would verify.
// Its path is the guard's own. If the guard is in a block that this path does not enter, it is the first
// path that does.
func (s *site) queryProbes() (probes []probe) {
	for _, g := range s.guards {
		if g.query.IsZero() {
			continue
		}
		at := func(path string) probe { return probe{URL: url.URL{Path: path, RawQuery: g.query.Sample()}} }
		paths := appendCopy([]string{cmp.Or(g.samplePath(), "/")}, s.webhookPaths()...)
		first := slices.IndexFunc(paths, func(path string) bool { return slices.Contains(s.walk(at(path)).verifiers, g) })
		probes = append(probes, at(paths[max(first, 0)]))
	}
	return probes
}

// withQueries returns a probe for a path, and one more for the query of each guard that has one.
func (s *site) withQueries(path string) []probe {
	probes := []probe{probeFor(path)}
	for _, g := range s.guards {
		if !g.query.IsZero() {
			probes = append(probes, probe{URL: url.URL{Path: path, RawQuery: g.query.Sample()}})
		}
	}
	return probes
}

// byQuery reports whether the app recognises t's webhooks by their guard's query parameter. It does not if
// a rewrite has removed the parameter.
func (t target) byQuery() bool {
	return !t.verifiedBy.query.IsZero() && t.verifiedBy.query.InURL(&url.URL{Path: t.path, RawQuery: t.query})
}

// pathsWithoutQuery is for a target whose byQuery is true. It returns paths that might bring the parameter
// to the app with no query: as segments of the path, or through a rewrite that adds it.
func (s *site) pathsWithoutQuery(t target) []string {
	inPath := join(t.verifiedBy.query.Name, cmp.Or(t.verifiedBy.query.Value, "x"))
	return slices.Concat(s.named.list, s.pathsTo(join(t.verifiedBy.pathRule.String(), inPath), asWritten))
}
