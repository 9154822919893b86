package inbound

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

var inboundVerifyShorthand = regexp.MustCompile(`VERIFY ([^\n]+)`)

// validate runs "caddy validate" on a config, which is never started. The tables of
// configs have hundreds of rows, so it uses the binary without the race detector, which
// starts sooner. The detector watches the same checks at every start and reload, and in
// TestInboundLeakCheckAgreesWithCaddy and TestInboundRandomSitesKeepBothPromises.
func validate(t *testing.T, config string) error {
	t.Helper()
	return testrig.NewPlain(t).Validate(config)
}

// inboundLayout expands a config that is written on one line. In it, "|" is a line
// break, and VERIFY is a webhook_verify with a secret and the given options. Directives
// with no site block around them are put in the site http://a.test.
func inboundLayout(short string, options ...string) string {
	config := strings.NewReplacer(" | ", "\n", "{ ", "{\n", " }", "\n}").Replace(short)
	if !strings.HasPrefix(config, "http") && !strings.HasPrefix(config, "&(") {
		config = "http://a.test {\n" + config + "\n}"
	}
	return inboundVerifyShorthand.ReplaceAllString(config, "webhook_verify $1 {\nsecret "+testrig.Secret+"\n"+strings.Join(options, "\n")+"\n}")
}

const inboundGuardedSite = "http://a.test { VERIFY /hook s | reverse_proxy app:3000 } | "

// inboundMapped is for use after a map directive that defines {to}.
const inboundMapped = "rewrite * {to} | reverse_proxy app:3000"

var inboundHostSite = "http://a.test { VERIFY /hook s | " + inboundProxyAs("a.internal") + " } | "

func inboundProxyAs(host string) string {
	return "reverse_proxy app:3000 { header_up Host " + host + " }"
}

// inboundLeaks are configs that would let an unverified request reach the app, or would
// answer 2xx where the app failed. want has parts of the error that refuses each.
var inboundLeaks = []struct {
	name, config string
	want         []string
}{
	{"exact handle beside a catch-all", "handle /hook { VERIFY s | reverse_proxy app:3000 } | handle { reverse_proxy app:3000 }",
		[]string{"/hook/ on a.test reaches app:3000 unverified", "`webhook_verify /hook s { … }` directly in the site block"}},
	{"exact handle, with a path", "handle /hook { VERIFY /hook s | reverse_proxy app:3000 } | reverse_proxy app:3000", []string{"/hook/ on"}},
	{"prefix handle beside a catch-all", "handle /hook* { VERIFY s | reverse_proxy app:3000 } | handle { reverse_proxy app:3000 }",
		[]string{"/index.php/hook on", "`webhook_verify /hook s"}},
	{"folder handle beside a catch-all", "handle /hooks/* { VERIFY /hooks/a s | reverse_proxy app:3000 } | handle { reverse_proxy app:3000 }",
		[]string{"`webhook_verify /hooks/a s"}},
	{"route with a matcher", "route /hook { VERIFY s } | reverse_proxy app:3000", []string{"/hook/ on"}},
	{"only POST is guarded", "@post method POST | handle @post { VERIFY /hook s | reverse_proxy app:3000 } | reverse_proxy app:3000",
		[]string{"/hook on a.test reaches"}},
	{"only GET is guarded", "@get method GET | handle @get { VERIFY /hook s | respond ok } | reverse_proxy app:3000", []string{"never enters"}},
	{"POST is proxied first", "@post method POST | route { reverse_proxy @post app:3000 | VERIFY s } | respond 404", []string{"stands after"}},
	{"webhooks only below the path", "VERIFY /in/hook s | handle_path /in/* { respond /hook 404 } | reverse_proxy app:3000", []string{"/hook/x on"}},
	{"only signed requests are guarded", "@signed header Webhook-Signature * | route @signed { VERIFY /hook s } | reverse_proxy app:3000",
		[]string{"/hook on a.test reaches"}},
	{"regular expression", "@h path_regexp ^/hooks/[a-z]+$ | handle @h { VERIFY s | reverse_proxy app:3000 } | reverse_proxy app:3000",
		[]string{"/hooks/x/ on"}},
	{"another site", inboundGuardedSite + "http://b.test { reverse_proxy app:3000 }",
		[]string{"/hook on b.test", "on b.test, write `webhook_verify /hook s"}},
	{"an earlier site", "http://0.test { reverse_proxy app:3000 } | " + inboundGuardedSite, []string{"on 0.test"}},
	{"an earlier server", "http://b.test:79 { reverse_proxy app:3000 } | " + inboundGuardedSite, []string{"on b.test"}},
	{"a site with no name", inboundGuardedSite + "http://:8080 { reverse_proxy app:3000 }", []string{":8080 reaches"}},
	{"sites with certificates", "https://a.test { tls internal | VERIFY /hook s | reverse_proxy app:3000 } | https://b.test { tls internal | reverse_proxy app:3000 }",
		[]string{"on b.test"}},
	{"a wildcard site", inboundGuardedSite + "http://*.a.test { reverse_proxy app:3000 }", []string{"any.a.test"}},
	{"another host of the site", "http://a.test, http://b.test { @a host a.test | route @a { VERIFY /hook s } | reverse_proxy app:3000 }",
		[]string{"on b.test"}},
	{"another name for loopback", "http://a.test { VERIFY /hook s | reverse_proxy localhost:3000 } | http://b.test { reverse_proxy 127.0.0.1:3000 }",
		[]string{"on b.test"}},
	{"one upstream of several", inboundGuardedSite + "http://b.test { reverse_proxy other:1 http://APP:3000 }", []string{"on b.test"}},
	{"dynamic upstreams", inboundGuardedSite + "http://b.test { reverse_proxy { dynamic a app 3000 } }", []string{"on b.test"}},
	{"a narrow block on another site", inboundGuardedSite + "http://b.test { respond /hook 404 | reverse_proxy app:3000 }", []string{"/hook/ on b.test"}},
	{"no path, and the app has another site", "http://a.test { VERIFY s | reverse_proxy app:3000 } | http://b.test { reverse_proxy /api/* app:3000 }",
		[]string{"on b.test", "`webhook_verify <path> s"}},
	{"after the proxy in a route", "route { reverse_proxy app:3000 | VERIFY /hook s }", []string{"stands after", "move it to the start"}},
	{"after the proxy, without a path", "route { reverse_proxy /hook* app:3000 | VERIFY s }", []string{"stands after"}},
	{"in a route, which follows handle", "route { VERIFY /hook s | reverse_proxy app:3000 } | handle { reverse_proxy app:3000 }", []string{"stands after"}},
	{"repeated prefix", "handle_path /hooks/* { VERIFY /hooks/billing s | reverse_proxy app:3000 }",
		[]string{"handle_path", "`webhook_verify /billing s { … }` in its place"}},
	{"repeated inner prefix", "handle_path /a/* { handle_path /b/* { VERIFY /b/hook s | reverse_proxy app:3000 } }", []string{"`webhook_verify /hook s"}},
	{"stripped first in a route", "route { uri strip_prefix /api | VERIFY /api/hook s | reverse_proxy app:3000 }", []string{"`webhook_verify /hook s"}},
	{"in the wrong block", "handle /other/* { VERIFY /hook s | reverse_proxy app:3000 } | handle { reverse_proxy app:3000 }", []string{"never enters"}},
	{"rewrite", "VERIFY /hook s | rewrite /old /hook | reverse_proxy app:3000", []string{"/old on", "rewritten to /hook", "`webhook_verify /old s"}},
	{"rewrite that adds a prefix", "VERIFY /api/hook s | rewrite * /api{uri} | reverse_proxy app:3000 | rewrite /api/* {uri}", []string{"/hook on"}},
	{"rewrite by regular expression", "VERIFY /hook s | @v path_regexp v ^/v\\d+/(.+)$ | rewrite @v /{re.v.1} | reverse_proxy app:3000", []string{"/v9/hook on"}},
	{"rewrite of the guarded path", "VERIFY /hook s | rewrite /hook /internal/pay | reverse_proxy app:3000", []string{"/internal/pay on"}},
	{"rewrite into a query", "VERIFY /hook s | rewrite /hook /index.php?route=pay | reverse_proxy app:3000", []string{"/index.php?route=pay on"}},
	{"uri strip_prefix", "VERIFY /hook s | uri strip_prefix /api | reverse_proxy app:3000", []string{"/api/hook on"}},
	{"uri strip_suffix", "VERIFY /hook s | uri strip_suffix -v2 | reverse_proxy app:3000", []string{"/hook-v2 on"}},
	{"uri replace", "VERIFY /hooks/new s | uri replace old new | reverse_proxy app:3000", []string{"/hooks/old on"}},
	{"uri path_regexp", "VERIFY /hook s | uri path_regexp ^/v\\d+/ / | reverse_proxy app:3000", []string{"/v9/hook on"}},
	{"the proxy's own rewrite", "VERIFY /hook s | reverse_proxy /ping app:3000 { rewrite /hook } | reverse_proxy app:3000", []string{"/ping on"}},
	{"handle_path", "VERIFY /hook s | handle_path /api/* { reverse_proxy app:3000 } | reverse_proxy app:3000", []string{"/api/hook on"}},
	{"handle_path, and the app's own path is open", "handle_path /in/* { VERIFY /hook s | reverse_proxy app:3000 } | reverse_proxy app:3000",
		[]string{"/hook on"}},
	{"handle_path on another site", inboundGuardedSite + "http://b.test { handle_path /v1/* { reverse_proxy app:3000 } }", []string{"/v1/hook on b.test"}},
	{"named route", "&(app) { reverse_proxy app:3000 } | http://a.test { VERIFY /hook s | invoke app } | http://b.test { invoke app }", []string{"on b.test"}},
	{"handle_errors", inboundGuardedSite + "http://b.test { file_server | handle_errors { reverse_proxy app:3000 } }", []string{"on b.test"}},
	{"behind forward_auth", inboundGuardedSite + "http://b.test { forward_auth auth:1 { uri /check } | reverse_proxy app:3000 }", []string{"on b.test"}},
	{"failover", inboundGuardedSite + "http://b.test { reverse_proxy old:1 { @gone status 404 | handle_response @gone { reverse_proxy app:3000 } } }",
		[]string{"on b.test"}},
	{"PHP", "root /srv | handle /hook { VERIFY s | php_fastcgi fpm:9000 } | php_fastcgi fpm:9000", []string{"/hook/ on", "fpm:9000"}},
	{"PHP script", "root /srv | VERIFY /hook s | rewrite /hook /pay.php | php_fastcgi fpm:9000", []string{"/pay.php on"}},
	{"PHP script that is its folder's index", "root /srv | VERIFY /hook/index.php s | php_fastcgi fpm:9000", []string{"/hook/ on", "rewritten to /hook/index.php"}},
	{"PHP script found without its extension", "root /srv | VERIFY /pay.php s | try_files {path} {path}.php | php_fastcgi fpm:9000", []string{"/pay on"}},
	{"PHP under a prefix, and another site", "http://a.test { VERIFY /shop/pay.php s | handle_path /shop/* { root /shop | php_fastcgi fpm:9000 } } | " +
		"http://b.test { root /shop | php_fastcgi fpm:9000 }", []string{"/pay.php on b.test"}},
	{"PHP script for a guarded folder", "root /srv | VERIFY /hooks s | rewrite /hooks/* /pay.php | php_fastcgi fpm:9000", []string{"/pay.php on"}},
	{"every path is rewritten to it", "VERIFY /hook s | rewrite * /hook | reverse_proxy app:3000", []string{"rewritten to /hook"}},
	{"a queue, and another site", "http://a.test { VERIFY /hook s | webhook_queue http://app:3000 } | http://b.test { reverse_proxy app:3000 }", []string{"/hook on b.test"}},
	{"a queue in a handle", "handle /hook { VERIFY s | webhook_queue http://app:3000 } | reverse_proxy app:3000", []string{"/hook/ on"}},
	{"handle_response", "VERIFY /hook s | reverse_proxy app:3000 { @bad status 5xx | handle_response @bad { respond \"back soon\" } }",
		[]string{"answers 2xx", "respond 503"}},
	{"handle_response with a file", "VERIFY /hook s | reverse_proxy app:3000 { @bad status 404 | handle_response @bad { rewrite * /index.html | file_server } }",
		[]string{"answers 2xx"}},
	{"handle_response with another page", "VERIFY /hook s | reverse_proxy app:3000 { @bad status 500 | handle_response @bad { rewrite * /sorry | reverse_proxy pages:80 } }",
		[]string{"answers 2xx"}},
	{"copy_response", "VERIFY /hook s | reverse_proxy app:3000 { handle_response { copy_response 200 } }", []string{"answers 2xx"}},
	{"replace_status", "VERIFY /hook s | reverse_proxy app:3000 { @bad status 503 | replace_status @bad 204 }", []string{"answers 2xx"}},
	{"intercept", "VERIFY /hook s | intercept { @bad status 500 | handle_response @bad { respond 200 } } | reverse_proxy app:3000", []string{"answers 2xx"}},
	{"intercept outside", "intercept { @bad status 4xx | replace_status @bad 200 } | handle { VERIFY /hook s | reverse_proxy app:3000 }", []string{"answers 2xx"}},
	{"map into the guarded path", "VERIFY /hook s | map {path} {to} { /old /hook | default {path} } | " + inboundMapped, []string{"/old on", "rewritten to /hook"}},
	{"map out of the guarded path", "VERIFY /hook s | map {path} {to} { /hook /pay | default {path} } | " + inboundMapped, []string{"/pay on"}},
	{"map with no default", "VERIFY /hook s | map {path} {to} { /old /new } | " + inboundMapped, []string{"webhooks for /hook with no path", "`default {path}`"}},
	{"map by regular expression", "VERIFY /a/b s | map {path} {to} { ~^/(\\w+)-to-(\\w+)$ /${2}/${1} | default {path} } | " + inboundMapped, []string{"/b-to-a on"}},
	{"map with alternatives", "VERIFY /hook s | map {path} {to} { ~^/(hook|old)$ /hook | default {path} } | " + inboundMapped, []string{"/old on"}},
	{"map with no anchor", "VERIFY /hook s | map {path} {to} { ~^/hook /hook | default {path} } | " + inboundMapped, []string{"/hookx on"}},
	{"map of a segment", "VERIFY /hook s | map {path.1} {to} { old /hook | default {path} } | " + inboundMapped, []string{"rewritten to /hook"}},
	{"map of a query", "VERIFY /hook s | map {uri} {to} { /a?b=c /hook | default {uri} } | " + inboundMapped, []string{"rewritten to /hook"}},
	{"map of a header", "VERIFY /hook s | map {header.X-To} {to} { pay /hook | default {path} } | " + inboundMapped, []string{"rewritten to /hook"}},
	{"map that copies a query", "VERIFY /hook s | map {query.p} {to} { ~^p-(.+)$ /${1} | default {path} } | " + inboundMapped, []string{"rewritten to /hook"}},
	{"map that puts out a header", "VERIFY /hook s | map {path} {to} { /go {header.X-To} | default {path} } | " + inboundMapped, []string{"/go on"}},
	{"map of a map", "VERIFY /hook s | map {header.X} {a} { 1 one } | map {a} {to} { one /hook | default {path} } | " + inboundMapped, []string{"rewritten to /hook"}},
	{"map under a wildcard", "http://*.test { VERIFY /hook s | map {host} {to} { b.test /hook | default {path} } | " + inboundMapped + " }", []string{"rewritten to /hook"}},
	{"map in handle_path", "VERIFY /hook s | handle_path /v1/* { map {path} {to} { /old /hook | default /index } | " + inboundMapped + " } | reverse_proxy app:3000",
		[]string{"/v1/old on"}},
	{"map behind a matcher", "VERIFY /hook s | map {path} {to} { /old /hook | default none } | @m not vars {to} none | rewrite @m {to} | reverse_proxy app:3000", []string{"/old on"}},
	{"rewrite to a header", "VERIFY /hook s | rewrite * {header.X-To} | reverse_proxy app:3000", []string{"webhooks for /hook with no path"}},
	{"the same Host", inboundHostSite + "http://b.test { " + inboundProxyAs("A.internal.:80") + " }", []string{"on b.test"}},
	{"the guarded site's name as Host", inboundGuardedSite + "http://b.test { " + inboundProxyAs("a.test") + " }", []string{"on b.test"}},
	{"the upstream's address as Host", inboundGuardedSite + "http://b.test { " + inboundProxyAs("{upstream_hostport}") + " }", []string{"on b.test"}},
	{"the upstream's name as Host", inboundGuardedSite + "http://b.test { " + inboundProxyAs("app") + " }", []string{"on b.test"}},
	{"a header as Host", inboundHostSite + "http://b.test { " + inboundProxyAs("{header.X-Host}") + " }", []string{"on b.test"}},
	{"an edited Host", inboundHostSite + "http://b.internal { " + inboundProxyAs("^b a") + " }", []string{"on b.internal"}},
	{"a site that passes on any Host", inboundHostSite + "http://:8080 { reverse_proxy app:3000 }", []string{":8080 reaches"}},
	{"a wildcard that passes on Host", inboundHostSite + "http://*.internal { " + inboundProxyAs("{host}") + " }", []string{"any.internal"}},
	{"Host set before the proxy", inboundHostSite + "http://b.test { request_header Host a.internal | reverse_proxy app:3000 }", []string{"on b.test"}},
	{"Host set for webhooks alone", "handle /hook { VERIFY s | " + inboundProxyAs("a.internal") + " } | reverse_proxy app:3000", []string{"/hook/ on"}},
	{"the Host of a second guarded site", inboundHostSite + "http://b.test { VERIFY /hook s | " + inboundProxyAs("b.internal") + " } | " +
		"http://c.test { " + inboundProxyAs("b.internal") + " }", []string{"on c.test"}},
	{"two senders at one path", "VERIFY /hook s | VERIFY /hook t | reverse_proxy app:3000", []string{"must first pass"}},
	{"a shorter path in front", "VERIFY /hooks s | handle /hooks/pay* { VERIFY t | reverse_proxy app:3000 }", []string{"webhook_verify t is", "must first pass webhook_verify /hooks s"}},
}

func TestInboundLeakingConfigsAreRefused(t *testing.T) {
	t.Parallel()
	for _, leak := range inboundLeaks {
		t.Run(leak.name, func(t *testing.T) {
			err := validate(t, inboundLayout(leak.config))
			if err == nil {
				t.Fatal("the config loads")
			}
			inboundWantIn(t, err.Error(), append(leak.want, "is not safe", "allow_unguarded")...)
			if err := validate(t, inboundLayout(leak.config, "allow_unguarded")); err != nil {
				t.Errorf("with allow_unguarded: %v", err)
			}
		})
	}
}

// inboundSound are configs that the leak check must accept.
var inboundSound = map[string]string{
	"the plain form":               "VERIFY /hook s | reverse_proxy app:3000",
	"no path":                      "VERIFY s | reverse_proxy app:3000",
	"respond, and a fallback page": "VERIFY /hook s | handle /hook { respond ok } | handle { rewrite * /index.html | reverse_proxy web:80 }",
	"nothing follows":              "VERIFY /hook s",
	"proxy in handle":              "VERIFY /hook s | handle /hook { reverse_proxy app:3000 } | handle { reverse_proxy app:3000 }",
	"another app catches all":      "handle /hook { VERIFY s | reverse_proxy app:3000 } | handle { reverse_proxy web:80 }",
	"files catch all":              "handle /hook { VERIFY s | reverse_proxy app:3000 } | handle { file_server }",
	"other paths of the app":       "handle /hook { VERIFY s | reverse_proxy app:3000 } | reverse_proxy /api/* app:3000 | reverse_proxy /hookah app:3000",
	"first in a route":             "route { VERIFY /hook s | reverse_proxy app:3000 }",
	"after another proxy":          "route { reverse_proxy /static/* cdn:80 | VERIFY s | reverse_proxy app:3000 }",
	"open health check":            "handle /health { reverse_proxy app:3000 } | handle { VERIFY s | reverse_proxy app:3000 }",
	"open path in a folder":        "handle /hooks/health { reverse_proxy app:3000 } | handle /hooks/* { VERIFY s | reverse_proxy app:3000 }",
	"inside handle_path":           "handle_path /in/* { VERIFY /hook s | reverse_proxy app:3000 } | handle { reverse_proxy web:80 }",
	"outside handle_path":          "VERIFY /api/hook s | handle_path /api/* { reverse_proxy app:3000 } | handle { reverse_proxy web:80 }",
	"both ways in are guarded":     "VERIFY /hook s | VERIFY /api/hook s | uri strip_prefix /api | reverse_proxy app:3000",
	"rewrite, then verify":         "route { rewrite /old /hook | VERIFY /hook s | reverse_proxy app:3000 }",
	"rewrite, then handle":         "rewrite /old /hook | handle { VERIFY /hook s | reverse_proxy app:3000 }",
	"unrelated rewrites":           "VERIFY /hook s | rewrite /docs /docs/index.html | uri strip_suffix .html | uri query -utm | reverse_proxy app:3000",
	"prefix for all":               "VERIFY /hook s | rewrite * /app{uri} | reverse_proxy app:3000",
	"another site has a prefix":    inboundGuardedSite + "http://b.test { rewrite * /blog{uri} | reverse_proxy app:3000 }",
	"front controller":             "VERIFY /hook s | rewrite * /index.php?p={path} | reverse_proxy app:3000",
	"single-page app":              "VERIFY /api/hook s | handle /api/* { reverse_proxy app:3000 } | handle { try_files {path} /index.html | file_server }",
	"PHP":                          "root /srv | VERIFY /hook s | php_fastcgi fpm:9000 | file_server",
	"PHP with its own index":       "root /srv | VERIFY /hook s | php_fastcgi fpm:9000 { try_files {path} /app.php }",
	"a PHP script":                 "root /srv | VERIFY /webhook.php s | php_fastcgi fpm:9000 | file_server",
	"PHP without extensions":       "root /srv | VERIFY /hook s | try_files {path} {path}.php | php_fastcgi fpm:9000",
	"PHP under a prefix":           "VERIFY /shop/hook s | handle_path /shop/* { root /shop | php_fastcgi fpm:9000 } | handle { root /www | php_fastcgi fpm:9000 }",
	"PHP beside a single-page app": "VERIFY /api/hook s | handle /api/* { root /api | php_fastcgi fpm:9000 } | handle { try_files {path} /index.html | file_server }",
	"PHP in a subfolder":           "root /srv | VERIFY /hook s | rewrite * /public{uri} | php_fastcgi fpm:9000",
	"two PHP apps":                 "http://a.test { root /a | VERIFY /hook s | php_fastcgi fpm:9000 } | http://b.test { root /b | php_fastcgi fpm:9000 }",
	"nested paths":                 "VERIFY /hooks s | VERIFY /hooks/pay t | VERIFY u | reverse_proxy app:3000",
	"nested in a handle":           "VERIFY /hooks s | handle /hooks/pay* { VERIFY /hooks/pay t | reverse_proxy app:3000 } | reverse_proxy app:3000",
	"a handle for each sender":     "handle /a { VERIFY s | reverse_proxy app:3000 } | handle /b { VERIFY t | reverse_proxy app:3000 }",
	"one condition twice":          "@p method POST | route @p { VERIFY /hook s } | reverse_proxy @p app:3000",
	"a condition and its not":      "@p method POST | @n not method POST | route { respond @n 405 | route @p { VERIFY /hook s } | reverse_proxy app:3000 }",
	"shared forward_auth":          "http://a.test { VERIFY /hook s | forward_auth auth:1 { uri /check } | reverse_proxy app:3000 } | http://b.test { reverse_proxy auth:1 }",
	"error pages":                  "VERIFY /hook s | reverse_proxy app:3000 | handle_errors { respond \"back soon\" 200 }",
	"a failure stays one":          "VERIFY /hook s | reverse_proxy app:3000 { @bad status 5xx | handle_response @bad { file_server { status 503 } } }",
	"a success is reshaped":        "VERIFY /hook s | reverse_proxy app:3000 { @ok status 2xx | handle_response @ok { respond 204 } }",
	"failures are taken first":     "VERIFY /hook s | reverse_proxy app:3000 { @bad status 3xx 4xx 5xx | handle_response @bad { respond 502 } | handle_response { respond 200 } }",
	"a queue beside the proxy":     "VERIFY /hook s | webhook_queue http://app:3000 | reverse_proxy app:3000",
	"a queue for failures":         "VERIFY /hook s | reverse_proxy app:3000 { @bad status 5xx | handle_response @bad { webhook_queue http://app:3000 } }",
	"X-Accel-Redirect":             "VERIFY /hook s | reverse_proxy app:3000 { @accel header X-Accel-Redirect * | handle_response @accel { file_server } }",
	"a second upstream":            "VERIFY /hook s | reverse_proxy app:3000 { @bad status 503 | handle_response @bad { reverse_proxy spare:3000 } }",
	"pages are masked, not webhooks": "VERIFY /hook s | reverse_proxy /hook* app:3000 | " +
		"reverse_proxy app:3000 { @bad status 5xx | handle_response @bad { respond 200 } }",
	"intercept elsewhere":         "VERIFY /hook s | intercept /shop/* { replace_status 200 } | reverse_proxy app:3000",
	"both sites guarded":          inboundGuardedSite + "http://b.test { VERIFY /hook s | reverse_proxy app:3000 }",
	"a site for each tenant":      inboundGuardedSite + "http://b.test { VERIFY /hook t | reverse_proxy app:3000 }",
	"another port of the host":    inboundGuardedSite + "http://b.test { reverse_proxy app:3001 }",
	"another site, other paths":   inboundGuardedSite + "http://b.test { reverse_proxy /api/* app:3000 }",
	"another site, expression":    inboundGuardedSite + "http://b.test { @api expression `{path}.startsWith(\"/api/\")` | reverse_proxy @api app:3000 }",
	"another site redirects":      inboundGuardedSite + "http://www.a.test { redir http://a.test{uri} }",
	"a wildcard for another app":  inboundGuardedSite + "http://*.test { reverse_proxy web:80 }",
	"map":                         "VERIFY /hook s | map {path} {to} { /old /new | ~^/blog/(.*)$ /posts/${1} | default {path} } | " + inboundMapped,
	"map of the guarded path":     "VERIFY /hook s | map {path} {to} { /hook /pay | default /index } | " + inboundMapped,
	"map of the whole URI":        "VERIFY /hook s | map {uri} {to} { /old?a=b /new | default {uri} } | " + inboundMapped,
	"map of a first segment":      "VERIFY /hook s | map {path.0} {to} { docs /manual | default {path} } | " + inboundMapped,
	"map of a language":           "VERIFY /hook s | map {header.Accept-Language} {to} { ~^de /de | default /en } | rewrite / {to} | reverse_proxy app:3000",
	"map of hosts":                "http://a.test, http://b.test { VERIFY /hook s | map {host} {to} { a.test /a{uri} | b.test /b{uri} } | " + inboundMapped + " }",
	"map and an expression":       "VERIFY /hook s | map {path} {to} { /old /new | default \"\" } | @m expression `{to} != \"\"` | rewrite @m {to} | reverse_proxy app:3000",
	"map and a vars matcher":      "VERIFY /hook s | map {path} {to} { /old /new | default none } | @m not vars {to} none | rewrite @m {to} | reverse_proxy app:3000",
	"map that reads itself":       "VERIFY /hook s | map {path} {to} { /old {to} | default {path} } | " + inboundMapped,
	"a Host for each site":        inboundHostSite + "http://b.test { " + inboundProxyAs("b.internal") + " }",
	"a Host for the other site":   inboundGuardedSite + "http://b.test { " + inboundProxyAs("b.internal") + " }",
	"a Host for the guarded site": inboundHostSite + "http://b.test { reverse_proxy app:3000 }",
	"a Host for a nameless site":  inboundHostSite + "http://:8080 { " + inboundProxyAs("b.internal") + " }",
	"hosts within a wildcard":     "http://*.test { @a host a.test | handle @a { VERIFY /hook s | reverse_proxy app:3000 } | handle { reverse_proxy web:80 } }",
}

func TestInboundSoundConfigsLoad(t *testing.T) {
	t.Parallel()
	for name, config := range inboundSound {
		t.Run(name, func(t *testing.T) {
			if err := validate(t, inboundLayout(config)); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestInboundLeakIsFoundInALargeConfig(t *testing.T) {
	t.Parallel()
	var config strings.Builder
	for i := range 300 {
		fmt.Fprintf(&config, "http://t%d.test { VERIFY /hooks/t%[1]d s%[1]d | handle_path /api/* { reverse_proxy api%[1]d:80 } | reverse_proxy app%[1]d:80 } | ", i)
	}
	config.WriteString("http://busy.test { VERIFY /hook s | ")
	for i := range 60 {
		fmt.Fprintf(&config, "@m%d { header X-%[1]d * | not remote_ip 10.0.0.%[1]d } | header @m%[1]d X y | handle @m%[1]d { reverse_proxy app:3000 } | ", i)
	}
	config.WriteString("} | ")
	if err := validate(t, inboundLayout(config.String())); err != nil {
		t.Fatal(err)
	}
	err := validate(t, inboundLayout(config.String()+"http://z.test { reverse_proxy app299:80 }"))
	inboundWantIn(t, fmt.Sprint(err), "/hooks/t299 on z.test")
}

func TestInboundLeakingReloadLeavesTheGuardUp(t *testing.T) {
	t.Parallel()
	in := inboundStart(t, inboundSite())
	err := in.TryReload(in.Config() + "\n$SITE2 {\n\treverse_proxy " + in.app.Addr + "\n}")
	inboundWantIn(t, fmt.Sprint(err), "is not safe")
	in.postTo("/hook", inboundBody).Want(400)
	in.wantDuplicate(in.post("msg_1"), false)
	in.wantDuplicate(in.post("msg_1"), true)
}
