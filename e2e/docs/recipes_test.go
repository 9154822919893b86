package docs

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// A provider signs as its own documentation says, without the verifier package.
type provider struct {
	secret string
	sign   func(id, now, body string) []string
	// body has the id in it where the provider puts it there.
	body string
}

func providers() map[string]provider {
	mac := func(key, content string) []byte {
		h := hmac.New(sha256.New, []byte(key))
		h.Write([]byte(content))
		return h.Sum(nil)
	}
	b64 := base64.StdEncoding.EncodeToString
	standard := func(family, key, before string) func(id, now, body string) []string {
		return func(id, now, body string) []string {
			return []string{family + "-id", id, family + "-timestamp", now, family + "-signature", before + "v1," + b64(mac(key, id+"."+now+"."+body))}
		}
	}
	public, private, _ := ed25519.GenerateKey(nil)
	const key, text = "twenty-four bytes of key", "whsec_TextThatLooksLikeBase640"
	return map[string]provider{
		"Standard Webhooks": {"whsec_" + b64([]byte(key)), standard("webhook", key, ""), `{}`},
		"Clerk":             {"whsec_" + b64([]byte(key)), standard("svix", key, ""), `{}`},
		"Polar":             {"polar_whs_text", standard("webhook", "polar_whs_text", ""), `{}`},
		"Supabase":          {"v1,whsec_" + b64([]byte(key)), standard("webhook", key, "v1,"+b64(mac("older", ""))+", "), `{}`},
		"Standard Webhooks with a public key": {"whpk_" + b64(public), func(id, now, body string) []string {
			digest := sha256.Sum256([]byte("ep_1." + id + "." + now + "." + body))
			return []string{"webhook-id", id, "webhook-timestamp", now, "webhook-signature", "v2a," + b64(ed25519.Sign(private, digest[:]))}
		}, `{}`},
		"GitHub": {text, func(id, _, body string) []string {
			return []string{"X-GitHub-Delivery", id, "X-Hub-Signature-256", "sha256=" + hex.EncodeToString(mac(text, body))}
		}, `{}`},
		"Shopify": {text, func(id, _, body string) []string {
			return []string{"X-Shopify-Webhook-Id", id, "X-Shopify-Hmac-Sha256", b64(mac(text, body))}
		}, `{}`},
		"Stripe": {text, func(_, now, body string) []string {
			return []string{"Stripe-Signature", fmt.Sprintf("t=%s,v1=%x,v1=%x,v0=00", now, mac("older", ""), mac(text, now+"."+body))}
		}, `{"data":{"object":{"id":"in_1"}},"id":"$ID"}`},
		"Paddle": {text, func(_, now, body string) []string {
			return []string{"Paddle-Signature", fmt.Sprintf("ts=%s;h1=%x;h1=%x", now, mac("older", ""), mac(text, now+":"+body))}
		}, `{"data":{"id":"txn_1"},"event_id":"$ID"}`},
		"Slack": {text, func(_, now, body string) []string {
			return []string{"X-Slack-Request-Timestamp", now, "X-Slack-Signature", fmt.Sprintf("v0=%x", mac(text, "v0:"+now+":"+body))}
		}, `{"type":"event_callback","event_id":"$ID"}`},
	}
}

// recipe returns the Caddyfile under a sender's heading in providers.md, or else that page's first one with the sender's scheme.
func recipe(t *testing.T, sender string) string {
	p := readPage(t, "docs/providers.md")
	if above, _, hasHeading := strings.Cut(p.source, "\n## "+sender+"\n"); hasHeading {
		return p.blocks[slices.IndexFunc(p.blocks, func(block excerpt) bool { return block.line > strings.Count(above, "\n") })].text
	}
	scheme := strings.NewReplacer("Standard Webhooks", verifier.Standard, "Clerk", verifier.Standard).Replace(sender)
	return strings.ReplaceAll(p.blocks[0].text, "stripe", strings.ToLower(scheme))
}

func TestProvidersRecipesAcceptTheirWebhooks(t *testing.T) {
	t.Parallel()
	c := testrig.Start(t, "$SITE {\n}") // one process loads each recipe in turn
	for name, provider := range providers() {
		t.Run(name, func(t *testing.T) {
			routes, isOneSite := strings.CutPrefix(recipe(t, name), "example.com {")
			if !isOneSite {
				t.Fatal("the recipe is not for example.com")
			}
			app, secret := testrig.NewReceiver(t), "{file."+c.WriteFile("secret", provider.secret)+"}"
			must(t, c.TryReload("$SITE {"+placeholder.ReplaceAllLiteralString(strings.ReplaceAll(routes, "app:3000", app.Addr), secret)))
			url := c.URL + regexp.MustCompile(`/hooks/\w+`).FindString(routes)
			send := func(id string, age int64, tampering string) testrig.Response {
				id += strings.ReplaceAll(name, " ", "_") // two recipes may have one source
				body := strings.ReplaceAll(provider.body, "$ID", id)
				header := append(provider.sign(id, fmt.Sprint(time.Now().Unix()-age), body), "Connection", "close")
				return testrig.Do(t, http.MethodPost, url, body+tampering, header...)
			}
			send("evt_1", 0, " ").Want(http.StatusUnauthorized)
			for _, id := range []string{"evt_1", "evt_2"} {
				if res := send(id, 60, ""); res.Status/100 != 2 || res.Header.Get("Webhook-Duplicate") != "" {
					t.Fatalf("%s: %+v", id, res)
				}
			}
			app.Wait(2)
			// A retry has a new time, and so a new signature.
			wantDuplicate(t, send("evt_1", 0, ""), !strings.Contains(routes, "dedupe off"))
		})
	}
}

func TestTheRedisUserCanDoAllThatIsNeeded(t *testing.T) {
	t.Parallel()
	for _, block := range blocksIn(t, "redis") {
		rule, isRule := strings.CutPrefix(block.text, "ACL SETUSER ")
		if !isRule {
			t.Fatalf("%s: this test runs only ACL SETUSER", block.place())
		}
		server := testrig.StartRedis(t, append([]string{"--user", "default", "off", "--user"}, strings.Fields(rule)...)...)
		c := testrig.Start(t, harness.Global("dedupe_store redis redis://webhooks:password@"+server.Addr+"/3")+
			"$SITE {\nwebhook_verify shop {\nsecret "+testrig.Secret+"\n}\nreverse_proxy "+testrig.NewReceiver(t).Addr+"\n}")
		for _, isRepeat := range []bool{false, true} {
			wantDuplicate(t, testrig.Do(t, http.MethodPost, c.URL, "{}", testrig.Signed(testrig.Secret, "msg_1", time.Now(), "{}")...), isRepeat)
		}
	}
}

func wantDuplicate(t *testing.T, res testrig.Response, want bool) {
	t.Helper()
	if got := res.Header.Get("Webhook-Duplicate") == "true"; res.Status != http.StatusOK || got != want {
		t.Fatalf("status %d, duplicate %t; want 200, duplicate %t: %s", res.Status, got, want, res.Body)
	}
}
