// Package widepath decides whether a request must be verified. Caddy's path matchers are too narrow for
// that: many frameworks route /Hook, /hook.json, /hook;a and /index.php/hook to the handler of /hook. So
// this package asks whether any app could route a request to a guarded [Path] or [Query], and when in
// doubt it answers yes.
//
// Start reading at [Path.Guards]. query.go and form.go are for apps that route by a parameter.
package widepath

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Path guards one path and all paths below it, in every spelling that an app might accept. The zero Path
// guards every request.
type Path struct {
	text     string
	segments []string
}

// Parse reads a path as an operator writes it. A trailing "/", "*" or "/*" is
// dropped.
func Parse(text string) (Path, error) {
	trimmed := strings.TrimRight(strings.TrimSuffix(text, "*"), "/")
	decoded, err := url.PathUnescape(trimmed)
	switch {
	case strings.Contains(trimmed, "*"):
		return Path{}, errors.New("it has a * inside: write the part before the *, which guards everything below it")
	case strings.ContainsAny(text, "{}"):
		return Path{}, errors.New("it has a placeholder: write the part before the placeholder, which guards everything below it")
	case trimmed != "" && trimmed[0] != '/':
		return Path{}, errors.New("it does not start with /: write it as in /hooks/billing")
	case strings.Contains(text, "?"):
		return Path{}, errors.New("it has a query. If the app routes by that, as in /?wc-api=wc_stripe, leave it out of the path " +
			"and write `query wc-api wc_stripe` in the block, which guards only such requests. Otherwise write the path alone")
	case strings.Contains(text, "#"):
		return Path{}, errors.New("it has a fragment: write the path alone")
	case err != nil:
		return Path{}, errors.New("it has a stray %: write that as %25")
	case Spell(decoded).HasDots():
		return Path{}, errors.New("it has a . or .. segment: write the path that it leads to")
	}
	return Of(decoded), nil
}

// Of returns the Path of a decoded request path.
func Of(path string) Path {
	p := Path{text: strings.TrimRight(path, "/")}
	for name, rest := Spell(path).next(); name != "" || rest != ""; name, rest = rest.next() {
		// A script's name is left out unless it is the last segment, since /index.php/hook is a spelling of /hook.
		if name != "" && (!isScript(name) || strings.Trim(string(rest), "/") == "") {
			p.segments = append(p.segments, name)
		}
	}
	return p
}

// String is the path, decoded and without a trailing slash.
func (p Path) String() string { return p.text }

// Len returns the length of the normalised path. Of two paths that guard one request, the longer is the
// more specific.
func (p Path) Len() int {
	n := len(p.segments)
	for _, segment := range p.segments {
		n += len(segment)
	}
	return n
}

// Guards reports whether s is a spelling of p or of something below it.
func (p Path) Guards(s Spelling) bool {
	if len(p.segments) == 0 {
		return true
	}
	// Apps resolve dot segments in many different ways. Also, a ;parameter may continue past a slash that was
	// percent-encoded, so that the app ignores what look like segments here. In both cases the request is
	// guarded if p's segments appear anywhere in it, in order.
	if _, parameter, _ := strings.Cut(string(s), ";"); s.HasDots() || strings.Contains(parameter, "/") {
		return p.appearsIn(s)
	}
	for start := true; s != ""; {
		if start && p.Leads(s) {
			return true
		}
		var name string
		name, s = s.next()
		start = isScript(name)
	}
	return false
}

// Leads reports whether s starts with p's segments. Unlike Guards, it makes no allowance for dot segments,
// for a ;parameter that hides segments, or for p following a script deeper in the path.
func (p Path) Leads(s Spelling) bool {
	i := 0
	for s != "" && i < len(p.segments) {
		var name string
		name, s = s.next()
		switch {
		case p.matches(i, name):
			i++
		case name != "" && !isScript(name):
			return false
		}
	}
	return i == len(p.segments)
}

// appearsIn reports whether p's segments are in s, in order.
func (p Path) appearsIn(s Spelling) bool {
	i := 0
	for s != "" && i < len(p.segments) {
		var name string
		if name, s = s.next(); p.matches(i, name) {
			i++
		}
	}
	return i == len(p.segments)
}

// matches reports whether name is a spelling of p's segment i. The last segment may have a suffix such as
// .json, unless the suffix starts with a letter, a digit, '-' or '_' and so makes another word. Any other
// segment may only have trailing dots and spaces.
func (p Path) matches(i int, name string) bool {
	tail, ok := strings.CutPrefix(name, p.segments[i])
	if !ok || tail == "" {
		return ok
	}
	if i < len(p.segments)-1 {
		return strings.Trim(tail, ". ") == ""
	}
	r, _ := utf8.DecodeRuneInString(tail)
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_'
}

func isScript(name string) bool { return strings.HasSuffix(name, ".php") }

// A Spelling is a request path without the differences that apps may ignore:
// case, the kind of slash, and further layers of percent-encoding.
type Spelling string

// Spell returns the Spelling of a path that has been percent-decoded once, as URL.Path has.
func Spell(path string) Spelling {
	if strings.Contains(path, "%") {
		path = unescapeFully(path)
	}
	return Spelling(strings.Map(func(r rune) rune {
		if r == '\\' {
			return '/'
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, path))
}

// HasDots reports whether some app would see a "." or ".." segment.
func (s Spelling) HasDots() bool {
	for s != "" {
		var name string
		if name, s = s.next(); name == "." || name == ".." {
			return true
		}
	}
	return false
}

// next returns the first segment, without its ;parameters and without white space or control characters
// around it.
func (s Spelling) next() (name string, rest Spelling) {
	segment, after, _ := strings.Cut(string(s), "/")
	name, _, _ = strings.Cut(segment, ";")
	return strings.TrimFunc(name, func(r rune) bool { return r <= ' ' }), Spelling(after)
}

// unescapeFully removes any number of layers of percent-encoding in one pass. Unlike url.PathUnescape, it
// leaves a stray % as it is and does not fail.
func unescapeFully(path string) string {
	digits := []byte("0123456789abcdef")
	digit := func(b byte) int { return slices.Index(digits, byte(unicode.ToLower(rune(b)))) }
	out := make([]byte, 0, len(path))
	for i := range len(path) {
		out = append(out, path[i])
		for n := len(out); n >= 3 && out[n-3] == '%'; n = len(out) {
			high, low := digit(out[n-2]), digit(out[n-1])
			if high < 0 || low < 0 {
				break
			}
			out = append(out[:n-3], byte(high<<4|low))
		}
	}
	return string(out)
}
