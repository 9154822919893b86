package verifier

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
)

const (
	twilioSignature = "X-Twilio-Signature"
	twilioSettings  = "X-Twilio-Webhooks-Signature-Settings"
	// twilioBodyDigest is the query parameter in which Twilio puts the digest of a body that is not a form.
	twilioBodyDigest = "bodySHA256"
)

// twilio verifies Twilio's webhooks. For a form, Twilio signs the URL and the form's fields. For any other
// body, it adds the body's digest to the URL and signs that URL.
var twilio = &mechanism{
	headers: []string{twilioSignature}, signsURL: true, id: inHeader("I-Twilio-Idempotency-Token"),
	parseSecret: textSecret, read: must(HMAC{Header: twilioSignature, Encoding: "base64"}.format()).read, verify: verifyTwilio, sign: signTwilio,
}

func verifyTwilio(ctx context.Context, p *Pending, body Body) (refusal *Refusal, err error) {
	newHash := twilioHash(p.request.Header.Get(twilioSettings))
	if newHash == nil {
		return refuse(NoUsableSignature, "the algorithm in %s is neither HMAC_SHA1 nor HMAC_SHA256", strings.ToLower(twilioSettings)), nil
	}
	signs := func(fields string) bool {
		return slices.ContainsFunc(withAndWithoutPort(p.request.URL), func(address string) bool {
			return p.verifier.matchesText(newHash, address+fields, p.envelope.signatures...)
		})
	}
	var matches bool
	kind, _ := mediaType(p.request.Header.Get("Content-Type"))
	switch claimed := p.request.query()[twilioBodyDigest]; {
	case len(claimed) > 0:
		var digest []byte
		digest, err = hashOf(sha256.New(), "", body, "")
		// Twilio adds the parameter after any that the URL already had.
		matches = claimed[len(claimed)-1] == hex.EncodeToString(digest) && signs("")
	case kind == urlEncodedForm || body.Size() == 0:
		refusal, err = withForm(ctx, body, func(form url.Values) { matches = signs(twilioFields(form)) })
	default:
		refusal = refuse(MalformedBody, "the body is not a form and the URL has no %s, so the signature does not cover it", twilioBodyDigest)
	}
	if refusal != nil {
		return refusal, nil
	}
	return mismatchUnless(matches, err)
}

// twilioHash returns the hash that the twilioSettings header names: SHA-1 if it names none, and nil if it
// names an unknown one.
func twilioHash(settings string) hashFunc {
	for setting := range strings.SplitSeq(settings, ",") {
		if algorithm, ok := strings.CutPrefix(strings.TrimSpace(setting), "algorithm="); ok {
			return map[string]hashFunc{"": sha1.New, "HMAC_SHA1": sha1.New, "HMAC_SHA256": sha256.New}[strings.ToUpper(algorithm)]
		}
	}
	return sha1.New
}

// twilioFields returns the signed text of a form: each name followed by its value, sorted, with repeated
// pairs left out.
func twilioFields(form url.Values) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(form)) {
		slices.Sort(form[name])
		for _, value := range slices.Compact(form[name]) {
			text.WriteString(name)
			text.WriteString(value)
		}
	}
	return text.String()
}

// withAndWithoutPort returns both spellings of a URL, as Twilio's products differ in which they sign.
func withAndWithoutPort(address string) []string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return []string{address}
	}
	other := strings.TrimSuffix(u.Host, ":"+u.Port())
	if u.Port() == "" {
		other = net.JoinHostPort(u.Hostname(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return []string{address, strings.Replace(address, "//"+u.Host, "//"+other, 1)}
}

func signTwilio(secret []byte, d Draft) (Signed, error) {
	if d.URL == "" {
		return Signed{}, ErrNeedsURL
	}
	var fields string
	if kind, _ := mediaType(d.ContentType); kind == urlEncodedForm {
		form, err := url.ParseQuery(string(d.Body))
		if err != nil {
			return Signed{}, err
		}
		fields = twilioFields(form)
	} else {
		digest := sha256.Sum256(d.Body)
		d.URL = withParameter(d.URL, twilioBodyDigest, hex.EncodeToString(digest[:]))
	}
	return d.signed(Header{"I-Twilio-Idempotency-Token", d.ID},
		Header{twilioSignature, base64.StdEncoding.EncodeToString(macOf(sha1.New, secret, d.URL+fields))}), nil
}
