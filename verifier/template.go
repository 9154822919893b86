package verifier

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The parts of a request that a template can name.
const (
	bodyPart      = "{body}"
	timestampPart = "{timestamp}"
	idPart        = "{id}"
	methodPart    = "{method}"
	urlPart       = "{url}"
)

// A template is what a scheme signs: literal text and the names of parts, in order.
type template []string

// templateToken matches a name in braces, literal text, or a brace on its own.
var templateToken = regexp.MustCompile(`\{[^{}]*\}|[^{}]+|[{}]`)

func parseTemplate(text string) (template, error) {
	t := template(templateToken.FindAllString(text, -1))
	for _, token := range t {
		if strings.ContainsAny(token, "{}") && !slices.Contains([]string{bodyPart, timestampPart, idPart, methodPart, urlPart}, token) {
			return nil, fmt.Errorf("%q is unknown: use {body}, {timestamp}, {id}, {method} or {url}", token)
		}
	}
	if at := slices.Index(t, bodyPart); at < 0 || slices.Contains(t[at+1:], bodyPart) {
		return nil, errors.New("it must have {body} once, or a signature would fit any body")
	}
	return t, nil
}

func (t template) has(part string) bool { return slices.Contains(t, part) }

// idDelimiter returns the literal text next to {id} on the side that faces {body}, or "" if there is none.
// An id must not contain that text. If it could, an attacker could move bytes between the body and the id
// under the same signature.
func (t template) idDelimiter() string {
	id, body := slices.Index(t, idPart), slices.Index(t, bodyPart)
	if id < 0 {
		return ""
	}
	delimiter := t[max(id-1, 0)]
	if id < body {
		delimiter = t[id+1]
	}
	if strings.HasPrefix(delimiter, "{") {
		return ""
	}
	return delimiter
}

// fill returns what is signed before the body, and after it.
func (t template) fill(id, timestamp, method, url string) (before, after string) {
	var text strings.Builder
	for _, token := range t {
		switch token {
		case bodyPart:
			before = text.String()
			text.Reset()
		case idPart:
			text.WriteString(id)
		case timestampPart:
			text.WriteString(timestamp)
		case methodPart:
			text.WriteString(method)
		case urlPart:
			text.WriteString(url)
		default:
			text.WriteString(token)
		}
	}
	return before, text.String()
}
