package verifier

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
)

// Standard is the name of the Standard Webhooks scheme, which is the default.
const Standard = "standard"

// MaxEd25519Signatures is how many Ed25519 signatures of one request are
// tried. Each costs a hundred times an HMAC, and anyone may send them.
const MaxEd25519Signatures = 8

type headerNames struct{ id, timestamp, signature string }

var (
	webhookHeaders = headerNames{"Webhook-Id", "Webhook-Timestamp", "Webhook-Signature"}
	svixHeaders    = headerNames{"Svix-Id", "Svix-Timestamp", "Svix-Signature"}
)

func (n headerNames) anyIn(h http.Header) bool {
	return len(h[n.id]) > 0 || len(h[n.timestamp]) > 0 || len(h[n.signature]) > 0
}

var standardMechanism = &mechanism{
	headers:    []string{webhookHeaders.signature, svixHeaders.signature},
	timeFormat: Seconds,
	signsID:    true,
	eventType:  inBody("type"),
	parseSecret: func(text string) ([]byte, error) {
		secret, err := ParseSecret(text)
		if err != nil {
			return nil, fmt.Errorf("%w (use raw_secret if the text itself is the key, public_key for a whpk_ key, or set the provider's scheme)", err)
		}
		return secret, nil
	},
	parsePublicKey: func(text string) (crypto.PublicKey, error) { return ParsePublicKey(text) },
	read:           readStandard,
	precheck:       checkVersions,
	verify: func(ctx context.Context, p *Pending, body Body) (*Refusal, error) {
		matches, err := p.matchesMAC(sha256.New, body)
		if err == nil && !matches {
			matches, err = p.matchesStandardEd25519(ctx, body)
		}
		return mismatchUnless(matches, err)
	},
	sign: func(secret []byte, d Draft) (Signed, error) {
		timestamp := Seconds.format(d.Time)
		mac, err := hashOf(hmac.New(sha256.New, secret), standardPrefix(d.ID, timestamp), memoryBody{d.Body}, "")
		return d.signed(standardHeaders(d.ID, timestamp, "v1,", mac)...), err
	},
}

func standardHeaders(id, timestamp, version string, signature []byte) []Header {
	return []Header{{"webhook-id", id}, {"webhook-timestamp", timestamp}, {"webhook-signature", version + base64.StdEncoding.EncodeToString(signature)}}
}

func standardPrefix(id, timestamp string) string { return id + "." + timestamp + "." }

func readStandard(r Request) (envelope, *Refusal) {
	h := r.Header
	// All three headers are read from one family, webhook-* or svix-*. If they were mixed, the app could trust
	// a webhook-id that the signature does not cover.
	names := webhookHeaders
	if !names.anyIn(h) && svixHeaders.anyIn(h) {
		names = svixHeaders
	}
	var e envelope
	var refusal *Refusal
	if e.id, refusal = required(h, names.id); refusal != nil {
		return envelope{}, refusal
	}
	if containsTimestamp(e.id) {
		return envelope{}, refuse(MalformedHeader, "the id holds a '.' and then a timestamp, so the signature does not tell where the body starts")
	}
	if e.timestamp, refusal = required(h, names.timestamp); refusal != nil {
		return envelope{}, refusal
	}
	list := strings.Join(h[names.signature], " ")
	if list == "" {
		return envelope{}, missing(names.signature)
	}
	if !e.addSignatures(list) {
		return envelope{}, malformed(names.signature, "v1,<base64>")
	}
	e.before = standardPrefix(e.id, e.timestamp)
	refusal = e.setTime(e.timestamp, Seconds)
	return e, refusal
}

// checkVersions refuses a request unless it has a signature of a version (v1, v1a or v2a) that one of the
// keys can check.
func checkVersions(v *Verifier, e envelope) *Refusal {
	switch {
	case len(v.secrets) > 0 && len(e.signatures) > 0, len(v.publicKeys) > 0 && len(v.ed25519Signatures(e)) > 0:
		return nil
	case len(e.v2a) > 0:
		return refuse(NoUsableSignature, "the signature is v2a, which needs public_key and endpoint_id")
	case len(e.v1a) > 0:
		return refuse(NoUsableSignature, "the signature is v1a, which needs public_key without endpoint_id")
	case len(e.signatures) > 0:
		return refuse(NoUsableSignature, "the signature is v1, which needs secret or raw_secret")
	default:
		return noUsableSignature()
	}
}

// addSignatures reads a space-separated list of <version>,<base64> and reports
// whether any entry had that form, known version or not.
func (e *envelope) addSignatures(list string) (inForm bool) {
	for entry := range strings.FieldsSeq(list) {
		version, encoded, _ := strings.Cut(strings.TrimSuffix(entry, ","), ",")
		if version == "" || encoded == "" {
			continue
		}
		inForm = true
		signature, err := base64.StdEncoding.Strict().DecodeString(encoded)
		switch {
		case err != nil:
		case version == "v1":
			e.signatures = append(e.signatures, signature)
		case len(signature) != ed25519.SignatureSize:
		case version == "v1a" && len(e.v1a) < MaxEd25519Signatures:
			e.v1a = append(e.v1a, signature)
		case version == "v2a" && len(e.v2a) < MaxEd25519Signatures:
			e.v2a = append(e.v2a, signature)
		}
	}
	return inForm
}

// containsTimestamp reports whether id has a ten-digit part after a '.', and so could be another request's
// id and timestamp joined together. The signed text is id.timestamp.body. Without this check, an attacker
// could take a captured request whose body contains ".<the current time>.", and split its signed text
// there into a new id and a new body under the same signature.
func containsTimestamp(id string) bool {
	const timestampDigits = 10
	_, rest, _ := strings.Cut(id, ".")
	for part := range strings.SplitSeq(rest, ".") {
		if len(part) == timestampDigits && allDigits(part) {
			return true
		}
	}
	return false
}
