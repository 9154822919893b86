package console

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/admin/admintest"
	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
	"github.com/caddywebhooks/caddy-webhooks/service"
)

func TestMain(m *testing.M) { os.Exit(testrig.Main(m)) }

// must returns a call's result, for a step that only sets a test up.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A fixture is a service with the application "acme". No test publishes a message, so no URL is ever called.
type fixture struct {
	svc             *service.Service
	operator        *manage.Session
	console, portal poster
}

// A poster sends a form as a signed-in visitor. Its fields are names and values in turn.
type poster func(path string, fields ...string) *httptest.ResponseRecorder

func newFixture(t *testing.T, open dbtest.Opener) fixture {
	svc, admin := admintest.NewService(t, open()), manage.Token{Secret: "the operator's token", Role: manage.RoleAdmin}
	current, operator := func() *service.Service { return svc }, must(manage.Operator(svc, admin))
	link := must(operator.CreateToken(t.Context(), "acme", manage.TokenFields{Create: &manage.ApplicationFields{Name: new("Acme")}}))
	return fixture{svc, operator,
		signedIn(NewConsole(current, manage.Tokens{admin}, zap.NewNop()), admin.Secret), signedIn(NewPortal(current, Brand{}, zap.NewNop()), link.Token)}
}

func signedIn(site *Site, token string) poster {
	var cookie string
	post := func(path string, fields ...string) *httptest.ResponseRecorder {
		form := url.Values{}
		for field := range slices.Chunk(fields, 2) {
			form.Add(field[0], field[1])
		}
		r, w := httptest.NewRequest(http.MethodPost, path, strings.NewReader(form.Encode())), httptest.NewRecorder()
		r.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Cookie": {cookie}}
		site.ServeHTTP(w, r)
		return w
	}
	cookie, _, _ = strings.Cut(post("/login", "token", token).Header().Get("Set-Cookie"), ";")
	return post
}

func TestOfTwoFormsSavedAtOnceTheSecondIsToldOfTheFirst(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, open dbtest.Opener) {
		f := newFixture(t, open)
		saveTwice := func(path, conflictText string, fields ...string) {
			var answers [2]*httptest.ResponseRecorder
			dbtest.InOneGroup(t, f.svc.Store().DB(), 2, func(i int) { answers[i] = f.console(path, fields...) })
			slices.SortFunc(answers[:], func(a, b *httptest.ResponseRecorder) int { return a.Code - b.Code })
			if answers[0].Code != http.StatusSeeOther || answers[1].Code != http.StatusConflict || !strings.Contains(answers[1].Body.String(), conflictText) {
				t.Errorf("%s %q answered %d and %d, want a redirect and a conflict", path, fields, answers[0].Code, answers[1].Code)
			}
		}
		for _, form := range [][]string{
			{"tls", "remove", "yes"},
			{"tls", "ca_certificate", testrig.NewAuthority(t, "ca").Certificate},
			{"oauth", "remove", "yes"},
			{"oauth", "token_url", "https://login.example/token", "client_id", "id", "client_secret", "secret"},
			{"legacy-secret", "legacy_secret", "secret"},
		} {
			e := must(f.operator.CreateEndpoint(t.Context(), "acme", manage.EndpointFields{URL: new("https://a.example/in")}))
			saveTwice("/"+endpointPath(e.Application, e.ID)+"/"+form[0], "changed after you opened", append(form[1:], "revision", fmt.Sprint(e.Revision))...)
		}
		saveTwice("/"+sourcePath(admintest.Source)+"/tenants", "did not know of", "name", "ann", "secrets", "secret", "replaces", "")
	})
}

func TestThePortalKeepsHiddenCredentialsOnlyForTheSameURL(t *testing.T) {
	f := newFixture(t, dbtest.SQLite(t, filepath.Join(t.TempDir(), "test.db")))
	const oldURL, newURL, withPassword, keptKey = "https://a.example/in", "https://a.example/echo", "https://ann:password@a.example/in", "X-Api-Key: " + masked
	storedKey := map[string]string{"X-Api-Key": "hidden"}
	for name, c := range map[string]struct {
		post                   poster
		storedURL, url, header string
		wantStatus             int
		wantHeaders            map[string]string
	}{
		"header kept":      {f.portal, oldURL, newURL, keptKey, http.StatusConflict, storedKey},
		"header retyped":   {f.portal, oldURL, newURL, "X-Api-Key: mine", http.StatusSeeOther, map[string]string{"X-Api-Key": "mine"}},
		"header removed":   {f.portal, oldURL, newURL, "", http.StatusSeeOther, nil},
		"password kept":    {f.portal, withPassword, newURL, "", http.StatusConflict, storedKey},
		"same URL":         {f.portal, withPassword, oldURL, keptKey, http.StatusSeeOther, storedKey},
		"operator's edit":  {f.console, withPassword, newURL, keptKey, http.StatusSeeOther, storedKey},
		"header in 2 ways": {f.portal, oldURL, oldURL, keptKey + "\nx-api-key: mine", http.StatusUnprocessableEntity, storedKey},
	} {
		e := must(f.operator.CreateEndpoint(t.Context(), "acme", manage.EndpointFields{URL: &c.storedURL, Headers: &storedKey}))
		status := c.post("/"+endpointPath(e.Application, e.ID)+"/edit", "url", c.url, "headers", c.header).Code
		stored := must(f.svc.Store().EndpointByID(t.Context(), e.ID))
		if status != c.wantStatus || !maps.Equal(stored.Secrets.Headers, c.wantHeaders) || (stored.URL == newURL) != (c.url == newURL && status == http.StatusSeeOther) {
			t.Errorf("%s: answered %d, want %d, and left %s with %v", name, status, c.wantStatus, stored.URL, stored.Secrets.Headers)
		}
	}
}
