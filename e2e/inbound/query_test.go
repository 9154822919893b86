package inbound

import (
	"bytes"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

const shopGuard = "webhook_verify shop {\nquery wc-api wc_stripe\nsecret " + testrig.Secret + "\n}\n"

// shopApp finds its route as WordPress does: in the form, the query or the path, and then cleaned up.
const shopApp = `<?php
preg_match('#/wc-api/(.*?)/?$#', urldecode(strtok($_SERVER['REQUEST_URI'], '?')), $inPath);
$route = $_POST['wc-api'] ?? $_GET['wc-api'] ?? $inPath[1] ?? '';
$route = preg_replace('/[^a-z0-9_-]/', '', strtolower(strip_tags(is_array($route) ? reset($route) : $route)));
echo $route == 'wc_stripe' ? 'the hook ran' : 'a page ' . ($_POST['note'] ?? '') . implode(array_map(fn ($f) => md5_file($f['tmp_name']), $_FILES));
`

func TestAQueryGuardsAShopsHookInEveryFormThatPHPTakesAndLeavesTheRest(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	if err := os.WriteFile(filepath.Join(root, "index.php"), []byte(shopApp), 0o600); err != nil {
		t.Fatal(err)
	}
	app := fmt.Sprintf("root * %s\nphp_fastcgi %s\n", root, testrig.StartPHP(t))
	guarded, open := testrig.Start(t, "$SITE {\n"+shopGuard+app+"}"), testrig.Start(t, "$SITE {\n"+app+"}")

	const form, parts = "application/x-www-form-urlencoded", "multipart/form-data; boundary=B"
	part := func(disposition, value string) string {
		return "--B\r\nContent-Disposition: form-data; " + disposition + "\r\n\r\n" + value + "\r\n"
	}
	for _, c := range []struct{ target, kind, body string }{
		{target: "/?wc-api=wc_stripe"}, {target: "/any/page?a=1&wc-api=WC_Stripe"}, {target: "/?wc%2Dapi=wc_%3Cb%3Estripe"},
		{target: "/?+wc-api[]=wc_str%C3%A9ipe"}, {target: "/?wc-api%00x=wc_;stripe"}, {target: "/wc-api/wc_stripe/"}, {target: "/index.php/shop/wc-api/WC_STRIPE"},
		{"/", form, "wc-api=wc_stripe"}, {"/", strings.ToUpper(form) + ",x", strings.Repeat("a", 300_000) + "&wc-api=wc_stripe"},
		{"/", parts, part(`name="wc-api"`, "wc_stripe") + "--B--"},
		{"/", parts, part("name=a; name='wc-\r\napi'", "wc_stripe") + "--B--"},
		{"/", parts, strings.ReplaceAll(part(`name="a"`, "1")+part(`name="wc-api"`, "wc_stripe"), "\r", "") + "--B--"},
		{"/", "multipart/form-data; xboundary=B; boundary=C", part(`name="wc-api"`, "wc_stripe") + "--B--"},
	} {
		post := func(to *testrig.Caddy) testrig.Response {
			return testrig.Do(t, http.MethodPost, to.URL+c.target, c.body, "Content-Type", c.kind)
		}
		if res := post(open); res.Body != "the hook ran" {
			t.Errorf("%s with %.80q is no way to the hook even without a guard: %s", c.target, c.body, res.Body)
		}
		if res := post(guarded); res.Status != http.StatusBadRequest || !strings.Contains(res.Body, "missing_header") {
			t.Errorf("%s with %.80q got %d %s", c.target, c.body, res.Status, res.Body)
		}
	}

	// Each of these makes Caddy tell PHP that the body is a form.
	for _, c := range []struct {
		method string
		header http.Header
	}{
		{"POST", http.Header{"Content-Type": {"application/json"}, "Connection": {"Content-Type"}}},
		{"POST", http.Header{"Content-Type": {"", "application/json"}}}, {"post", http.Header{}}, {"get", http.Header{}},
	} {
		for to, want := range map[*testrig.Caddy]bool{open: true, guarded: false} {
			req, _ := http.NewRequest(c.method, to.URL, strings.NewReader(`{"x":"&wc-api=wc_stripe&"}`))
			req.Header = c.header
			res, err := testrig.Client.Do(req)
			if err != nil {
				t.Fatal(err)
			}
			body, _ := io.ReadAll(res.Body)
			if res.Body.Close(); string(body) == "the hook ran" != want {
				t.Errorf("%s with %v got %s", c.method, c.header, body)
			}
		}
	}

	for id, c := range map[string][2]string{"in the query": {"/?wc-api=wc_stripe", "a=1"}, "in the form": {"/", "wc-api=wc_stripe"}} {
		header := append(testrig.Signed(testrig.Secret, id, time.Now(), c[1]), "Content-Type", form)
		if res := testrig.Do(t, http.MethodPost, guarded.URL+c[0], c[1], header...); res.Body != "the hook ran" {
			t.Errorf("a webhook with the parameter %s got %d %s", id, res.Status, res.Body)
		}
	}

	var upload bytes.Buffer
	writer := multipart.NewWriter(&upload)
	file, _ := writer.CreateFormFile("photo", "wc-api.jpg")
	_, _ = file.Write(bytes.Repeat([]byte("\x00\xffwc-api=wc_stripe\r\n"), 90_000))
	_ = writer.WriteField("wc-api", "wc_paypal")
	_ = writer.Close()
	for _, c := range [][3]string{{"/"}, {"/?wc-api=wc_paypal"}, {"/cart", form, "note=hello"}, {"/upload", writer.FormDataContentType(), upload.String()}} {
		post := func(to *testrig.Caddy) string {
			return testrig.Do(t, http.MethodPost, to.URL+c[0], c[2], "Content-Type", c[1]).Want(http.StatusOK).Body
		}
		if got, want := post(guarded), post(open); got != want || c[2] != "" && got == "a page " {
			t.Errorf("%s gives %q, and without the guard %q", c[0], got, want)
		}
	}
}

func TestAQueryIsNotOutrankedByAnotherSendersPath(t *testing.T) {
	t.Parallel()
	app := testrig.NewReceiver(t)
	other := "webhook_verify /hooks/other other {\nsecret " + testrig.OtherSecret + "\n}\n"
	for _, guards := range []string{other + shopGuard, shopGuard + other} {
		c := testrig.Start(t, harness.Admin()+"$SITE2 {\nroute {\n"+guards+"webhook_queue "+app.URL+"\nreverse_proxy "+app.Addr+"\n}\n}")
		post := func(target, secret, id string) testrig.Response {
			return testrig.Do(t, http.MethodPost, c.URL2+target, "{}", testrig.Signed(secret, id, time.Now(), "{}")...)
		}
		post("/hooks/other?wc-api=wc_stripe", testrig.OtherSecret, "1").Want(http.StatusUnauthorized)
		post("/hooks/other?wc-api=wc_stripe", testrig.Secret, "2").Want(http.StatusUnauthorized)
		post("/hooks/other", testrig.OtherSecret, "3").Want(http.StatusAccepted)
		post("/?wc-api=wc_stripe", testrig.Secret, "4").Want(http.StatusAccepted)
		harness.AwaitQueue(t, c, "shop/default", harness.Stats{Delivered: 1})
	}
}

func TestTheLeakCheckFollowsAQueryAndTenants(t *testing.T) {
	t.Parallel()
	const (
		shop    = "webhook_verify shop { query wc-api wc_stripe | secret " + testrig.Secret + " } | "
		tenants = "webhook_verify /hooks/gh gh { scheme github | tenants } | "
		proxy   = "reverse_proxy app:3000"
	)
	// Each config maps to a part of the error that refuses it, or to "" if it must load.
	for config, fault := range map[string]string{
		shop + proxy: "",
		shop + "root * /srv | php_fastcgi php:9000 | file_server":                           "",
		shop + "respond /health ok | handle_path /api/* { reverse_proxy api:1 } | " + proxy: "",
		shop + "VERIFY /hooks/a a | " + proxy:                                               "",
		shop + strings.NewReplacer("shop", "pay", "stripe", "paypal").Replace(shop) + proxy: "",
		shop + "webhook_queue http://app:3000 | " + proxy:                                   "",
		"handle /shop/* { " + shop + proxy + " } | respond 404":                             "",
		"http://a.test { " + shop + proxy + " } | http://b.test { reverse_proxy other:1 }":  "",

		"http://a.test { " + shop + proxy + " } | http://b.test { reverse_proxy /api/* app:3000 }":        "?wc-api=wc_stripe on b.test",
		"@hook query wc-api=wc_stripe | handle @hook { " + shop + proxy + " } | handle { " + proxy + " }": "with the parameter wc-api",
		"handle /shop/* { " + shop + proxy + " } | handle { " + proxy + " }":                              "with the parameter wc-api",
		shop + "rewrite /pay /?wc-api=wc_stripe | " + proxy:                                               "/pay on a.test",
		shop + "@api path_regexp api ^/api/(.+)$ | rewrite @api /?wc-api={re.api.1} | " + proxy:           "/api/wc_stripe on a.test",
		strings.Replace(shop, "shop", "/shop shop", 1) + "root * /srv | php_fastcgi php:9000":             "write `webhook_verify shop {",
		"route { " + proxy + " | " + shop + "respond 404 }":                                               "stands after",
		"VERIFY a | " + shop + proxy:                "another sender's keys",
		"VERIFY /?wc-api=wc_stripe shop | " + proxy: "write `query wc-api wc_stripe` in the block",
		"webhook_verify shop { query wc-api=wc_stripe | secret " + testrig.Secret + " } | " + proxy: "write the name and the value apart",

		tenants + proxy: "",
		tenants + "webhook_queue /hooks/gh/* http://app:3000 | respond 404":                                   "",
		tenants + "handle /hooks/gh/* { " + proxy + " } | handle { respond hello }":                           "",
		"http://a.test { " + tenants + proxy + " } | http://b.test { reverse_proxy /hooks/gh/acme app:3000 }": "/hooks/gh/acme on b.test",
		tenants + "rewrite /hooks/gh/* /t/{http.webhook.tenant}/in | " + proxy:                                "`webhook_verify /t gh",
		"handle_path /hooks/* { " + tenants + proxy + " }":                                                    "has already made",
		"webhook_verify gh { tenants } | " + proxy:                                                            "tenants needs a path",
		"webhook_verify /h gh { tenants | secret " + testrig.Secret + " } | " + proxy:                         "takes the place of secret",
		"webhook_verify /h gh { tenants | scheme paypal | audience WH-1 } | " + proxy:                         "no secret for each tenant",
		tenants + "webhook_verify /b gh { scheme github | secret s3cret } | " + proxy:                         "used twice",
	} {
		err := validate(t, inboundLayout(config))
		if fault == "" && err != nil || fault != "" && !strings.Contains(fmt.Sprint(err), fault) {
			t.Errorf("%s\ngave %v, want %q", config, err, fault)
		}
	}
}
