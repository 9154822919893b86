package verifier

import (
	"cmp"
	"context"
	"crypto"
	"net/http"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
)

// A mechanism is one way to prove who sent a request. The proof is a signature, or in some schemes the
// secret itself. [HMAC] and [Token] each compile to a mechanism. A provider that fits neither has its own,
// such as the one in twilio.go.
//
// A Verifier calls read, then precheck, and then verify with the body.
type mechanism struct {
	// headers are the canonical names of the headers that may hold the proof.
	headers []string
	// credential is where the proof is, if it is one that would be valid for any other body, such as a
	// password.
	credential Location
	// authenticate is the WWW-Authenticate header of a refusal, or "".
	authenticate string

	covers   coverage
	signsURL bool
	// timeFormat is empty if no timestamp is signed.
	timeFormat TimeFormat

	// id and eventType are where those values are read from, unless read or verify has put them in the
	// envelope. A value counts as signed if it is in the body and covers is wholeBody, or if signsID or
	// signsType is set.
	id, eventType      Location
	signsID, signsType bool

	// parseSecret and parsePublicKey are each nil if the mechanism takes no key of that kind.
	parseSecret    func(text string) ([]byte, error)
	parsePublicKey func(text string) (crypto.PublicKey, error)
	// parseAudience checks Config.Audience. It is set only in the mechanisms that fetch their keys, which all
	// require an audience.
	parseAudience func(words []string) error

	// read takes the envelope from the headers. It is nil if the proof is in the body.
	read func(Request) (envelope, *Refusal)
	// precheck runs before the body is read, and refuses an envelope that none of the keys could match. It may
	// be nil.
	precheck func(*Verifier, envelope) *Refusal
	// verify checks the proof against the body, and adds to the envelope what it finds in the body. It is nil
	// if precheck alone decides.
	verify func(context.Context, *Pending, Body) (*Refusal, error)
	// sign is nil if the provider signs with a private key, which no receiver has.
	sign func(secret []byte, d Draft) (Signed, error)
}

// coverage is how much of the body a proof protects.
type coverage int

const (
	wholeBody coverage = iota
	// checksumOfBody means that only a CRC of the body is signed, and another body can be made to have the
	// same CRC.
	checksumOfBody
	someFields
	noBody
)

// An envelope is what a request says about itself. None of it can be trusted
// until the mechanism's verify has passed.
type envelope struct {
	id, eventType string
	// timestamp is the text from which time was parsed, or "" if no timestamp has been read.
	timestamp string
	time      time.Time
	// signatures holds decoded signatures, or a token as it was sent.
	signatures [][]byte
	v1a, v2a   [][]byte
	jwt        *jwt.JSONWebToken
	// before and after are the signed text that precedes and follows the body. In a scheme that does not sign
	// the whole body, they are all that is hashed for the Identity.
	before, after string
	// secret is the configured secret that matched the signature.
	secret []byte
}

// isIn reports whether a request has a header that may hold m's proof.
func (m *mechanism) isIn(h http.Header) bool {
	return slices.ContainsFunc(m.headers, func(name string) bool { return len(h[name]) > 0 })
}

func (m *mechanism) readEnvelope(r Request) (e envelope, refusal *Refusal) {
	if m.read != nil {
		e, refusal = m.read(r)
	}
	if refusal == nil && e.id == "" && m.id.Header != "" {
		e.id, refusal = optional(r.Header, m.id.Header)
	}
	return e, refusal
}

func (m *mechanism) idIsSigned() bool { return m.signsID || m.id.Body != "" && m.covers == wholeBody }

func (m *mechanism) hasEventType() bool { return m.signsType || m.eventType != Location{} }

func (m *mechanism) eventTypeOf(e envelope, h http.Header, body Body) string {
	text := e.eventType
	if m.eventType.Body != "" {
		text = valueAt(body.Open(), m.eventType.Body).text()
	} else if m.eventType.Header != "" {
		inHeader, _ := optional(h, m.eventType.Header)
		text = cmp.Or(text, inHeader)
	}
	if !ValidEventType(text) {
		return ""
	}
	return text
}

func (m *mechanism) fetchesKeys() bool { return m.parseAudience != nil }

func textSecret(text string) ([]byte, error) { return []byte(text), nil }
