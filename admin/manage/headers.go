package manage

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

var (
	// standardHeader matches the names that are reserved for signing: webhook-*, and Svix's three headers.
	standardHeader = regexp.MustCompile(`(?i)^(webhook[-_].*|svix[-_](id|timestamp|signature))$`)
	// writeOnlyHeader matches the names of headers that look like credentials. Their values are never shown.
	writeOnlyHeader = regexp.MustCompile(`(?i)auth|token|key|secret|pass|cookie|credential|signature|session|jwt|bearer`)
)

// Headers are an endpoint's custom headers, as the caller may see them.
type Headers struct {
	Values map[string]string
	// Hidden names the headers whose values are not shown. Those are the write-only headers, or all headers if the
	// caller lacks ViewEndpointSecret.
	Hidden []string
}

// checkNewHeaders validates headers that a caller supplies. Unlike checkHeaders, it also refuses the names
// that legacy_signature uses. A header that was stored before legacy_signature took its name may stay.
func (s *Session) checkNewHeaders(headers map[string]string) error {
	if err := checkHeaders(headers); err != nil {
		return err
	}
	for name := range headers {
		if s.service.Settings().LegacyHeader(name) {
			return Invalid("headers", "cannot have %s, which is the gateway's to set", name)
		}
	}
	return nil
}

func checkHeaders(headers map[string]string) error {
	if len(headers) > MaxHeaders {
		return Invalid("headers", "must have at most %d entries", MaxHeaders)
	}
	size, seen := 0, map[string]bool{}
	for name, value := range headers {
		switch {
		case len(name) > MaxHeaderName || !httpguts.ValidHeaderFieldName(name):
			return Invalid("headers", "must have names of 1 to %d letters, digits, '-' and the like", MaxHeaderName)
		case standardHeader.MatchString(name), outbound.FramingHeader(name):
			return Invalid("headers", "cannot have %s, which is the gateway's to set", name)
		case seen[strings.ToLower(name)]:
			return Invalid("headers", "has %s twice", name)
		case len(value) > MaxHeaderValue || !httpguts.ValidHeaderFieldValue(value) || !utf8.ValidString(value):
			return Invalid("headers", "must give %s one line of at most %d bytes", name, MaxHeaderValue)
		}
		size += len(name) + len(value)
		seen[strings.ToLower(name)] = true
	}
	if size > MaxHeaderBytes {
		return Invalid("headers", "must add up to at most %d bytes", MaxHeaderBytes)
	}
	return nil
}

// Headers returns an endpoint's custom headers. UpdateEndpoint replaces them.
func (s *Session) Headers(ctx context.Context, app, endpoint string) (Headers, error) {
	_, e, err := s.endpoint(ctx, ViewBase, app, endpoint)
	if err != nil {
		return Headers{}, err
	}
	h := Headers{Values: map[string]string{}, Hidden: []string{}}
	for _, name := range slices.Sorted(maps.Keys(e.Secrets.Headers)) {
		if writeOnlyHeader.MatchString(name) || !s.Can(ViewEndpointSecret) {
			h.Hidden = append(h.Hidden, name)
		} else {
			h.Values[name] = e.Secrets.Headers[name]
		}
	}
	return h, nil
}

// PatchHeaders removes some of an endpoint's headers, and adds or replaces others. Names are case-insensitive.
func (s *Session) PatchHeaders(ctx context.Context, app, endpoint string, add map[string]string, remove []string) error {
	_, e, err := s.endpoint(ctx, ManageEndpoint, app, endpoint)
	valid := func(name string) bool { return len(name) <= MaxHeaderName && httpguts.ValidHeaderFieldName(name) }
	if err := cmp.Or(err, s.checkNewHeaders(add), checkList("deleteHeaders", remove, MaxHeaders, valid, "a header's name")); err != nil {
		return err
	}
	gone := slices.AppendSeq(slices.Clone(remove), maps.Keys(add))
	_, err = s.saveEndpoint(ctx, e, s.checkEditable, func(e *outbound.Endpoint) error {
		headers := map[string]string{}
		for name, value := range e.Secrets.Headers {
			if !slices.ContainsFunc(gone, func(other string) bool { return strings.EqualFold(name, other) }) {
				headers[name] = value
			}
		}
		maps.Copy(headers, add)
		e.Secrets.Headers = headers
		return checkHeaders(headers)
	})
	return err
}
