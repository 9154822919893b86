package manage

import (
	"path/filepath"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/admin/admintest"
	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
)

// must returns a call's result, for a step that only sets a test up.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// No test here publishes a message, so no URL is ever called.
func TestAnApplicationsTokenCannotSendWriteOnlyHeadersToANewURL(t *testing.T) {
	const oldURL, newURL = "https://a.example/in", "https://b.example/in"
	ctx, svc := t.Context(), admintest.NewService(t, dbtest.SQLite(t, filepath.Join(t.TempDir(), "test.db"))())
	operator := must(Operator(svc, Token{Role: RoleAdmin}))
	token := must(operator.CreateToken(ctx, "acme", TokenFields{Create: &ApplicationFields{Name: new("Acme")}}))
	customer := must(Authenticate(ctx, svc, token.Token))
	hidden, readable := map[string]string{"X-Api-Key": "hidden", "X-Region": "eu"}, map[string]string{"X-Region": "eu"}

	for uid, c := range map[string]struct {
		caller  *Session
		stored  map[string]string
		edit    EndpointFields
		refused bool
	}{
		"another-host":     {customer, hidden, EndpointFields{URL: new(newURL)}, true},
		"another-path":     {customer, hidden, EndpointFields{URL: new("https://a.example/echo")}, true},
		"same-url":         {customer, hidden, EndpointFields{URL: new(oldURL)}, false},
		"readable-headers": {customer, readable, EndpointFields{URL: new(newURL)}, false},
		"headers-given":    {customer, hidden, EndpointFields{URL: new(newURL), Headers: &hidden}, false},
		"operator":         {operator, hidden, EndpointFields{URL: new(newURL)}, false},
	} {
		must(operator.CreateEndpoint(ctx, "acme", EndpointFields{UID: &uid, URL: new(oldURL), Headers: &c.stored}))
		_, patchErr := c.caller.UpdateEndpoint(ctx, "acme", uid, c.edit)
		_, _, putErr := c.caller.PutEndpoint(ctx, "acme", uid, c.edit)
		wantURL := *c.edit.URL
		if c.refused {
			wantURL = oldURL
		}
		for _, err := range []error{patchErr, putErr} {
			if c.refused != (err != nil) || c.refused && Explain(err).Code != "credentials_bound" {
				t.Errorf("%s gave %v", uid, err)
			}
		}
		if got := must(operator.Endpoint(ctx, "acme", uid)).URL; got != wantURL {
			t.Errorf("%s has the URL %s, want %s", uid, got, wantURL)
		}
	}
}
