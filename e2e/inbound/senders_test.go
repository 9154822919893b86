package inbound

import (
	"crypto/hmac"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// sendersSite guards /hook in a scheme, with the secret "key", and hands on to handler.
func sendersSite(scheme, handler string, options ...string) string {
	return "$SITE {\nwebhook_verify /hook shop {\nscheme " + scheme + "\nsecret key\n" + strings.Join(options, "\n") + "\n}\n" + handler + "\n}\n"
}

func TestInboundShopifyEventsHaveHeadersWithoutX(t *testing.T) {
	t.Parallel()
	in := inboundStart(t, sendersSite("shopify", "reverse_proxy $APP"))
	header := inboundSignedAs(t, "shopify", "key", "1", inboundBody)
	for i := range header {
		if i%2 == 0 {
			header[i] = strings.TrimPrefix(header[i], "X-")
		}
	}
	in.wantDuplicate(in.postTo("/hook", inboundBody, header...), false)
	in.wantDuplicate(in.postTo("/hook", inboundBody, header...), true)
	in.postTo("/hook", inboundBody+" ", header...).Want(401)
	in.wantAppCount(1)
}

func TestInboundShopifyGets401ForAnyRequestThatDoesNotVerify(t *testing.T) {
	t.Parallel()
	in := inboundStart(t, sendersSite("shopify", "reverse_proxy $APP"))
	in.wantProblem(in.postTo("/hook", inboundBody, "X-Shopify-Hmac-SHA256", "not-base64"), 401, "malformed_header")
	in.wantProblem(in.postTo("/hook", inboundBody), 401, "missing_header")
	in.wantAppCount(0)
}

func TestInboundSlacksCertificateCheckGets200(t *testing.T) {
	t.Parallel()
	in := inboundStart(t, sendersSite("slack", "reverse_proxy $APP"))
	form := []string{"Content-Type", "application/x-www-form-urlencoded"}
	in.postTo("/hook", "ssl_check=1&token=abc", form...).Want(200)
	in.postTo("/hook", "ssl_check=1&command=%2Fdeploy", form...).Want(200)
	in.wantProblem(in.postTo("/hook", "command=%2Fdeploy", form...), 400, "missing_header")
	in.wantAppCount(0)
}

func TestInboundPaddleGets200FromTheQueue(t *testing.T) {
	t.Parallel()
	in := inboundStart(t, sendersSite("paddle", "webhook_queue http://$APP"))
	in.wantDuplicate(in.postTo("/hook", inboundBody, inboundSignedAs(t, "paddle", "key", "", inboundBody)...), false)
	in.app.Wait(1)
}

func TestInboundASchemeOfOnesOwnFromTheCaddyfileAndTheCommands(t *testing.T) {
	t.Parallel()
	const scheme = `hmac {
		header X-Acme-Signature "ACME "
		fields ; s
		hash sha512
		encoding base64
		signs "{method} {url} {timestamp} {body}"
		timestamp field t milliseconds
		id body data.id
		type body type
	}`
	in := inboundStart(t, sendersSite(scheme, "reverse_proxy $APP {\nheader_up X-Known \"{http.webhook.id} {http.webhook.type}\"\n}"))
	now := fmt.Sprint(time.Now().UnixMilli())
	mac := hmac.New(sha512.New, []byte("key"))
	mac.Write([]byte("POST " + in.URL + "/hook?a=1 " + now + " " + inboundBody))
	signature := "ACME t=" + now + ";s=" + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	in.wantProblem(in.postTo("/hook?a=2", inboundBody, "X-Acme-Signature", signature), 401, "signature_mismatch")
	in.wantDuplicate(in.postTo("/hook?a=1", inboundBody, "X-Acme-Signature", signature), false)
	inboundWantIn(t, in.app.Wait(1)[0].Header.Get("X-Known"), "42 invoice.paid")

	flags := []string{"--secret", "key", "--scheme-file", in.WriteFile("scheme", "\ufeffscheme "+strings.ReplaceAll(scheme, "\n", "\r\n"))}
	inboundWantIn(t, inboundCommand(t, in.Caddy, 0, inboundBody, append([]string{"sign", "--url", in.URL + "/hook?a=1"}, flags...)...), "duplicate")
	inboundWantIn(t, inboundCommand(t, in.Caddy, 1, inboundBody, append([]string{"sign"}, flags...)...), "give --url")
	capture := "POST " + in.URL + "/hook?a=1 HTTP/1.1\nX-Acme-Signature: " + signature + "\n\n" + inboundBody
	inboundWantIn(t, inboundCommand(t, in.Caddy, 0, capture, append([]string{"verify"}, flags...)...), `scheme hmac, id "42"`)
}

func TestInboundSignPostsInEverySchemeThatHasASharedSecret(t *testing.T) {
	t.Parallel()
	const secret, body = "6b6579", `{"value":[{}]}` // it is text, hex and base64
	var config string
	var schemes []string
	for _, scheme := range verifier.Schemes() {
		if _, err := verifier.New(verifier.Config{Scheme: scheme, Keys: []verifier.Key{{Kind: verifier.Secret, Text: secret}}}); err == nil {
			schemes, config = append(schemes, scheme), config+fmt.Sprintf("webhook_verify /%s %[1]s {\nscheme %[1]s\nsecret %s\n}\n", scheme, secret)
		}
	}
	in := inboundStart(t, "$SITE {\n"+config+"reverse_proxy $APP\n}")
	tool := testrig.NewPlain(t) // it is started for each scheme, which is slow with the race detector
	for _, scheme := range schemes {
		inboundCommand(t, tool, 0, body, "sign", "--scheme", scheme, "--secret", secret, "--url", in.URL+"/"+scheme)
	}
	if in.wantAppCount(len(schemes)); len(schemes) < 40 {
		t.Errorf("only %q were tried", schemes)
	}
	inboundWantIn(t, inboundCommand(t, in.Caddy, 1, body, "sign", "--scheme", "mailgun", "--secret", secret), "--body-out")
	inboundWantIn(t, inboundCommand(t, in.Caddy, 1, body, "sign", "--scheme", "paypal", "--secret", secret), "no shared secret")
	inboundWantIn(t, inboundCommand(t, in.Caddy, 1, "X-Amz-Sns-Message-Type: Notification\n\n{}", "verify", "--secret", secret), "a key from its provider")

	saved := in.WriteFile("signed", "")
	inboundCommand(t, in.Caddy, 0, body, "sign", "--scheme", "mailgun", "--secret", secret, "--body-out", saved)
	inboundWantIn(t, inboundCommand(t, in.Caddy, 0, "Host: a.test\n", "verify", "--secret", secret, "--body", saved), "matches: scheme mailgun")
	headers := inboundCommand(t, in.Caddy, 0, body, "sign", "--scheme", "square", "--secret", secret, "--url", "https://a.test/hook", "--dry-run")
	inboundWantIn(t, inboundCommand(t, in.Caddy, 0, "POST /hook HTTP/1.1\nHost: a.test\n"+headers+"\n"+body, "verify", "--secret", secret), "matches: scheme square")
	inboundWantIn(t, inboundCommand(t, in.Caddy, 1, headers+"\n"+body, "verify", "--secret", "other"), "checked as scheme square", "signature_mismatch")
	inboundWantIn(t, in.postTo("/shopify", body, "X-Square-HmacSha256-Signature", "AAAA").Want(401).Body, "signed in the square scheme")
}

func TestInboundTheSignedURLIsTheSenders(t *testing.T) {
	t.Parallel()
	site := func(path, options string) string {
		return fmt.Sprintf("webhook_verify %s shop {\nscheme square\nsecret key\nallow_unguarded\n%s\n}\n", path, options)
	}
	config := "$SITE {\n" + site("/tunnel", "public_url https://shop.example/in/square") + site("/direct", "") +
		"handle_path /app/* {\n" + site("/stripped", "") + "reverse_proxy $APP\n}\nhandle {\nreverse_proxy $APP\n}\n}"
	in := inboundStart(t, config)
	send := func(target, signedURL string, want int, header ...string) {
		t.Helper()
		signed, err := verifier.SignDraft(verifier.Config{Scheme: "square"}, verifier.Key{Kind: verifier.Secret, Text: "key"}, verifier.Draft{URL: signedURL})
		if err != nil {
			t.Fatal(err)
		}
		in.postTo(target, "", append(header, signed.Headers[0].Name, signed.Headers[0].Value)...).Want(want)
	}
	send("/tunnel", "https://shop.example/in/square", 200)
	send("/tunnel/a%2Fb?x=%41", "https://shop.example/in/square/a%2Fb?x=%41", 200)
	send("/tunnel", in.URL+"/tunnel", 401)
	send("/app/stripped?x=1", in.URL+"/app/stripped?x=1", 200)

	forwarded := []string{"X-Forwarded-Proto", "https", "X-Forwarded-Host", "shop.example, balancer.internal", "Connection", "close"}
	send("/direct", "https://shop.example/direct", 401, forwarded...)
	in.Reload("{\nservers {\ntrusted_proxies static 127.0.0.1/32\n}\n}\n" + in.Config())
	send("/direct", "https://shop.example/direct", 200, forwarded...)
}

func TestInboundASecretThatIsItsOwnProofGoesNoFurther(t *testing.T) {
	t.Parallel()
	const secret = "user:hunter2"
	blocks := ""
	for name, scheme := range map[string]string{"header": "gitlab", "basic": "basic", "query": "token {\nquery t\n}", "body": "msgraph"} {
		blocks += fmt.Sprintf("webhook_verify /%s %[1]s {\nscheme %s\nsecret %s\n}\n", name, scheme, secret)
	}
	for _, handler := range []string{"reverse_proxy $APP {\nheader_up X-Original {http.request.orig_uri}\n}", "webhook_queue http://$APP"} {
		in := inboundStart(t, harness.Admin()+"$SITE2 {\n"+blocks+handler+"\n}")
		post := func(target, body string, header ...string) testrig.Response {
			return testrig.Do(t, http.MethodPost, in.URL2+target, body, header...)
		}
		inboundWantIn(t, post("/basic", "{}").Want(401).Header.Get("WWW-Authenticate"), "Basic realm=")
		in.wantProblem(post("/query?t=hunter2", "{}"), 401, "secret_mismatch")
		post("/header", "{}", "X-Gitlab-Token", secret)
		post("/basic", "{}", "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(secret)))
		post("/query?a=%41&%74="+secret+"&z", "{}")
		got := fmt.Sprint(in.app.Wait(3))
		if inboundWantIn(t, got, "/query?a=%41&z"); strings.Contains(got, "hunter2") || strings.Contains(got, "Authorization") {
			t.Errorf("the app got %s", got)
		}

		post("/body", `{"value":[{"clientState" : "`+secret+`","resource":"a"}]}`)
		inboundWantIn(t, in.app.Wait(4)[3].Body, secret)
		if strings.HasPrefix(handler, "webhook_queue") {
			inboundWantIn(t, string(harness.Receipts(in.Caddy, "body", "")[0].Payload), `"[hidden]"`, `"resource":"a"`)
		}
		if all := in.Log() + in.API(http.MethodGet, "/source/body/receipt", "").Body; strings.Contains(all, "hunter2") {
			t.Errorf("the secret is in %s", all)
		}
	}
}

func TestInboundHandshakesAreAnsweredBeforeDedupeAndTheQueue(t *testing.T) {
	t.Parallel()
	in := inboundStart(t, harness.Admin()+`$SITE2 {
		webhook_verify /twitch twitch {
			scheme twitch
			secret key
		}
		webhook_verify /meta meta {
			scheme meta
			secret key
			verify_token {env.VERIFY_TOKEN}
		}
		webhook_verify /graph graph {
			scheme msgraph
			secret key
		}
		webhook_verify /notion notion {
			scheme notion
		}
		webhook_queue http://$APP
	}`, "VERIFY_TOKEN=sesame")
	wantEcho := func(res testrig.Response) {
		t.Helper()
		if h := res.Want(200).Header; res.Body != "<b>" || h.Get("Content-Type") != "text/plain" || h.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("got %q with %v", res.Body, h)
		}
	}
	const challenge, subscribe = `{"challenge":"<b>"}`, "/meta?hub.mode=subscribe&hub.challenge=%3Cb%3E&hub.verify_token="
	for range 2 {
		wantEcho(testrig.Do(t, http.MethodPost, in.URL2+"/twitch", challenge, inboundSignedAs(t, "twitch", "key", "1", challenge)...))
	}
	testrig.Do(t, http.MethodPost, in.URL2+"/twitch", challenge, inboundSignedAs(t, "twitch", "other", "1", challenge)...).Want(401)
	wantEcho(testrig.Do(t, http.MethodGet, in.URL2+subscribe+"sesame", ""))
	in.wantProblem(testrig.Do(t, http.MethodGet, in.URL2+subscribe+"guess", ""), 401, "verify_token_mismatch")
	wantEcho(testrig.Do(t, http.MethodPost, in.URL2+"/graph?validationToken=%3Cb%3E", ""))

	testrig.Do(t, http.MethodPost, in.URL2+"/notion", `{"verification_token":"secret_hunter2"}`).Want(200)
	in.wantProblem(testrig.Do(t, http.MethodPost, in.URL2+"/notion", "{}", inboundSignedAs(t, "notion", "secret_hunter2", "", "{}")...), 401, "no_key")
	in.WaitLog("/api/v1/source/notion/handshake")
	inboundWantIn(t, in.API(http.MethodGet, "/source/notion/handshake", "").Want(200).Body, `{"token":"secret_hunter2","verified":false,`)
	testrig.Do(t, http.MethodGet, in.URL+"/api/v1/source/notion/handshake", "").Want(401)
	if all := in.Log() + in.API(http.MethodGet, "/source/notion/refusal", "").Body; strings.Contains(all, "hunter2") || strings.Contains(all, "sesame") {
		t.Errorf("a token is in %s", all)
	}

	// The handshake did not mark its id as seen, so an event may have the same one.
	testrig.Do(t, http.MethodPost, in.URL2+"/twitch", "{}", inboundSignedAs(t, "twitch", "key", "1", "{}")...).Want(202)
	if got := in.app.Wait(1); len(got) != 1 || got[0].Body != "{}" {
		t.Errorf("the app got %+v", got)
	}
	for source, want := range map[string]int{"twitch": 1, "meta": 0, "graph": 0, "notion": 0} {
		if got := harness.Receipts(in.Caddy, source, ""); len(got) != want {
			t.Errorf("%s has the receipts %+v", source, got)
		}
	}
}

func TestInboundAReplayUnderANewIDIsADuplicateAfterARestartToo(t *testing.T) {
	t.Parallel()
	in := inboundStart(t, sendersSite("zoom", "reverse_proxy $APP"))
	first := inboundSignedAs(t, "zoom", "key", "1", inboundBody)
	in.wantDuplicate(in.postTo("/hook", inboundBody, append(first, "Connection", "close")...), false)
	in.Kill()
	in.Restart()
	first[1] = "2"
	in.wantDuplicate(in.postTo("/hook", inboundBody, first...), true)
	in.wantAppCount(1)
}
