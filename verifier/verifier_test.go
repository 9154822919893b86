package verifier

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

var (
	testKey  = Key{Secret, "whsec_dGhlIHNlY3JldCBvZiB0aGVzZSB0ZXN0cw=="}
	testTime = time.Unix(1_900_000_000, 0)
	testBody = []byte(`{"data":{"id":"inner"},"id":"evt_1","event_id":"evt_1"}`)
)

// firstSchemes are those of version 0.1.0.
var firstSchemes = []string{"github", "paddle", "shopify", "slack", Standard, "stripe"}

func headerOf(list []Header) http.Header {
	h := http.Header{}
	for _, field := range list {
		h.Add(field.Name, field.Value)
	}
	return h
}

func signed(scheme, id string, body []byte) http.Header {
	return headerOf(must(Sign(scheme, testKey, Message{id, testTime, body})))
}

func verifierFor(scheme string) *Verifier {
	return must(New(Config{Scheme: scheme, Keys: []Key{testKey}}))
}

// outcome is the id, or the reason for the refusal.
func outcome(v *Verifier, h http.Header, now time.Time, body ...[]byte) string {
	p, refusal := v.Check(h, now)
	var id string
	if refusal == nil {
		id, refusal = p.Verify(body...)
	}
	if refusal != nil {
		return string(refusal.Reason)
	}
	return id
}

func want(t *testing.T, got, want, what string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func TestTheWindowAtBothEdges(t *testing.T) {
	for _, scheme := range firstSchemes {
		v, h := verifierFor(scheme), signed(scheme, "evt_1", testBody)
		for age, result := range map[time.Duration]Reason{
			DefaultTolerance: "evt_1", DefaultTolerance + 1: TimestampTooOld, -DefaultTolerance: "evt_1", -DefaultTolerance - 1: TimestampTooNew,
		} {
			if scheme == "github" || scheme == "shopify" {
				result = "evt_1"
			}
			want(t, outcome(v, h, testTime.Add(age), testBody[:9], testBody[9:]), string(result), scheme+" at "+age.String())
		}
	}
}

func TestOneSchemeNeverSatisfiesAnother(t *testing.T) {
	raw := Key{RawSecret, "one key for all"}
	for _, signer := range firstSchemes {
		h := headerOf(must(Sign(signer, raw, Message{"evt_1", testTime, testBody})))
		for _, scheme := range firstSchemes {
			got := outcome(must(New(Config{Scheme: scheme, Keys: []Key{raw}})), h, testTime, testBody)
			if (got == "evt_1") != (scheme == signer) {
				t.Errorf("%s, given a %s request: %s", scheme, signer, got)
			}
		}
	}
}

func TestTheDigestOfWhatIsSignedStandsInForAnID(t *testing.T) {
	v := verifierFor("stripe")
	for _, text := range []string{`a=1`, `{"data":{"id":"inner"}}`, `{"ID":"upper"}`, `{"id":7}`, `{"id":""}`, `["id","x"]`} {
		h := signed("stripe", "", []byte(text))
		list := h.Get("Stripe-Signature")
		_, signature, _ := strings.Cut(list, "v1=")
		digest := sha256.Sum256(fmt.Appendf(nil, "%d.%s", testTime.Unix(), text))
		// Respelling the header must not make a new webhook of it.
		for _, spelling := range []string{list, "v1=00," + list + ",v0=11", strings.Replace(list, signature, strings.ToUpper(signature), 1)} {
			h.Set("Stripe-Signature", spelling)
			want(t, outcome(v, h, testTime, []byte(text)), hex.EncodeToString(digest[:]), text+" with "+spelling)
		}
	}
}

func TestStripeIgnoresV0(t *testing.T) {
	h := signed("stripe", "", testBody)
	h.Set("Stripe-Signature", strings.Replace(h.Get("Stripe-Signature"), "v1=", "v0=", 1))
	want(t, outcome(verifierFor("stripe"), h, testTime, testBody), string(NoUsableSignature), "v0")
}

func TestABodyCannotBeCutIntoANewWebhook(t *testing.T) {
	later := testTime.Add(time.Hour)
	stamp := strconv.FormatInt(later.Unix(), 10)
	h := signed(Standard, "msg_1", []byte("note."+stamp+".forged"))
	h.Set("Webhook-Id", "msg_1."+h.Get("Webhook-Timestamp")+".note")
	h.Set("Webhook-Timestamp", stamp)
	want(t, outcome(verifierFor(Standard), h, later, []byte("forged")), string(MalformedHeader), "the recut request")
	want(t, outcome(verifierFor(Standard), signed(Standard, "order.7.paid", testBody), testTime, testBody), "order.7.paid", "an id with dots")
}

func TestHeaderFamiliesAreNotMixed(t *testing.T) {
	h := http.Header{"Webhook-Id": {"unsigned"}}
	for name, values := range signed(Standard, "msg_1", testBody) {
		h[strings.Replace(name, "Webhook", "Svix", 1)] = values
	}
	want(t, outcome(verifierFor(Standard), h, testTime, testBody), string(MissingHeader), "svix-* beside a webhook-id")
}

func TestEd25519(t *testing.T) {
	private, public := NewKeyPair()
	_, older := NewKeyPair()
	sign := func(endpoint string) http.Header {
		return headerOf(must(SignEd25519(must(ParseSigningKey(private)), endpoint, Message{"msg_1", testTime, testBody})))
	}
	for _, c := range []struct{ signedFor, configured, want string }{
		{"ep_1", "ep_1", "msg_1"}, {"", "", "msg_1"},
		{"ep_2", "ep_1", string(SignatureMismatch)}, {"", "ep_1", string(NoUsableSignature)}, {"ep_1", "", string(NoUsableSignature)},
	} {
		v := must(New(Config{Keys: []Key{{PublicKey, older}, {PublicKey, public}}, EndpointID: c.configured}))
		want(t, outcome(v, sign(c.signedFor), testTime, testBody[:3], testBody[3:]), c.want, "for "+c.signedFor+" at "+c.configured)
	}
	if err := must(standardwebhooks.NewWebhookAsymmetric("ep_1", []string{public})).VerifyIgnoringTimestamp(testBody, sign("ep_1")); err != nil {
		t.Errorf("the official library refuses our v2a: %v", err)
	}

	v := must(New(Config{Keys: []Key{{PublicKey, public}}, EndpointID: "ep_1"}))
	junk := "v2a," + base64.StdEncoding.EncodeToString(make([]byte, 64)) + " "
	for stuffing, result := range map[int]Reason{MaxEd25519Signatures - 1: "msg_1", MaxEd25519Signatures: SignatureMismatch, 10_000: SignatureMismatch} {
		h := sign("ep_1")
		h.Set("Webhook-Signature", strings.Repeat(junk, stuffing)+h.Get("Webhook-Signature"))
		want(t, outcome(v, h, testTime, testBody), string(result), "behind "+strconv.Itoa(stuffing)+" signatures")
	}
}

func TestAListPassesExactlyWhenItHoldsTheSignature(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	v, official := verifierFor(Standard), must(standardwebhooks.NewWebhook(testKey.Text))
	for round := range 3000 {
		id, body := "msg_"+strconv.Itoa(round), make([]byte, random.IntN(100))
		for i := range body {
			body[i] = byte(random.Uint32())
		}
		good := must(official.Sign(id, testTime, body))
		flipped := must(base64.StdEncoding.DecodeString(good[3:]))
		flipped[random.IntN(len(flipped))] ^= 1 << random.IntN(8)
		entries := []string{
			good, good[3:], "v1," + base64.StdEncoding.EncodeToString(flipped), "v2" + good[2:], "v1a" + good[2:], "V1" + good[2:],
			good[:3+4*random.IntN(10)], good + "AAAA", "x" + good, "v1", ",", "v1,!!!",
		}
		var list string
		containsMAC := false
		for range 1 + random.IntN(5) {
			entry := entries[random.IntN(len(entries))]
			list, containsMAC = list+entry+[]string{" ", ", ", "  "}[random.IntN(3)], containsMAC || entry == good
		}
		h := signed(Standard, id, body)
		h.Set("Webhook-Signature", list)
		if got := outcome(v, h, testTime, body); (got == id) != containsMAC {
			t.Fatalf("%q, where %q is right: %s", list, good, got)
		}
	}
}

func TestDiagnose(t *testing.T) {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = zipper.Write([]byte("{}"))
	_ = zipper.Close()
	text := Key{RawSecret, "not base64!"}
	for _, c := range []struct {
		signer, key  Key
		sent, got    string
		age          time.Duration
		want, detail string
	}{
		{testKey, testKey, "{}", "{}", 0, "", ""},
		{testKey, testKey, "a\n", "a", 0, "body_changed", "lost"},
		{testKey, testKey, "a\nb", "a\r\nb", 0, "body_changed", "became CRLF"},
		{testKey, testKey, "{\n  \"a\": 1\n}", `{"a":1}`, 0, "body_changed", "indented"},
		{testKey, testKey, "{}", zipped.String(), 0, "body_changed", "gzipped"},
		{testKey, Key{RawSecret, testKey.Text}, "{}", "{}", 0, "secret_misread", "as secret"},
		{text, Key{Secret, text.Text}, "{}", "{}", 0, "secret_misread", "as raw_secret"},
		{text, Key{RawSecret, `"` + text.Text + `"`}, "{}", "{}\n", time.Hour, "secret_misread body_changed timestamp_too_old", "quotes"},
		{text, testKey, "{}", "{}", -time.Hour, "signature_mismatch timestamp_too_new", "key is wrong"},
	} {
		h := headerOf(must(Sign(Standard, c.signer, Message{"msg_1", testTime, []byte(c.sent)})))
		var reasons, details []string
		for _, fault := range must(DiagnoseRequest(Config{Keys: []Key{c.key}}, Request{Method: http.MethodPost, Header: h}, []byte(c.got), testTime.Add(c.age))).Faults {
			reasons, details = append(reasons, string(fault.Reason)), append(details, fault.Detail)
		}
		want(t, strings.Join(reasons, " "), c.want, c.detail)
		if c.want != "" && !slices.ContainsFunc(details, func(d string) bool { return strings.Contains(d, c.detail) }) {
			t.Errorf("%q is not in %q", c.detail, details)
		}
	}
}
