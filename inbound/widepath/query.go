package widepath

import (
	"errors"
	"net/url"
	"strings"
	"unicode"
)

// A Query guards the requests that have one parameter, for an app that routes by that parameter.
// Frameworks take a parameter from the query, from a posted form (see form.go) and from the path, and they
// sanitise it before they compare it. The zero Query guards every request.
type Query struct {
	// Name and Value are as the operator wrote them. An empty Value matches any value.
	Name, Value string
	// name and value are Name and Value after fold.
	name, value string
}

// ParseQuery reads a parameter as an operator writes it.
func ParseQuery(name, value string) (Query, error) {
	q := Query{name, value, fold(name), fold(value)}
	switch {
	case strings.ContainsAny(name, "?&="):
		return Query{}, errors.New("write the name and the value apart, as in query wc-api wc_stripe")
	case strings.ContainsAny(name+value, "{}*"):
		return Query{}, errors.New("it takes no placeholder or *: leave out the value to guard every request that has the name")
	case q.name == "" || value != "" && q.value == "":
		return Query{}, errors.New("the name and the value each need a letter from a to z or a digit, as only those are compared")
	}
	return q, nil
}

// IsZero reports whether q names no parameter.
func (q Query) IsZero() bool { return q.name == "" }

// Sample returns a query string that has the parameter, or "" for the zero Query.
func (q Query) Sample() string {
	if q.IsZero() {
		return ""
	}
	return url.QueryEscape(q.Name) + "=" + url.QueryEscape(q.Value)
}

// InURL reports whether a URL has the parameter in its query, or as /<name>/<value> in its path.
func (q Query) InURL(u *url.URL) bool {
	if q.IsZero() {
		return true
	}
	for rest := u.RawQuery; rest != ""; {
		end := strings.IndexAny(rest, separators)
		if end < 0 {
			end = len(rest)
		}
		if q.isPair(rest[:end], strings.HasPrefix(rest[end:], ";")) {
			return true
		}
		rest = rest[min(end+1, len(rest)):]
	}
	return q.inPath(Spell(u.Path))
}

// separators are the characters that end a name=value pair. All apps end one at '&', and only some at ';'.
const separators = "&;"

// isPair reports whether a percent-encoded name=value pair is the parameter. mayGoOn says that an app may
// read more into the value than pair has, and then any value matches.
func (q Query) isPair(pair string, mayGoOn bool) bool {
	name, value, _ := strings.Cut(pair, "=")
	return q.isName(name) && (mayGoOn || q.isValue(value))
}

// inPath reports whether a path has the parameter as /<name>/<value>.
func (q Query) inPath(s Spelling) bool {
	for s != "" {
		var name string
		if name, s = s.next(); !q.isName(name) {
			continue
		}
		// An app may take the next segment for the value, or the whole rest of the path. Checking the rest again
		// for each repeat of the name would take quadratic time, so a path that has the name twice simply counts
		// as a match.
		value, _ := Spelling(strings.TrimLeft(string(s), "/")).next()
		return q.isValue(value) || q.isValue(string(s)) || q.hasSegment(s)
	}
	return false
}

func (q Query) hasSegment(s Spelling) bool {
	for s != "" {
		var name string
		if name, s = s.next(); q.isName(name) {
			return true
		}
	}
	return false
}

// isName reports whether a percent-encoded name is the parameter's. It also accepts an array such as
// name[0], and a name followed by a NUL, where code written in C would end it.
func (q Query) isName(encoded string) bool {
	name := string(Spell(encoded))
	if end := strings.IndexAny(name, "[\x00"); end >= 0 && fold(name[:end]) == q.name {
		return true
	}
	return fold(name) == q.name
}

// isValue reports whether a percent-encoded value could be the parameter's. A value for which isPlain is
// true must be equal after fold. From any other value an app may strip more than single characters, as
// WordPress strips whole <tags>. Such a value matches if it contains the wanted letters and digits in
// order, with anything between them.
func (q Query) isValue(encoded string) bool {
	value := string(Spell(encoded))
	folded := fold(value)
	if q.value == "" || folded == q.value {
		return true
	}
	if isPlain(value) && !strings.Contains(encoded, "%25") {
		return false
	}
	for i := range len(q.value) {
		at := strings.IndexByte(folded, q.value[i])
		if at < 0 {
			// An app may drop a percent sign and keep the digits after it, so try again without decoding.
			return strings.Contains(encoded, "%") && q.isValue(strings.ReplaceAll(encoded, "%", "<"))
		}
		folded = folded[at+1:]
	}
	return true
}

// isPlain reports whether a lower-case value has only letters, digits and harmless punctuation.
func isPlain(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return !isKept(r) && !strings.ContainsRune("_-.+/: ", r) })
}

func isKept(r rune) bool { return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' }

// fold returns text in lower case, with everything removed but the letters a to z and the digits.
func fold(text string) string {
	return strings.Map(func(r rune) rune {
		if r = unicode.ToLower(r); isKept(r) {
			return r
		}
		return -1
	}, text)
}
