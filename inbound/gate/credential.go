package gate

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/inbound/widepath"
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

// WithoutSecrets returns a copy of a request that g guards, for a log: verified or not, its
// headers and RequestURI lack what may be the source's secret. It returns nil if that changes nothing.
func (g *Gate) WithoutSecrets(r *http.Request) *http.Request {
	spelling := widepath.Spell(r.URL.Path)
	if !g.Path.Guards(spelling) || !g.Query.InURL(r.URL) {
		return nil
	}
	at := g.longestFor(spelling).Verifier.Secrets()
	path, query, _ := strings.Cut(r.RequestURI, "?")
	inQuery := at.Query != "" && withoutParameter(query, at.Query) != query
	// Caddy's log already redacts Authorization, unless it is told to log credentials.
	if !inQuery && (at.Header == "Authorization" || len(r.Header[at.Header]) == 0) {
		return nil
	}
	hidden := r.Clone(r.Context())
	if inQuery {
		hidden.RequestURI = strings.TrimSuffix(path+"?"+withoutParameter(query, at.Query), "?")
		removeFromCopiedURLs(hidden.Header, at.Query)
	} else {
		hidden.Header.Set(at.Header, "REDACTED")
	}
	return hidden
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
