// Package verifier checks that a webhook is from its sender, and signs one as
// that sender would. It knows Standard Webhooks, the schemes of many providers
// (presets.go), and schemes that an operator describes ([HMAC] and [Token]).
//
// A [Scheme] is compiled once, and a [Verifier] is a Scheme with keys. A request
// is checked in two steps, so that one which cannot pass is refused before its
// body is read: [Verifier.CheckRequest] takes the headers, and
// [Pending.VerifyBody] the body. Start there, and then read mechanism.go.
//
// No request is remembered. Between requests a Verifier keeps only keyed HMAC states
// for reuse, and a cache of providers' public keys with a limit on fetching them.
package verifier

import (
	"context"
	"crypto"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// A Verifier checks the requests of one sender. It is safe for concurrent use.
type Verifier struct {
	*Scheme
	secrets    []macKey
	publicKeys []crypto.PublicKey
	// newestIsPublic is set if the first of the configured keys, which is the newest, is a public key.
	newestIsPublic bool
}

// A Request is an HTTP request without its body.
type Request struct {
	Method string
	// URL is the absolute URL that the sender used, with its query.
	URL    string
	Header http.Header
}

// A Pending is a request whose headers have passed CheckRequest, and whose body has yet to be verified.
type Pending struct {
	verifier *Verifier
	// mechanism is the preset's mechanism, or the preset's variant if the request uses that.
	mechanism *mechanism
	request   Request
	envelope  envelope
	now       time.Time
}

// Check is CheckRequest for a POST in a scheme that does not read the URL.
func (v *Verifier) Check(h http.Header, now time.Time) (Pending, *Refusal) {
	return v.CheckRequest(Request{Method: http.MethodPost, Header: h}, now)
}

// CheckRequest makes every check that does not need the body. The headers must have the scheme's format,
// the timestamp must be within the tolerance, and there must be a signature of a kind that one of the keys
// can check.
func (v *Verifier) CheckRequest(r Request, now time.Time) (Pending, *Refusal) {
	p, refusal := v.read(r, now)
	if refusal == nil {
		refusal = p.CheckTime(now)
	}
	if refusal == nil {
		refusal = p.precheck()
	}
	if refusal != nil {
		return Pending{}, v.withHint(refusal, r)
	}
	return p, nil
}

func (v *Verifier) read(r Request, now time.Time) (p Pending, refusal *Refusal) {
	p = Pending{verifier: v, mechanism: v.preset.mechanismFor(r.Header), request: r, now: now}
	if v.preset.keyFromHandshake && len(v.secrets) == 0 {
		return p, refuse(NoKey, "no secret is set yet: configure the token of the sender's handshake as secret")
	}
	p.envelope, refusal = p.mechanism.readEnvelope(r)
	return p, refusal
}

func (p Pending) precheck() *Refusal {
	if p.mechanism.precheck == nil {
		return nil
	}
	return p.mechanism.precheck(p.verifier, p.envelope)
}

// CheckTime refuses a timestamp in the headers that is too far from now.
func (p Pending) CheckTime(now time.Time) *Refusal {
	if p.envelope.timestamp == "" {
		return nil
	}
	return p.verifier.window.check(p.envelope.time, now, p.mechanism.timeFormat)
}

// Verified is what is known of a request that has passed.
type Verified struct {
	Identity
	// EventType is "" if the request has none that is valid.
	EventType string

	scheme *Scheme
	body   Body
	// secret is the configured secret that matched, in a scheme that signs with an HMAC.
	secret []byte
}

// VerifyBody checks the signature against the body. It also checks the timestamp again, because an
// attacker who replays a request could delay its body until its id had been forgotten.
//
// An error does not mean that the request is invalid. It is ErrProviderUnavailable, or comes from reading
// the body.
func (p Pending) VerifyBody(ctx context.Context, body Body, now time.Time) (Verified, *Refusal, error) {
	p.now = now
	refusal, err := p.match(ctx, body)
	if refusal == nil && err == nil {
		refusal = p.CheckTime(now)
	}
	if refusal != nil || err != nil {
		return Verified{}, refusal, err
	}
	identity, err := p.identify(body)
	if err != nil {
		return Verified{}, nil, err
	}
	return Verified{identity, p.mechanism.eventTypeOf(p.envelope, p.request.Header, body), p.verifier.Scheme, body, p.envelope.secret}, nil, nil
}

// match checks the signature, but not the timestamp's age. It adds to the envelope what the mechanism
// finds in the body.
func (p *Pending) match(ctx context.Context, body Body) (*Refusal, error) {
	if p.mechanism.verify == nil {
		return nil, nil // precheck has compared the secret
	}
	refusal, err := p.mechanism.verify(ctx, p, body)
	if refusal != nil && refusal.Reason == SignatureMismatch && len(p.request.Header["Content-Encoding"]) > 0 {
		refusal.Detail += "; the body has a Content-Encoding, and the signature must cover the encoded bytes"
	}
	if refusal != nil && refusal.Reason == SignatureMismatch && p.mechanism.signsURL {
		address, _, _ := strings.Cut(p.request.URL, "?") // a query may have secrets
		refusal.Detail += fmt.Sprintf("; the signature covers the URL, which was taken to be %.200q and its query: if the sender has another, set public_url", address)
	}
	return p.verifier.withHint(refusal, p.request), err
}

// Verify is VerifyBody for a body in memory, whole or in pieces, at the time of
// the Check. It returns the ID of the webhook's Identity.
func (p Pending) Verify(body ...[]byte) (id string, refusal *Refusal) {
	verified, refusal, err := p.VerifyBody(context.Background(), memoryBody(body), p.now)
	if err != nil { // reading memory does not fail
		return "", refuse(ProviderUnavailable, "%v", ErrProviderUnavailable)
	}
	return verified.ID, refusal
}
