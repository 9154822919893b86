package manage

import (
	"net/url"

	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// This file redacts URLs and response bodies, which may contain secrets, for callers without ViewEndpointSecret.

const redacted = "***"

// RedactURL keeps only the scheme and the host of a URL. Receivers put secrets in the path,
// the query and the fragment, and a short secret cannot be told from a name, so all three are
// replaced. Text without a host, such as a relative Location header, is replaced whole.
func RedactURL(text string) string {
	if text == "" {
		return ""
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return redacted
	}
	origin := (&url.URL{Scheme: u.Scheme, Host: u.Host}).String()
	if (u.Path == "" || u.Path == "/") && u.RawQuery == "" && u.Fragment == "" {
		return origin + u.Path
	}
	return origin + "/" + redacted
}

func (s *Session) urlForCaller(text string) string {
	if s.Can(ViewEndpointSecret) {
		return text
	}
	return RedactURL(text)
}

// redactEndpoint removes an endpoint's Secrets, and redacts its URL if the caller may not see all of it.
func (s *Session) redactEndpoint(e *outbound.Endpoint) {
	e.Secrets, e.URL = outbound.Secrets{}, s.urlForCaller(e.URL)
}

// redactedEndpoint returns a redacted copy of the endpoint that an operation returned, or that operation's
// error.
func (s *Session) redactedEndpoint(e *outbound.Endpoint, err error) (*outbound.Endpoint, error) {
	if err != nil {
		return nil, err
	}
	shown := *e
	s.redactEndpoint(&shown)
	return &shown, nil
}

// redactResult removes the response body, and redacts the Location, for a caller without ViewEndpointSecret. A
// receiver can echo the credentials that it was sent, in any encoding, so no part of the body is safe to show.
// A result without a status has the gateway's own explanation as its body, and keeps it.
func (s *Session) redactResult(r *httpresult.Result) {
	if r.Location = s.urlForCaller(r.Location); !s.Can(ViewEndpointSecret) && r.Status != 0 && len(r.Response) > 0 {
		r.Response, r.ResponseHidden = nil, true
	}
}

func (s *Session) redactAttempt(a *outbound.Attempt) {
	a.URL = s.urlForCaller(a.URL)
	s.redactResult(&a.Result)
}
