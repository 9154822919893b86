package verifier

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Location is where a request has a value. At most one field is set.
type Location struct {
	// The name of a header.
	Header string `json:"header,omitempty"`
	// A key in the signature's header, if that is a list of fields.
	Field string `json:"field,omitempty"`
	// A path in a JSON body, such as data.id.
	Body string `json:"body,omitempty"`
	// Query is the name of a parameter of the URL. Only a Credential can be there.
	Query string `json:"-"`
}

func inHeader(name string) Location { return Location{Header: name} }
func inField(key string) Location   { return Location{Field: key} }
func inBody(path string) Location   { return Location{Body: path} }

// check returns an error if l is not a valid Location for the named setting. hasFields says whether the
// signature header is a list of fields.
func (l Location) check(setting string, hasFields bool) error {
	switch {
	case l != inHeader(l.Header) && l != inField(l.Field) && l != inBody(l.Body):
		return fmt.Errorf("%s is in several places: keep one of header, field and body", setting)
	case l.Header != "" && !httpguts.ValidHeaderFieldName(l.Header):
		return fmt.Errorf("%s: %q cannot be the name of a header", setting, l.Header)
	case l.Field != "" && !hasFields:
		return fmt.Errorf("%s cannot be in a field here: use header or body, or for a timestamp or an id of scheme hmac, set fields", setting)
	case l.Body != "" && (slices.Contains(strings.Split(l.Body, "."), "") || strings.ContainsAny(l.Body, "$[]")):
		return fmt.Errorf("%s: the path %q is not names joined by dots, such as data.id", setting, l.Body)
	}
	return nil
}

func (l Location) canonical() Location {
	l.Header = http.CanonicalHeaderKey(l.Header)
	return l
}

// query returns the parameters of the request's URL, without those that are malformed.
func (r Request) query() url.Values {
	_, query, _ := strings.Cut(r.URL, "?")
	values, _ := url.ParseQuery(query)
	return values
}

// withParameter adds a parameter to the end of a URL.
func withParameter(address, name, value string) string {
	separator := "?"
	if strings.Contains(address, "?") {
		separator = "&"
	}
	return address + separator + url.Values{name: {value}}.Encode()
}
