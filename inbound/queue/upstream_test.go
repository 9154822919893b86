package queue

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
)

// An upstreamAttempt is a stored request, and the settings of the destination that it is sent to.
type upstreamAttempt struct {
	headers, body string
	user          *url.Userinfo
	timeout       time.Duration
}

// to makes the attempt at a loopback server that runs app. The server has stopped when it returns.
func (a upstreamAttempt) to(t *testing.T, app http.HandlerFunc) httpresult.Result {
	t.Helper()
	server := httptest.NewServer(app)
	defer server.Close()
	upstream := NewUpstream(&url.URL{Scheme: "http", Host: server.Listener.Addr().String(), User: a.user})
	defer upstream.Close()
	webhook := &inbound.Webhook{Request: inbound.Request{RemoteAddr: "[fe80::1%eth0]:4000", Body: []byte(a.body),
		Head: []byte("POST /hooks/a%2Fb?x=1;y HTTP/1.1\r\nHost: hooks.example\r\n" + a.headers + "\r\n")}}
	r, err := webhook.HTTP()
	if err != nil {
		t.Fatal(err)
	}
	route := &Route{Cancellable: true, Handler: func(w http.ResponseWriter, r *http.Request, _ *inbound.Webhook) error {
		return upstream.Forward(w, r)
	}}
	if route.Timeout = a.timeout; a.timeout == 0 {
		route.Timeout = time.Minute
	}
	return send(t.Context(), route, r, webhook)
}

func TestUpstreamSendsWhatReverseProxyWould(t *testing.T) {
	for name, c := range map[string]struct {
		upstreamAttempt
		want http.Header
	}{
		"stored headers": {
			upstreamAttempt{body: "{}", headers: "User-Agent: sender\r\nVia: 1.1 edge\r\nX-Forwarded-For: 192.0.2.1\r\nX-Forwarded-For: 192.0.2.2\r\n" +
				"X-Forwarded-Proto: https\r\nAuthorization: Bearer theirs\r\nTwice: a\r\nTwice: b\r\n"},
			http.Header{"Content-Length": {"2"}, "User-Agent": {"sender"}, "Via": {"1.1 edge", "1.1 Caddy"}, "X-Forwarded-Proto": {"https"},
				"X-Forwarded-For": {"192.0.2.1, 192.0.2.2, fe80::1"}, "Authorization": {"Bearer theirs"}, "Twice": {"a", "b"}},
		},
		"empty body": {
			upstreamAttempt{},
			http.Header{"Content-Length": {"0"}, "Via": {"1.1 Caddy"}, "X-Forwarded-For": {"fe80::1"}},
		},
		"credentials in the URL": {
			upstreamAttempt{headers: "Authorization: Bearer theirs\r\n", user: url.UserPassword("me", "p@ss")},
			http.Header{"Content-Length": {"0"}, "Via": {"1.1 Caddy"}, "X-Forwarded-For": {"fe80::1"}, "Authorization": {"Basic bWU6cEBzcw=="}},
		},
		"headers that a proxy drops": {
			upstreamAttempt{headers: "X-Forwarded-For: \r\nAlt-Svc: clear\r\n"},
			http.Header{"Content-Length": {"0"}, "Via": {"1.1 Caddy"}, "X-Forwarded-For": {"fe80::1"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := c.to(t, func(w http.ResponseWriter, r *http.Request) {
				body, err := io.ReadAll(r.Body)
				if err != nil || string(body) != c.body || r.Method != http.MethodPost || r.Host != "hooks.example" || r.RequestURI != "/hooks/a%2Fb?x=1;y" {
					t.Errorf("the app got %s %s%s with the body %q (%v)", r.Method, r.Host, r.RequestURI, body, err)
				}
				if !reflect.DeepEqual(r.Header, c.want) {
					t.Errorf("the app got the headers %q, want %q", r.Header, c.want)
				}
				w.WriteHeader(http.StatusNoContent)
			})
			if result.Status != http.StatusNoContent {
				t.Errorf("got %s: %s", result.Summary(), result.Response)
			}
		})
	}
}

func TestUpstreamKeepsTheStartOfALongAnswer(t *testing.T) {
	answer := "start" + strings.Repeat("x", 4*maxDrain)
	result := upstreamAttempt{}.to(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer) })
	if !result.Succeeded() || string(result.Response) != answer[:httpresult.MaxResponse] {
		t.Errorf("got %s with %d bytes", result.Summary(), len(result.Response))
	}
}

func TestUpstreamDoesNotFollowARedirect(t *testing.T) {
	result := upstreamAttempt{}.to(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) })
	if result.Status != http.StatusFound || result.Location != "/login" {
		t.Errorf("got %s to %q", result.Summary(), result.Location)
	}
}

func TestUpstreamGivesUpAtTheTimeout(t *testing.T) {
	result := upstreamAttempt{timeout: 50 * time.Millisecond}.to(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if result.Cause != httpresult.CauseTimeout || string(result.Response) != "Timeout: no answer within 50ms." {
		t.Errorf("got %s: %s", result.Summary(), result.Response)
	}
}
