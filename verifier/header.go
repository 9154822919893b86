package verifier

import (
	"net/http"
	"strings"
)

// optional returns the value of a header that may be given at most once. The
// name must be in canonical form.
func optional(h http.Header, name string) (string, *Refusal) {
	switch values := h[name]; len(values) {
	case 0:
		return "", nil
	case 1:
		return values[0], nil
	default:
		return "", refuse(RepeatedHeader, "the %s header is given %d times", strings.ToLower(name), len(values))
	}
}

// required returns the value of a header that must be given exactly once.
func required(h http.Header, name string) (string, *Refusal) {
	value, refusal := optional(h, name)
	if refusal == nil && value == "" {
		return "", missing(name)
	}
	return value, refusal
}

// requiredAfter returns what follows a prefix in a required header. In Authorization, the prefix may be in
// any case. what describes the rest of the value for a refusal, as in "<hex>".
func requiredAfter(h http.Header, name, prefix, what string) (string, *Refusal) {
	value, refusal := required(h, name)
	if refusal != nil {
		return "", refusal
	}
	start, rest := value[:min(len(prefix), len(value))], value[min(len(prefix), len(value)):]
	if rest == "" || start != prefix && (name != authorization || !strings.EqualFold(start, prefix)) {
		return "", malformed(name, prefix+what)
	}
	return rest, nil
}

const authorization = "Authorization"

func missing(name string) *Refusal {
	return refuse(MissingHeader, "the %s header is missing or empty", strings.ToLower(name))
}

func malformed(name, form string) *Refusal {
	return refuse(MalformedHeader, "the %s header is not in the form %s", strings.ToLower(name), form)
}

func noUsableSignature() *Refusal {
	return refuse(NoUsableSignature, "no signature has a known version and encoding")
}
