package verifier

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// fuzzScheme changes the headers and body of a sound request. The fuzzer has no
// key, so whatever passes must have the body, time and signed id of the seed.
func fuzzScheme(f *testing.F, scheme string, seeds ...string) {
	v := verifierFor(scheme)
	original := must(Sign(scheme, testKey, Message{"evt_1", testTime, testBody}))
	var values [3]string
	for i, h := range original {
		values[i] = h.Value
	}
	f.Add(values[0], values[1], values[2], testBody)
	for i := range original {
		for _, seed := range append(seeds, "", " ", "\xff", "-1", "99999999999999999999", values[i]+"\n"+values[i]) {
			changed := values
			changed[i] = seed
			f.Add(changed[0], changed[1], changed[2], testBody)
		}
	}
	f.Fuzz(func(t *testing.T, first, second, third string, body []byte) {
		h := http.Header{}
		for i, value := range []string{first, second, third}[:len(original)] {
			h[http.CanonicalHeaderKey(original[i].Name)] = strings.Split(value, "\n")
		}
		p, refusal := v.Check(h, testTime)
		var id string
		if refusal == nil {
			id, refusal = p.Verify(body)
		}
		switch {
		case len(p.envelope.v1a) > MaxEd25519Signatures, len(p.envelope.v2a) > MaxEd25519Signatures:
			t.Errorf("%d and %d Ed25519 signatures would be tried", len(p.envelope.v1a), len(p.envelope.v2a))
		case refusal != nil && (refusal.Reason == "" || len(refusal.Detail) > 200):
			t.Errorf("refused with %q", refusal)
		case refusal != nil:
		case !bytes.Equal(body, testBody), v.Tolerance() == 0 && id != p.envelope.id:
			t.Errorf("%q passed as %q with %q", body, id, h)
		case v.Tolerance() > 0 && (id != "evt_1" || p.envelope.timestamp != strconv.FormatInt(testTime.Unix(), 10)):
			t.Errorf("%q passed at %s with %q", id, p.envelope.timestamp, h)
		}
	})
}

func FuzzStandard(f *testing.F) {
	ed := base64.StdEncoding.EncodeToString(make([]byte, 64))
	stuffed := strings.Repeat("v1a,"+ed+" v2a,"+ed+" ", 10)
	// Without a v1 entry the list is refused, and no signatures are left to count.
	fuzzScheme(f, Standard, "v1,", "v1,AAAA, v1,,", "a.1900000000.b", stuffed, stuffed+"v1,AAAA")
}

func FuzzGitHub(f *testing.F)  { fuzzScheme(f, "github", "sha256=", "sha256=0", "sha1=00") }
func FuzzShopify(f *testing.F) { fuzzScheme(f, "shopify", "====", "AAAA") }
func FuzzSlack(f *testing.F)   { fuzzScheme(f, "slack", "v0=", "v0=zz", "v1=00") }
func FuzzStripe(f *testing.F)  { fuzzScheme(f, "stripe", "t=1,t=2,v1=00", "t=,v1=", ",,=,") }
func FuzzPaddle(f *testing.F)  { fuzzScheme(f, "paddle", "ts=1;ts=2;h1=00", "ts=;h1=", ";;=;") }

func FuzzKeys(f *testing.F) {
	private, public := NewKeyPair()
	for _, seed := range []string{testKey.Text, "v1," + testKey.Text, private, public, "whsec_", "whpk_AA\nAA"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		secret, notSecret := ParseSecret(text)
		_, notPublic := ParsePublicKey(text)
		_, notPrivate := ParseSigningKey(text)
		keyGuesses := slices.DeleteFunc([]error{notSecret, notPublic, notPrivate}, func(err error) bool { return err != nil })
		if len(keyGuesses) > 1 || notSecret == nil && len(secret) == 0 {
			t.Errorf("%q is read as %d kinds of key, and as the secret %q", text, len(keyGuesses), secret)
		}
	})
}
