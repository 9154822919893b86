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

func (s *Session) shownURL(text string) string {
	if s.Can(ViewEndpointSecret) {
		return text
	}
	return RedactURL(text)
}

// hideSecrets leaves an endpoint with what the caller may see of it.
func (s *Session) hideSecrets(e *outbound.Endpoint) {
	e.Secrets, e.URL = outbound.Secrets{}, s.shownURL(e.URL)
}

// shownEndpoint returns a copy of an operation's result, after hideSecrets.
func (s *Session) shownEndpoint(e *outbound.Endpoint, err error) (*outbound.Endpoint, error) {
	if err != nil {
		return nil, err
	}
	shown := *e
	s.hideSecrets(&shown)
	return &shown, nil
}

// hideAnswer keeps an answer's body from a caller who may see no secrets. A receiver
// can echo the credentials that it was sent, in any encoding, so none of it is safe.
func (s *Session) hideAnswer(r *httpresult.Result) {
	if r.Location = s.shownURL(r.Location); !s.Can(ViewEndpointSecret) && r.Status != 0 && len(r.Response) > 0 {
		r.Response, r.ResponseHidden = nil, true
	}
}

func (s *Session) hideInAttempt(a *outbound.Attempt) {
	a.URL = s.shownURL(a.URL)
	s.hideAnswer(&a.Result)
}
