package client

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

const (
	// defaultLifetime is for a token whose answer has no expires_in.
	defaultLifetime = time.Hour
	maxTokenBytes   = 16 << 10
	// renewalPause is the wait after a failed renewal, during which the old token is still used.
	renewalPause = 5 * time.Second

	// An endpoint that answers 401 to maxRefusals tokens in a row has another reason,
	// such as a wrong signing secret. It then gets a new token once in refusalPause.
	maxRefusals  = 3
	refusalPause = time.Minute
)

var errUnusableToken = errors.New("the token cannot stand in a header")

// A fetchFunc asks a token URL for a token.
type fetchFunc func(context.Context) (*oauth2.Token, error)

// clientCredentials sends the client's secret by Basic authentication, or if that
// fails in the form, and remembers which worked.
func clientCredentials(o outbound.OAuth, transport http.RoundTripper) fetchFunc {
	config := &clientcredentials.Config{TokenURL: o.TokenURL, ClientID: o.ClientID, ClientSecret: o.ClientSecret, Scopes: o.Scopes}
	// A redirect would carry the secret to a URL that nobody gave.
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return func(ctx context.Context) (*oauth2.Token, error) {
		t, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		switch {
		case err != nil && ctx.Err() != nil:
			return nil, ctx.Err() // oauth2 hides the cause of a failure to read the body
		case err == nil && (len(t.AccessToken) > maxTokenBytes || !httpguts.ValidHeaderFieldValue(t.AccessToken)):
			return nil, errUnusableToken
		}
		return t, err
	}
}

// A tokenSource shares one endpoint's token among its attempts. Unlike
// oauth2.ReuseTokenSource, it lets each attempt give up at its own deadline,
// renews in the background, and can be told that a token was refused.
type tokenSource struct {
	fetch   fetchFunc
	timeout time.Duration

	mu      sync.Mutex
	current *token
	renewAt time.Time
	// fetching is nil unless a fetch is in flight.
	fetching *tokenFetch
	// refusals counts the tokens in a row that got a 401.
	refusals int
}

// A token is never changed.
type token struct {
	value                string
	fetched, usableUntil time.Time
}

// A tokenFetch has its result once done is closed.
type tokenFetch struct {
	done  chan struct{}
	token *token
	err   error
}

func newTokenSource(fetch fetchFunc, timeout time.Duration) *tokenSource {
	return &tokenSource{fetch: fetch, timeout: timeout}
}

// get waits for a fetch only if there is no usable token.
func (s *tokenSource) get(ctx context.Context) (*token, error) {
	current, f := s.currentOrFetch(time.Now())
	if current != nil {
		return current, nil
	}
	select {
	case <-f.done:
		return f.token, f.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *tokenSource) currentOrFetch(now time.Time) (*token, *tokenFetch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil && !now.Before(s.current.usableUntil) {
		s.current = nil
	}
	if s.fetching == nil && (s.current == nil || !now.Before(s.renewAt)) {
		s.fetching = &tokenFetch{done: make(chan struct{})}
		go s.run(s.fetching)
	}
	return s.current, s.fetching
}

// run fetches a token. It has a deadline of its own, because other attempts than the one that started it
// may be waiting.
func (s *tokenSource) run(f *tokenFetch) {
	defer close(f.done)
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	got, err := s.fetch(ctx)

	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.fetching, f.err = nil, err; err != nil {
		s.renewAt = now.Add(renewalPause)
		return
	}
	lifetime := defaultLifetime
	if !got.Expiry.IsZero() {
		lifetime = got.Expiry.Sub(now)
	}
	// The last tenth of the token's lifetime goes unused, to allow for a request's travel time and for clock
	// skew.
	f.token = &token{got.AccessToken, now, now.Add(lifetime / 10 * 9)}
	s.current, s.renewAt = f.token, now.Add(lifetime/4*3)
}

// answered takes in the status that a request with a token got. After a 401 the
// next attempt fetches another, unless that token has been replaced already.
func (s *tokenSource) answered(used *token, status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case used != s.current:
	case status != http.StatusUnauthorized:
		s.refusals = 0
	case s.refusals < maxRefusals || time.Since(used.fetched) >= refusalPause:
		s.current = nil
		s.refusals++
	}
}

// hideToken blanks a token that an answer repeats, as some servers' refusals do. The
// answer is stored unencrypted, and shown to callers that may see no secrets.
func hideToken(response []byte, token string) []byte {
	const shortest = 8 // anything shorter would match ordinary text
	for from := 0; len(token) >= shortest; {
		i := bytes.Index(response[from:], []byte(token[:shortest]))
		if i < 0 {
			break
		}
		// The answer may have been cut in the middle of the token.
		rest := response[from+i:]
		n := min(len(rest), len(token))
		if from += i + 1; string(rest[:n]) == token[:n] {
			copy(rest, bytes.Repeat([]byte("*"), n))
		}
	}
	return response
}
