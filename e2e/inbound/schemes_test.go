package inbound

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

func inboundSignedAs(t *testing.T, scheme, secret, id, body string) (header []string) {
	t.Helper()
	signed, err := verifier.Sign(scheme, verifier.Key{Kind: verifier.Secret, Text: secret}, verifier.Message{ID: id, Time: time.Now(), Body: []byte(body)})
	if err != nil {
		t.Fatal(err)
	}
	for _, h := range signed {
		header = append(header, h.Name, h.Value)
	}
	return header
}

// An inboundVector is a published request and its key, or a published challenge.
type inboundVector struct {
	Name, Scheme, Secret, Body string
	PublicKey                  string `json:"public_key"`
	EndpointID                 string `json:"endpoint_id"`
	Headers                    map[string]string
	Base64                     string `json:"body_base64"`
	Repeat                     struct {
		Text  string
		Count int
	} `json:"body_repeat"`
	Challenge, Response string
}

func inboundVectors(t *testing.T) (requests, challenges []inboundVector) {
	t.Helper()
	path := os.Getenv("WEBHOOK_VECTORS")
	if path == "" {
		// The vectors are other projects' test data, so they are not in the repository, and CI may lack them.
		t.Skip("skipped: set WEBHOOK_VECTORS to the path of a JSON file of published vectors")
	}
	var file struct {
		Vectors    []inboundVector
		Challenges []inboundVector `json:"challenge_vectors"`
	}
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	if err != nil || len(file.Vectors) == 0 || len(file.Challenges) == 0 {
		t.Fatalf("no vectors in %s: %v", path, err)
	}
	return file.Vectors, file.Challenges
}

func (v inboundVector) body() string {
	raw, _ := base64.StdEncoding.DecodeString(v.Base64)
	return v.Body + string(raw) + strings.Repeat(v.Repeat.Text, v.Repeat.Count)
}

func (v inboundVector) header() (header []string) {
	for name, value := range v.Headers {
		header = append(header, name, value)
	}
	return header
}

func (v inboundVector) scheme() string {
	scheme, _, _ := strings.Cut(v.Scheme, "-")
	return scheme
}

// block is a webhook_verify for /<name>. Its tolerance is huge, as the vectors' timestamps are old.
func (v inboundVector) block(name string) string {
	options := fmt.Sprintf("secret %q", v.Secret)
	if v.PublicKey != "" {
		options = "public_key " + v.PublicKey
	}
	if v.EndpointID != "" {
		options += "\nendpoint_id " + v.EndpointID
	}
	if v.Scheme != "" {
		options += "\nscheme " + v.scheme()
	}
	return fmt.Sprintf("webhook_verify /%s %[1]s {\n%s\ntolerance 36500d\n}\n", name, options)
}

func TestInboundPublishedVectors(t *testing.T) {
	t.Parallel()
	vectors, _ := inboundVectors(t)
	// Each vector gets its own endpoint, and others with its key that must refuse it.
	var config strings.Builder
	wrong := map[string][]string{}
	for _, v := range vectors {
		config.WriteString(v.block(v.Name))
		others := map[string]inboundVector{}
		for _, scheme := range []string{"github", "paddle", "shopify", "slack", "stripe"} {
			if other := v; v.PublicKey == "" && scheme != v.scheme() {
				other.Scheme = scheme
				others[scheme] = other
			}
		}
		for name, id := range map[string]string{"other-endpoint": "ep_other", "no-endpoint": ""} {
			if other := v; v.PublicKey != "" && id != v.EndpointID {
				other.EndpointID = id
				others[name] = other
			}
		}
		for name, other := range others {
			config.WriteString(other.block(v.Name + "-as-" + name))
			wrong[v.Name] = append(wrong[v.Name], "/"+v.Name+"-as-"+name)
		}
	}
	in := inboundStart(t, "$SITE {\n"+config.String()+"reverse_proxy $APP\n}")
	for i, v := range vectors {
		t.Log(v.Name)
		in.wantProblem(in.postTo("/"+v.Name, v.body()+"\n", v.header()...), 401, "signature_mismatch")
		for _, target := range wrong[v.Name] {
			if res := in.openWith(target, v.body(), v.header()...).answer(); res.Status != 400 && res.Status != 401 {
				t.Errorf("%s answered %d", target, res.Status)
			}
		}
		for name, value := range v.Headers {
			changed := v
			changed.Headers = maps.Clone(v.Headers)
			// The eighth character is in the id, the time or the first signature's digits.
			changed.Headers[name] = value[:8] + map[bool]string{true: "2", false: "1"}[value[8] == '1'] + value[9:]
			in.postTo("/"+v.Name, v.body(), changed.header()...).Want(401)
		}
		in.wantAppCount(i)
		// GitHub's and Shopify's vectors have no id, and without one nothing is deduplicated.
		header := append(v.header(), "X-GitHub-Delivery", "1", "X-Shopify-Webhook-Id", "1")
		in.wantDuplicate(in.postTo("/"+v.Name, v.body(), header...), false)
		in.wantDuplicate(in.postTo("/"+v.Name, v.body(), header...), true)
		if got := in.app.Requests()[i].Body; got != v.body() {
			t.Errorf("the app got %.100q", got)
		}
	}
}

func TestInboundPublishedChallenges(t *testing.T) {
	t.Parallel()
	_, challenges := inboundVectors(t)
	for _, v := range challenges {
		older := strings.Replace(v.block("hook"), "\ntolerance", "\nsecret $OTHER\ntolerance", 1)
		in := inboundStart(t, "$SITE {\n"+older+"reverse_proxy $APP\n}")
		// Not even a sound signature takes a challenge to the app.
		for _, signed := range [][]string{nil, testrig.Signed(testrig.OtherSecret, "msg_1", time.Now(), inboundBody)} {
			res := in.postTo("/hook", inboundBody, append(signed, "webhook-challenge", v.Challenge)...).Want(204)
			if got := res.Header.Get("webhook-challenge-response"); got != v.Response {
				t.Errorf("%s: got %q, want %q", v.Name, got, v.Response)
			}
		}
		in.wantAppCount(0)
	}
}

func TestInboundChallengeCannotBeUsedToSign(t *testing.T) {
	t.Parallel()
	in := inboundStart(t, inboundSite())
	header := inboundSigned("msg_1", inboundBody)
	res := in.postTo("/hook", "", "webhook-challenge", header[1]+"."+header[3]+"."+inboundBody).Want(204)
	header[5] = res.Header.Get("webhook-challenge-response")
	in.wantProblem(in.postTo("/hook", inboundBody, header...), 401, "signature_mismatch")
	in.wantAppCount(0)
}
