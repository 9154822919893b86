package leakcheck

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
)

type (
	// anyOf is a route's matcher sets. It matches if one of the sets does, or if it is empty.
	anyOf []allOf
	// allOf is one matcher set. It matches if all its matchers do.
	allOf []condition
)

// A condition is the model of one matcher. A probe decides only the matchers on the host and the path. Any
// other matcher is undecided: a real request may or may not match it, so a walk tries both.
type condition struct {
	// forURL is the matcher itself, if the probe's host and path decide it.
	forURL caddyhttp.RequestMatcherWithError
	// not is what a "not" matcher negates.
	not anyOf
	// unknown identifies an undecided matcher. Equal matchers have the same text, so that a walk assumes the
	// same result for all of them.
	unknown string
	// forWebhook decides an otherwise undecided matcher for a webhook, which is a POST, is not a WebSocket
	// upgrade, and has a path that names no file.
	forWebhook caddyhttp.RequestMatcherWithError
	// forMaps decides an otherwise undecided matcher that reads only the outputs of map handlers.
	forMaps caddyhttp.RequestMatcherWithError

	hosts []string
	// paths are the patterns of a path matcher, a sample that a regular expression matches, or the paths that
	// an expression quotes.
	paths []string
	// isPattern is set if the matcher may also match paths that look nothing like those in paths.
	isPattern bool
	// starts has, in lower case, the literal prefixes of the paths that a pattern matches.
	starts   []string
	tryFiles []string
}

// never is a matcher that no request meets.
var never = &caddyhttp.MatchMethod{}

func (rd *reader) matchers(raw []caddy.ModuleMap, loaded caddyhttp.MatcherSets) (when anyOf) {
	for _, matcherSet := range loaded {
		var all allOf
		for _, matcher := range matcherSet {
			all = append(all, rd.condition(matcher, true))
		}
		when = append(when, all)
	}
	for _, matcherSet := range raw {
		var all allOf
		for _, name := range slices.Sorted(maps.Keys(matcherSet)) {
			all = append(all, rd.condition(decode("http.matchers."+name, matcherSet[name]), false))
		}
		when = append(when, all)
	}
	return when
}

var (
	pathTerms  = regexp.MustCompile(`\{http\.request\.(host|(orig_)?uri\.path[\w.]*)\}|\b(host|path|path_regexp|startsWith|endsWith|contains|matches)\(`)
	methodTerm = regexp.MustCompile(`\{http\.request\.method\}|\bmethod\(`)
	otherTerms = regexp.MustCompile(`\{[a-z]|\w\(`)
	quotedPath = regexp.MustCompile(`["'](/[^"']*)["']`)
)

func (rd *reader) condition(matcher any, provisioned bool) (c condition) {
	switch m := matcher.(type) {
	case *caddyhttp.MatchNot:
		return condition{not: rd.matchers(m.MatcherSetsRaw, m.MatcherSets)}
	case caddyhttp.MatchHost: // Caddy's automatic redirect to HTTPS uses the value, not a pointer
		return condition{forURL: m}
	case *caddyhttp.MatchHost:
		c.hosts, c.forURL = *m, m
	case *caddyhttp.MatchPath:
		c.paths, c.forURL = *m, m
		c.isPattern = slices.ContainsFunc(*m, func(p string) bool { return strings.ContainsAny(strings.TrimSuffix(p, "*"), "*?[{%") })
		for _, pattern := range *m {
			c.starts = append(c.starts, strings.ToLower(pattern[:strings.IndexAny(pattern+"*", "*?[{%")]))
		}
	case *caddyhttp.MatchPathRE:
		c.paths, c.forURL, c.isPattern = samplesOf(m.Pattern, nil)[:1], m, true
		c.starts = []string{strings.ToLower(startOf(m.Pattern))}
	case *caddyhttp.MatchExpression:
		switch rest := pathTerms.ReplaceAllString(m.Expr, ""); {
		case !otherTerms.MatchString(rest):
			c.forURL, c.isPattern, c.starts = m, true, []string{""}
		case !otherTerms.MatchString(methodTerm.ReplaceAllString(rest, "")):
			c.forWebhook = m
		case !otherTerms.MatchString(rd.withoutMapOutputs(rest)):
			c.forMaps = m
		}
		for _, quoted := range quotedPath.FindAllStringSubmatch(m.Expr, -1) {
			c.paths = append(c.paths, quoted[1])
		}
	case *fileserver.MatchFile:
		c.tryFiles = m.TryFiles
		if !slices.ContainsFunc(m.TryFiles, func(file string) bool { return !strings.Contains(file, "{http.request.uri.path}") }) {
			c.forWebhook = never
		}
	case *caddyhttp.MatchMethod:
		// A few senders use PUT or PATCH.
		if slices.Contains(*m, http.MethodPost) || !slices.Contains(*m, http.MethodPut) && !slices.Contains(*m, http.MethodPatch) {
			c.forWebhook = m
		}
	case *caddyhttp.MatchHeader:
		if len((*m)["Upgrade"])+len((*m)["Connection"]) > 0 {
			c.forWebhook = never
		}
	case *caddyhttp.VarsMatcher:
		if rd.withoutMapOutputs(strings.Join(slices.Collect(maps.Keys(*m)), "")) == "" {
			c.forMaps = m
		}
	}
	if p, ok := cmp.Or(c.forURL, c.forWebhook, c.forMaps).(caddy.Provisioner); ok && !provisioned && p.Provision(rd.ctx) != nil {
		c.forURL, c.forWebhook, c.forMaps = nil, nil, nil
	}
	if c.forURL == nil || c.isPattern {
		text, _ := json.Marshal(matcher) // if this fails, all matchers of the type count as the same unknown
		c.unknown = fmt.Sprintf("%T%s", matcher, text)
	}
	return c
}

// A matchResult is the result of matching a request. If unknown is empty, holds says whether it matched.
// Otherwise it matches exactly when the undecided matcher that unknown identifies has the value holds.
type matchResult struct {
	unknown string
	holds   bool
}

func (v matchResult) negated() matchResult { return matchResult{v.unknown, !v.holds} }

// A deciderOf picks the matcher that decides a condition, or nil to leave it undecided.
type deciderOf func(condition) caddyhttp.RequestMatcherWithError

func byURL(c condition) caddyhttp.RequestMatcherWithError { return c.forURL }

func asWebhook(c condition) caddyhttp.RequestMatcherWithError { return cmp.Or(c.forURL, c.forWebhook) }

// looselyBelow is like byURL, but leaves a pattern undecided if it might match path or any path below it.
func looselyBelow(path string) deciderOf {
	path = strings.ToLower(path)
	return func(c condition) caddyhttp.RequestMatcherWithError {
		if c.isPattern && slices.ContainsFunc(c.starts, func(start string) bool { return strings.HasPrefix(path, start) || strings.HasPrefix(start, path) }) {
			return nil
		}
		return c.forURL
	}
}

func byMaps(c condition) caddyhttp.RequestMatcherWithError { return cmp.Or(c.forURL, c.forMaps) }

func (when anyOf) decide(r *http.Request, pick deciderOf) matchResult {
	if len(when) == 0 {
		return matchResult{holds: true}
	}
	return conjunction(when, func(all allOf) matchResult {
		return conjunction(all, func(c condition) matchResult { return c.decide(r, pick) }).negated()
	}).negated()
}

func (c condition) decide(r *http.Request, pick deciderOf) matchResult {
	switch matcher := pick(c); {
	case matcher != nil:
		holds, _ := matcher.MatchWithError(r) // an error would end the request, so it counts as no match
		return matchResult{holds: holds}
	case c.unknown != "":
		return matchResult{c.unknown, true}
	}
	return c.not.decide(r, pick).negated()
}

// conjunction returns the AND of some terms. It combines several undecided terms into one unknown, so that
// each route splits a walk in two at most.
func conjunction[T any](terms []T, decide func(T) matchResult) matchResult {
	var open []matchResult
	for _, term := range terms {
		switch v := decide(term); {
		case v.unknown != "":
			open = append(open, v)
		case !v.holds:
			return v
		}
	}
	switch len(open) {
	case 0:
		return matchResult{holds: true}
	case 1:
		return open[0]
	}
	slices.SortFunc(open, func(a, b matchResult) int { return strings.Compare(a.unknown, b.unknown) })
	return matchResult{fmt.Sprint(open), true}
}

// each calls visit for every matcher, negated or not.
func (when anyOf) each(visit func(condition)) {
	for _, all := range when {
		for _, c := range all {
			visit(c)
			c.not.each(visit)
		}
	}
}
