package inbound

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

func TestInboundBadSettingsFailTheLoad(t *testing.T) {
	t.Parallel()
	const key, publicKey = " { secret $SECRET }", "whpk_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
	with := func(option string) string { return "/hook s { secret $SECRET | " + option + " }" }
	for _, c := range [][]string{
		{key, "needs a source"},
		{"/hook" + key, "needs a source"},
		{"/hook a b" + key, "needs a source"},
		{"/hook a/b" + key, "source", "letters"},
		{"hook s" + key, "path", "start with /"},
		{"/a/*/b s" + key, "path", "*"},
		{"/a/{id} s" + key, "path", "placeholder"},
		{"/a/../b s" + key, "path", ".."},
		{"/a?x=1 s" + key, "path", "query"},
		{"@hooks s" + key, "named matcher"},
		{"/hook s", "no key", "secret"},
		{"/hook s { secret }", "secret"},
		{`/hook s { secret "" }`, "secret", "empty"},
		{"/hook s { secret whsec_ }", "secret", "empty"},
		{"/hook s { secret {env.NOT_SET} }", "secret", "{env.NOT_SET}"},
		{"/hook s { raw_secret {file./no/such/file} }", "raw_secret", "/no/such/file"},
		{"/hook s { secret hunter2!!! }", "base64", "raw_secret"},
		{"/hook s { secret hunter2 hunter2 }", "secret", "wrong arguments"},
		{"/hook s { secret " + publicKey + " }", "public_key"},
		{"/hook s { public_key hunter2 }", "public_key", "whpk_"},
		{"/hook s { public_key " + publicKey + " | scheme github }", "public_key", "github"},
		{"/hook s { public_key " + publicKey + " | endpoint_id a.b }", "endpoint_id"},
		{with("endpoint_id ep_1"), "endpoint_id", "public_key"},
		{with("scheme strype"), "scheme", "stripe"},
		{with("scheme github { header X-Sig }"), "only hmac and token take a block"},
		{with("scheme hmac"), "scheme hmac", "header is required"},
		{with("scheme hmac { header X-Sig | secret hunter2 }"), "unknown subdirective", "signs"},
		{with("scheme hmac { header X-Sig | key hunter2 }"), "text, hex or base64"},
		{with("scheme hmac { header X-Sig | id data.id }"), "id header <name>"},
		{with("scheme hmac { header X-Sig | timestamp header X-Time }"), "does not cover the timestamp"},
		{with("scheme mailgun | dedupe off"), "mailgun", "remove dedupe off"},
		{with("scheme workos | dedupe 1h"), "dedupe", "72h10m", "shorter tolerance"},
		{with("scheme github | public_url https://example.com/hook"), "public_url", "does not sign the URL"},
		{with("scheme twilio | public_url example.com/hook"), "public_url", "whole URL"},
		{with("scheme twilio | public_url https://a:hunter2@example.com/hook"), "public_url", "credentials"},
		{with("scheme meta | verify_token {env.NOT_SET}"), "verify_token", "{env.NOT_SET}"},
		{"/hook s { scheme sns }", "audience <topic ARN>"},
		{"/hook s { scheme xero | secret a } | webhook_queue { to app http://app:3000 { event_types a.* } }", "to app", "source s has no event type"},
		{with("tolerance 0"), "tolerance", "positive"},
		{with("tolerance 300"), "tolerance", "30s"},
		{with("tolerance 1m | tolerance 2m"), "tolerance", "twice"},
		{with("max_body -1"), "max_body", "5MiB"},
		{with("dedupe -1h"), "dedupe", "positive"},
		{with("dedupe 9m"), "dedupe", "10m", "twice the tolerance"},
		{with("allow_unguarded no"), "allow_unguarded"},
		{with("leeway 5m"), "leeway", "tolerance"},
		{"/a s" + key + " | webhook_verify /b s { secret $OTHER }", "source s", "different keys"},
	} {
		err := validate(t, inboundFill(inboundLayout("webhook_verify "+c[0]+" | reverse_proxy app:3000"), ""))
		if err == nil {
			t.Errorf("%s loads", c[0])
			continue
		}
		inboundWantIn(t, err.Error(), c[1:]...)
		if strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), testrig.Secret) {
			t.Errorf("the error has the secret: %v", err)
		}
	}
}

func TestInboundJSONConfig(t *testing.T) {
	t.Parallel()
	config := func(settings string) string {
		return `{"admin":{"disabled":true},"apps":{"http":{"servers":{"main":{"listen":["127.0.0.1:$PORT"],"routes":[
			{"handle":[{"handler":"webhook_verify",` + settings + `},{"handler":"reverse_proxy","upstreams":[{"dial":"$APP"}]}]}]}}}}}`
	}
	const sound = `"path":"/hook/*","source":"billing","keys":[{"secret":"$SECRET"}]`
	in := inboundStart(t, config(sound+`,"tolerance":"1m","dedupe":"2m"`))
	in.wantDuplicate(in.post("msg_1"), false)
	in.wantDuplicate(in.post("msg_1"), true)
	in.postTo("/hook.json", inboundBody).Want(400)

	for settings, want := range map[string]string{
		`"keys":[{"secret":"$SECRET"}]`:                            "source is required",
		`"source":"s","keys":[{}]`:                                 "secret is empty",
		`"source":"s","keys":[{"secret":"AAAA","raw_secret":"a"}]`: "its own entry",
		`"source":"s","path":"/*/a","keys":[{"secret":"AAAA"}]`:    "has a *",
		sound + `,"tolerance":"-1s"`:                               "tolerance must",
		sound + `,"max_body":-1`:                                   "max_body must",
		sound + `,"dedupe":"-1h"`:                                  "dedupe must",
		sound + `,"dedupe":"1h","dedupe_off":true`:                 "keep one",
	} {
		inboundWantIn(t, fmt.Sprint(validate(t, inboundFill(config(settings), "app:1"))), want)
	}
}

func TestInboundSecretFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	in := inboundStart(t, inboundSite("dedupe off"))
	for _, content := range []string{"%s", "%s\n", "%s\r\n", "\ufeff%s\r\n\r\n", "  %s \n"} {
		file := in.WriteFile("secret", fmt.Sprintf(content, testrig.Secret))
		in.Reload(inboundFill(strings.Replace(inboundSite(), "$SECRET", "{file."+file+"}", 1), in.app.Addr))
		in.post("msg_1").Want(200)
	}
	in.WriteFile("secret", testrig.OtherSecret+"\n"+testrig.Secret+"\n")
	inboundWantIn(t, fmt.Sprint(in.TryReload(in.Config())), "secret", "several lines")
}

func TestInboundCaddyfileAdaptsToJSON(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob(filepath.Join(testrig.Root(t), "e2e", "inbound", "testdata", "*.caddyfile"))
	if len(files) == 0 {
		t.Fatal("no golden files")
	}
	for _, file := range files {
		res := testrig.New(t).Run("", "adapt", "--adapter", "caddyfile", "--config", file)
		golden, err := os.ReadFile(strings.TrimSuffix(file, "caddyfile") + "json")
		var got, want any
		if err != nil || json.Unmarshal(golden, &want) != nil || json.Unmarshal([]byte(res.Stdout), &got) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s (%v) adapts to:\n%s%s", file, err, res.Stdout, res.Stderr)
		}
	}
}
