// Package verifier checks the signatures of webhooks: Standard Webhooks (v1,
// v2a, v1a and the challenge) and the schemes of several providers. It keeps
// no state between requests.
//
// A request is checked in two steps, so that one which cannot pass is refused
// before its body is read: [Verifier.Check] takes the headers, and
// [Pending.VerifyBody] the body.
package verifier

import (
	"cmp"
	"crypto/ed25519"
	"net/http"
	"time"
)

// The headers of the endpoint verification handshake.
const (
	ChallengeHeader         = "Webhook-Challenge"
	ChallengeResponseHeader = "Webhook-Challenge-Response"
)

// A Verifier checks the requests of one sender. It is safe for concurrent use.
type Verifier struct {
	scheme     *scheme
	secrets    []*macKey
	publicKeys []ed25519.PublicKey
	endpointID string
	tolerance  time.Duration
	challenger interface{ EndpointVerificationResponse(challenge string) string }
}

// Tolerance is how far a timestamp may be from the clock, or 0 if the scheme
// signs no timestamp.
func (v *Verifier) Tolerance() time.Duration {
	if !v.scheme.timed {
		return 0
	}
	return v.tolerance
}

// DefaultMaxBody is a body limit, in bytes, that suits the scheme's provider.
func (v *Verifier) DefaultMaxBody() int64 { return cmp.Or(v.scheme.maxBody, defaultMaxBody) }

// IsChallenge reports whether a request asks for the endpoint verification
// handshake. Only the standard scheme has one: other schemes' secrets may be
// passwords, and an answer would let anyone test guesses at them offline.
func (v *Verifier) IsChallenge(h http.Header) bool {
	return v.scheme.name == Standard && len(h[ChallengeHeader]) > 0
}

// AnswerChallenge returns the ChallengeResponseHeader value for a request that
// IsChallenge, made with the newest key that can answer.
func (v *Verifier) AnswerChallenge(h http.Header) (string, *Refusal) {
	if v.scheme.name != Standard {
		return "", refuse(ChallengeUnsupported, "only the standard scheme answers a challenge")
	}
	challenge, refusal := required(h, ChallengeHeader)
	if refusal != nil {
		return "", refusal
	}
	if v.challenger == nil {
		return "", refuse(ChallengeUnsupported, "a public key can answer a challenge only when endpoint_id is set")
	}
	return v.challenger.EndpointVerificationResponse(challenge), nil
}

// A Pending is a request whose headers are in order and whose body is yet to
// be verified.
type Pending struct {
	verifier *Verifier
	envelope envelope
	seconds  int64 // the timestamp, if the scheme has one
	encoded  bool
}

// Check does all that can be done without the body: the form of the headers,
// the timestamp, and that some signature is of a kind that a key can check.
func (v *Verifier) Check(h http.Header, now time.Time) (Pending, *Refusal) {
	p, refusal := v.read(h)
	if refusal == nil {
		refusal = p.CheckTime(now)
	}
	if refusal == nil {
		refusal = p.checkVersions()
	}
	if refusal != nil {
		return Pending{}, refusal
	}
	return p, nil
}

// CheckTime refuses a timestamp that is too far from now. Check has done so
// once; it is for a body that came later, as a replay could hold its body back
// until its id was forgotten.
func (p Pending) CheckTime(now time.Time) *Refusal {
	if !p.verifier.scheme.timed {
		return nil
	}
	return checkWindow(p.seconds, now, p.verifier.tolerance)
}

func (v *Verifier) read(h http.Header) (Pending, *Refusal) {
	var seconds int64
	e, refusal := v.scheme.read(h)
	if refusal != nil && !v.scheme.signs(h) {
		if other := DetectScheme(h); other != "" {
			refusal.Detail += "; the request is signed in the " + other + " scheme"
		}
	}
	if refusal == nil && v.scheme.timed {
		seconds, refusal = parseTimestamp(e.timestamp)
	}
	return Pending{verifier: v, envelope: e, seconds: seconds, encoded: len(h["Content-Encoding"]) > 0}, refusal
}

func (p Pending) checkVersions() *Refusal {
	v, e := p.verifier, p.envelope
	switch {
	case len(v.secrets) > 0 && len(e.macs) > 0, len(v.publicKeys) > 0 && len(p.ed25519Signatures()) > 0:
		return nil
	case len(e.v2a) > 0:
		return refuse(NoUsableSignature, "the signature is v2a, which needs public_key and endpoint_id")
	case len(e.v1a) > 0:
		return refuse(NoUsableSignature, "the signature is v1a, which needs public_key without endpoint_id")
	case len(e.macs) > 0:
		return refuse(NoUsableSignature, "the signature is v1, which needs secret or raw_secret")
	default:
		return refuse(NoUsableSignature, "no signature has a known version and encoding")
	}
}

// VerifyBody checks the signatures against the body, and returns the webhook's
// identity. The error is from reading the body, and says nothing of the request.
func (p Pending) VerifyBody(body Body) (Identity, *Refusal, error) {
	prefix := p.verifier.scheme.signedPrefix(p.envelope.id, p.envelope.timestamp)
	matches, err := p.matchesMAC(prefix, body)
	if err == nil && !matches {
		matches, err = p.matchesEd25519(prefix, body)
	}
	if err != nil {
		return Identity{}, nil, err
	}
	if !matches {
		refusal := refuse(SignatureMismatch, "no signature matches: the key is wrong, or the request was changed on its way")
		if p.encoded {
			refusal.Detail += "; the body has a Content-Encoding, and the signature must cover the encoded bytes"
		}
		return Identity{}, refusal, nil
	}
	identity, err := p.identify(prefix, body)
	return identity, nil, err
}

// Verify is VerifyBody for a body in memory, whole or in pieces. It returns the
// ID of the webhook's Identity.
func (p Pending) Verify(body ...[]byte) (id string, refusal *Refusal) {
	identity, refusal, _ := p.VerifyBody(pieces(body)) // reading memory does not fail
	return identity.ID, refusal
}
