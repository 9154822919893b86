package verifier

import (
	"net/http"
	"strings"
)

// MaxEventType is the length of the longest event type.
const MaxEventType = 256

// ValidEventType reports whether text can be an event type. The rule makes one
// safe to put in a header or a path.
func ValidEventType(text string) bool {
	return text != "" && len(text) <= MaxEventType && !strings.ContainsFunc(text, notInEventType) && !strings.Contains(text, "..")
}

func notInEventType(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._:/-", r)
}

// HasEventType reports whether a webhook in the scheme of c can have an event type.
// It looks at nothing else of c.
func HasEventType(c Config) (bool, error) {
	p, _, err := presetOf(c)
	return err == nil && p.mechanism.hasEventType(), err
}

// SentEventType returns the type of a request in a named scheme, without verifying it.
func SentEventType(schemeName string, h http.Header, body []byte) string {
	p, err := findPreset(schemeName)
	if err != nil {
		return ""
	}
	return p.mechanismFor(h).eventTypeOf(envelope{}, h, pieces{body})
}
