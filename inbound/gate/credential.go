package gate

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/inbound/widepath"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// Some providers send the secret itself in place of a signature. removeCredential takes it out of the request,
// before anything stores or forwards it.
func (x *exchange) removeCredential() {
	switch at := x.gate.Verifier.Credential(); {
	case at.Header != "":
		delete(x.r.Header, at.Header)
	case at.Query != "":
		// A rewrite may have given the request another query than the sender's.
		for _, u := range []*url.URL{x.origin.URL, x.r.URL} {
			u.RawQuery = withoutParameter(u.RawQuery, at.Query)
		}
		x.r.RequestURI = x.r.URL.RequestURI()
		removeFromCopiedURLs(x.r.Header, at.Query)
	}
}

// WithoutSecrets returns a copy of a request for a log, whose headers and RequestURI lack the senders' secrets, or nil
// if it has none. If g guards the request, whatever stands in the secret's place is removed, right or wrong. A sender
// may also have been given a wrong URL, so the secret of any of the config's verifiers is removed from every request.
func (g *Gate) WithoutSecrets(r *http.Request, verifiers []*verifier.Verifier) *http.Request {
	var found []verifier.Location
	for _, v := range verifiers {
		if at := v.Secrets(); wouldBeLogged(r, at) && (g.verifiesWith(r, v) || v.HasSecret(verifier.Request{URL: r.RequestURI, Header: r.Header})) {
			found = append(found, at)
		}
	}
	if found == nil {
		return nil
	}
	hidden := r.Clone(r.Context())
	for _, at := range found {
		if at.Header != "" {
			hidden.Header.Set(at.Header, "REDACTED")
			continue
		}
		path, query, _ := strings.Cut(hidden.RequestURI, "?")
		hidden.RequestURI = strings.TrimSuffix(path+"?"+withoutParameter(query, at.Query), "?")
		removeFromCopiedURLs(hidden.Header, at.Query)
	}
	return hidden
}

// wouldBeLogged reports whether a request has the given header or parameter, and Caddy would log its value.
func wouldBeLogged(r *http.Request, at verifier.Location) bool {
	if _, query, _ := strings.Cut(r.RequestURI, "?"); at.Query != "" {
		return withoutParameter(query, at.Query) != query
	}
	// Caddy's log already redacts Authorization, unless it is told to log credentials.
	return at.Header != "Authorization" && len(r.Header[at.Header]) > 0
}

// verifiesWith reports whether g guards a request, and has it checked by v.
func (g *Gate) verifiesWith(r *http.Request, v *verifier.Verifier) bool {
	spelling := widepath.Spell(r.URL.Path)
	return g.Path.Guards(spelling) && g.Query.InURL(r.URL) && g.longestFor(spelling).Verifier == v
}

// removeFromCopiedURLs takes a parameter out of headers such as X-Original-Uri, in which a proxy repeats the URL.
func removeFromCopiedURLs(h http.Header, name string) {
	for _, values := range h {
		for i, value := range values {
			if before, query, isURL := strings.Cut(value, "?"); isURL {
				values[i] = before + "?" + withoutParameter(query, name)
			}
		}
	}
}

// queryPair matches one pair of a query, with the separator after it.
var queryPair = regexp.MustCompile(`[^&;]+[&;]?`)

// withoutParameter leaves the rest of a query as it was sent. Meta sends each name
// twice, the second time with "_" for ".", so those two count as the same.
func withoutParameter(query, name string) string {
	same := func(a, b string) bool { return strings.ReplaceAll(a, ".", "_") == strings.ReplaceAll(b, ".", "_") }
	rest := queryPair.ReplaceAllStringFunc(query, func(pair string) string {
		encoded, _, _ := strings.Cut(strings.TrimRight(pair, "&;"), "=")
		if decoded, _ := url.QueryUnescape(encoded); same(decoded, name) {
			return ""
		}
		return pair
	})
	if rest == query {
		return query
	}
	return strings.TrimRight(rest, "&;")
}
