package inbound

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

const (
	inboundQueue     = "webhook_queue http://app:3000"
	inboundBasicAuth = "basic_auth /in* { sender $2a$04$abcdefghijklmnopqrstuu5s2v8.iXieOjg/.AySBTTZIIVFJeBui }"
)

// inboundLosses are configs that would lose webhooks, or not queue them. want is a part of
// the error that refuses each.
var inboundLosses = []struct{ name, config, want string }{
	{"respond runs first", "VERIFY /hook s | reverse_proxy /hook app:3000 | respond ok", "`handle /hook* { reverse_proxy app:3000 }` for the webhooks and `handle { respond … }`"},
	{"respond in a handle, and a queue", "VERIFY /hook s | " + inboundQueue + " | handle { respond ok }", "move `" + inboundQueue + "` into the handle or route that has that respond"},
	{"a queue behind basic_auth", inboundBasicAuth + " | " + inboundQueue, "this site has none. To mend it, write `webhook_verify <path> <source>"},
	{"a proxy in a handle, and a queue", "VERIFY /hook s | " + inboundQueue + " | handle { reverse_proxy app:3000 }", "move `" + inboundQueue + "` into the handle or route that has that reverse_proxy"},

	{"respond for the path", "VERIFY /hook s | respond /hook 204 | reverse_proxy app:3000", "answered by respond"},
	{"respond below the path", "VERIFY /hooks s | respond /hooks/a ok | reverse_proxy app:3000", "/hooks/a on"},
	{"respond, and no path", "VERIFY s | respond ok | reverse_proxy app:3000", "`handle { reverse_proxy app:3000 }`"},
	{"respond for POST", "VERIFY /hook s | @m method POST | respond @m ok | reverse_proxy app:3000", "answered by respond"},
	{"respond for PUT", "VERIFY /hook s | @m method PUT | respond @m ok | reverse_proxy app:3000", "answered by respond"},
	{"respond for a header", "VERIFY /hook s | @m header Content-Type *json | respond @m ok | reverse_proxy app:3000", "answered by respond"},
	{"respond with a placeholder", "VERIFY /hook s | respond ok {vars.status} | reverse_proxy app:3000", "answered by respond"},
	{"respond first in a route", "route { VERIFY /hook s | respond ok | reverse_proxy app:3000 }", "answered by respond"},
	{"respond in handle_path", "VERIFY /in/hook s | handle_path /in/* { respond ok } | reverse_proxy /in/* app:3000", "answered by respond"},
	{"respond in an earlier handle", "VERIFY /a s | @m path /a /b | handle /* { respond ok } | handle @m { reverse_proxy app:3000 }", "answered by respond"},
	{"respond in a named route", "&(ok) { respond ok } | http://a.test { VERIFY /hook s | invoke ok | handle { reverse_proxy app:3000 } }", "answered by respond"},
	{"respond after a rewrite", "VERIFY /hook s | rewrite /hook /pay | route { reverse_proxy /hook app:3000 | respond ok }", "answered by respond"},
	{"respond before PHP", "root /srv | VERIFY /hook s | respond ok | php_fastcgi fpm:9000", "php_fastcgi fpm:9000"},
	{"respond for forward_auth", "VERIFY /hook s | forward_auth auth:1 { uri /check | @no status 401 | handle_response @no { respond login } } | reverse_proxy app:3000",
		"answered by respond"},
	{"respond before a verifier's handle", "@m path /a /b | handle /* { respond ok } | handle @m { VERIFY s | reverse_proxy app:3000 }", "never gets to it"},
	{"respond beside a misplaced verifier", "handle /in/* { VERIFY /hook s | reverse_proxy app:3000 } | respond ok", "`webhook_verify /hook s { … }` directly in the site block"},
	{"files", "VERIFY /hook s | handle { file_server browse } | reverse_proxy /hook app:3000", "answered by file_server"},
	{"metrics", "VERIFY /hook s | metrics | reverse_proxy /hook app:3000", "answered by metrics"},

	{"a proxy in handle_path", "VERIFY /in/hook s | webhook_queue /in/* http://app:3000 | handle_path /in/* { reverse_proxy app:3000 }", "skips `" + inboundQueue},
	{"a proxy in a named route", "&(app) { reverse_proxy app:3000 } | http://a.test { VERIFY /hook s | " + inboundQueue + " | invoke app }", "skips"},
	{"a proxy for one of two sources", "VERIFY /a s | VERIFY /b t | " + inboundQueue + " | handle /b* { reverse_proxy app:3000 }", "/b on"},
	{"a proxy for some addresses", "VERIFY /hook s | " + inboundQueue + " | @m remote_ip 192.0.2.0/24 | handle @m { reverse_proxy app:3000 }", "skips"},
	{"a queue after the proxy", "route { VERIFY /hook s | reverse_proxy app:3000 | " + inboundQueue + " }", "skips"},
	{"a queue before the verifier", "VERIFY /a s | route { " + inboundQueue + " | VERIFY /b t | reverse_proxy app:3000 }", "/b on"},
	{"a queue for another path", "VERIFY /hook s | " + inboundBasicAuth + " | webhook_queue /in* http://app:3000", "no such request gets to it"},
	{"a queue for the path before a rewrite", "handle /hook { VERIFY s | rewrite * /pay | webhook_queue /hook http://app:3000 | reverse_proxy app:3000 }",
		"after any rewrite"},
	{"a queue in another handle", "VERIFY /hook s | handle /hook* { reverse_proxy app:3000 } | handle /in* { " + inboundQueue + " }", "no such request gets to it"},
	{"a queue in handle_errors", "VERIFY /hook s | reverse_proxy app:3000 | handle_errors { " + inboundQueue + " }", "outside handle_errors"},
	{"a queue on another site", inboundGuardedSite + "http://b.test { webhook_queue http://other:1 | reverse_proxy other:1 }", "on b.test would store nothing"},
}

func TestInboundLosingConfigsAreRefused(t *testing.T) {
	t.Parallel()
	for _, loss := range inboundLosses {
		t.Run(loss.name, func(t *testing.T) {
			inboundWantIn(t, fmt.Sprint(validate(t, inboundLayout(loss.config))), loss.want)
		})
	}
}

// inboundLossless are configs that resemble those of inboundLosses, and must load.
var inboundLossless = map[string]string{
	"only respond":                "VERIFY /hook s | respond ok",
	"respond beside another path": "VERIFY /hook s | handle /api/* { reverse_proxy app:3000 } | respond ok",
	"respond in its own handle":   "VERIFY /hooks s | handle /hooks/ping { respond pong } | handle /hooks/* { reverse_proxy app:3000 }",
	"respond beside a website":    "handle /hook { VERIFY s | respond ok } | handle { reverse_proxy web:80 }",
	"respond for another host":    "http://a.test, http://b.test { @a host a.test | handle @a { VERIFY /hook s | respond ok } | handle { reverse_proxy web:80 } }",
	"respond last in a route":     "VERIFY /hook s | route { reverse_proxy /hook* app:3000 | respond ok }",
	"a health check":              "VERIFY /hook s | respond /health ok | " + inboundQueue + " | reverse_proxy app:3000",
	"a preflight":                 "VERIFY /hook s | @m method OPTIONS | respond @m 204 | reverse_proxy app:3000",
	"a preflight by expression":   "VERIFY /hook s | @m expression `{method} == \"OPTIONS\"` | respond @m 204 | reverse_proxy app:3000",
	"a page for all but POST":     "VERIFY /hook s | @m not method POST | respond @m hello | reverse_proxy app:3000",
	"a refusal":                   "VERIFY /hook s | @m remote_ip 192.0.2.1 | handle @m { respond 403 } | " + inboundQueue,
	"files that exist":            "VERIFY /hook s | @m file | handle @m { file_server } | reverse_proxy app:3000",
	"files that pass through":     "VERIFY /hook s | route { file_server { pass_thru } | reverse_proxy app:3000 }",
	"WebSockets":                  "VERIFY /hook s | @m header Upgrade websocket | handle @m { reverse_proxy app:3001 } | " + inboundQueue,
	"a queue for one source":      "VERIFY /a s | VERIFY /b t | webhook_queue /a* http://app:3000 | handle /b* { reverse_proxy app:3000 }",
	"two queues":                  "VERIFY /hook s | handle /hook/a { webhook_queue http://other:1 } | " + inboundQueue,
	"a queue after a route":       "route { VERIFY /hook s } | " + inboundQueue,
	"a queue behind forward_auth": "VERIFY /hook s | forward_auth auth:1 { uri /check } | " + inboundQueue,
	"a queue for a pattern":       "VERIFY /hooks s | webhook_queue /*/github http://app:3000 | reverse_proxy app:3000",
	"a queue for PUT":             "VERIFY /hook s | @m method PUT | webhook_queue @m http://app:3000",
	"a queue after a rewrite":     "VERIFY /hooks s | uri replace /hooks /in | webhook_queue /in/a http://app:3000",
	"a verifier after a rewrite":  "rewrite * /api{uri} | route { VERIFY /api/hook s | " + inboundQueue + " } | respond ok",
	"a queue that two sites name": "&(app) { " + inboundQueue + " } | http://a.test { VERIFY /hook s | invoke app } | http://b.test { invoke app }",
}

func TestInboundLosslessConfigsLoad(t *testing.T) {
	t.Parallel()
	for name, config := range inboundLossless {
		t.Run(name, func(t *testing.T) {
			if err := validate(t, inboundLayout(config)); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestInboundLossInJSONIsRefused(t *testing.T) {
	t.Parallel()
	const (
		verify  = `{"handler": "webhook_verify", "source": "s", "keys": [{"secret": "` + testrig.Secret + `"}]}`
		proxy   = `{"handler": "reverse_proxy", "upstreams": [{"dial": "app:3000"}]}`
		queue   = `{"handler": "webhook_queue", "upstream": "http://app:3000"}`
		respond = `{"handler": "static_response"}`
		ok      = `{"handler": "static_response", "status_code": 200}`
	)
	route := func(handlers ...string) string { return `{"handle": [` + strings.Join(handlers, ",") + `]}` }
	catch := func(inner, onError string) string {
		return `{"handler": "subroute", "routes": [` + inner + `], "errors": {"routes": [` + route(onError) + `]}}`
	}
	for routes, want := range map[string]string{
		route(verify, respond, proxy): "answered by respond",
		route(verify, proxy, queue):   "skips",
		route(queue):                  "would store nothing",
		`{"terminal": true, "handle": [` + verify + "," + respond + `]},` + route(proxy): "answered by respond",
		route(verify, catch(route(proxy), ok)):                                           "error route answers 2xx",
		route(verify, catch(route(queue), ok)):                                           "error route answers 2xx",
		route(verify, catch(route(proxy), respond)):                                      "<nil>",
		route(verify, catch(route(proxy), queue)):                                        "<nil>",
		route(catch(route(verify, proxy), ok)):                                           "<nil>",
	} {
		err := validate(t, `{"apps": {"http": {"servers": {"s": {"listen": ["127.0.0.1:$PORT"], "routes": [`+routes+`]}}}}}`)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\ngot %v, want %s", routes, err, want)
		}
	}
}

func TestInboundCorrectedFormsDeliver(t *testing.T) {
	t.Parallel()
	in := inboundStart(t, inboundSite())
	for i, form := range []struct {
		config string
		status int
	}{
		{"handle /hook* { reverse_proxy $APP } | handle { respond ok }", http.StatusOK},
		{"handle { webhook_queue http://$APP | respond ok }", http.StatusAccepted},
		{"handle { webhook_queue http://$APP | reverse_proxy $APP }", http.StatusAccepted},
		{"map {path} {to} { /old /new | default {path} } | rewrite * {to} | reverse_proxy $APP", http.StatusOK},
	} {
		in.Reload(inboundRunnable("VERIFY /hook s | "+form.config, in.app.Addr))
		id := fmt.Sprint("msg_", i)
		in.post(id).Want(form.status)
		if got := in.app.Wait(i + 1)[i]; got.ID() != id || got.URI != "/hook" {
			t.Errorf("%s: the app got %s at %s", form.config, got.ID(), got.URI)
		}
	}
}

// inboundRunnable is inboundLayout for a site on loopback.
func inboundRunnable(short, app string, options ...string) string {
	return inboundFill(strings.Replace(inboundLayout(short, options...), "http://a.test", "$SITE", 1), app)
}

func TestQueueDoesNotAcknowledgeWhatNoVerifierGuards(t *testing.T) {
	t.Parallel()
	in := inboundStart(t, inboundRunnable("VERIFY /hook s | webhook_queue http://$APP", "$APP"))
	res := in.postTo("/hooks", inboundBody, inboundSigned("msg_1", inboundBody)...).Want(http.StatusNotFound)
	inboundWantIn(t, res.Body, "not_verified")
	in.post("msg_1").Want(http.StatusAccepted)
}
