package leakcheck

import (
	"path"
	"strings"
)

// unrelatedPath is a path that no config names.
const unrelatedPath = "/any-other-path"

// pathHints are what a site's config says about the paths that are worth probing.
type pathHints struct {
	// named are the paths of its guards and matchers.
	named orderedSet
	// prefixes are the paths under which it rewrites.
	prefixes orderedSet
	// edits are the replacements that its rewrites make within a path.
	edits []edit
	// mappers are its maps.
	mappers []*mapper
	// bases are the prefixes that may have been stripped before a rewrite reads the path.
	bases orderedSet
}

type edit struct{ from, to string }

// gather collects the hints in routes. bases are the prefixes that may have been stripped from a request's
// path before it gets to routes.
func (c *pathHints) gather(routes subroute, bases []string) {
	inherited := bases
	for _, r := range routes {
		r.when.each(func(matcher condition) {
			for _, pattern := range matcher.paths {
				sample := strings.ReplaceAll(strings.TrimSuffix(pattern, "*"), "*", "x")
				c.named.add(under(bases, sample)...)
				if r.rewrites() {
					c.prefixes.add(under(bases, sample)...)
					c.prefixes.add(under(bases, path.Dir(sample))...)
				}
			}
		})
		for _, s := range r.steps {
			switch s := s.(type) {
			case *guard:
				c.named.add(under(bases, s.samplePath())...)
			case *mapper:
				c.mappers = append(c.mappers, s)
				c.named.add(under(bases, s.pathsFor("")...)...)
			case subroute:
				c.gather(s, bases)
			case *proxy:
				c.gatherEdits(s.rewriter, inherited)
			case rewriter:
				c.bases.add(bases...)
				bases = appendCopy(bases, c.gatherEdits(s, inherited)...)
			}
		}
		c.gather(r.errors, bases)
	}
}

// gatherEdits collects the hints in one rewrite, and returns the prefixes that it strips.
func (c *pathHints) gatherEdits(rewr rewriter, bases []string) (stripped []string) {
	if rewr.Rewrite == nil {
		return nil
	}
	if rewr.StripPathPrefix != "" {
		stripped = under(bases, rewr.StripPathPrefix)
		c.prefixes.add(stripped...)
	}
	edits := []edit{{from: rewr.StripPathSuffix}}
	for _, replace := range rewr.URISubstring {
		edits = append(edits, edit{replace.Find, replace.Replace})
	}
	for _, replace := range rewr.PathRegexp {
		to, _, _ := strings.Cut(replace.Replace, "$")
		edits = append(edits, edit{samplesOf(replace.Find, nil)[0], to})
	}
	for _, e := range edits {
		if e.from != "" {
			c.edits = append(c.edits, e)
			c.prefixes.add(under(bases, e.from)...)
			c.prefixes.add(under(bases, path.Dir(e.from))...)
		}
	}
	return stripped
}

// under joins each base with each sub-path.
func under(bases []string, subs ...string) (paths []string) {
	for _, base := range bases {
		for _, sub := range subs {
			paths = append(paths, join(base, sub))
		}
	}
	return paths
}

func join(base, sub string) string {
	return strings.TrimRight(base, "/") + "/" + strings.TrimPrefix(sub, "/")
}

// pathsTo returns request paths that the site might rewrite to one of the spellings of target. The
// simplest come first.
func (c *pathHints) pathsTo(target string, spellings func(string) []string) []string {
	var ways orderedSet
	ways.add(spellings(target)...)
	// try_files finds a script by its folder, or by its name alone.
	if ext := path.Ext(target); ext != "" {
		ways.add(join(path.Dir(target), ""), strings.TrimSuffix(target, ext))
	}
	for _, e := range c.edits {
		ways.add(target+e.from, join("", strings.Replace(target, e.to, e.from, 1)))
	}
	for _, suffix := range suffixes(target) {
		for _, spelling := range spellings(suffix) {
			ways.add(spelling)
			ways.add(under(c.prefixes.list, spelling)...)
		}
	}
	for _, m := range c.mappers {
		ways.add(under(c.bases.list, m.pathsFor(target)...)...)
	}
	return ways.list
}

// suffixes returns the suffixes of p that begin at a slash. A rewrite may supply the part before one.
func suffixes(p string) (all []string) {
	for i := range len(p) {
		if p[i] == '/' {
			all = append(all, p[i:])
		}
	}
	return all
}

func asWritten(p string) []string { return []string{p} }

// spellings returns sample paths that some framework routes to the handler of p.
func spellings(p string) []string {
	if p = strings.TrimRight(p, "/"); p == "" {
		return []string{"/"}
	}
	dir, last := path.Split(p)
	all := []string{p, p + "/", p + ".json", p + ";a", p + "/x", strings.ToUpper(p), "/index.php" + p, "/x/.." + p}
	if dir != "/" {
		all = append(all, strings.TrimSuffix(dir, "/")+";a/"+last)
	}
	return all
}
