package verifier

import (
	"net/http"
	"time"
)

// A preset is a provider's mechanism, together with what else the gateway must know about that provider.
type preset struct {
	name      string
	mechanism *mechanism
	// variant is a second mechanism of the same provider, or nil. It is used for a request that has the
	// variant's signature header and not the one of mechanism.
	variant *mechanism

	// retries is the time from the sender's first attempt to its last, or 0 if that is not known.
	retries time.Duration
	// renewsTime is whether each attempt is known to have a new timestamp.
	renewsTime bool
	// maxBody replaces defaultMaxBody for a provider that sends more.
	maxBody int64
	// acknowledge is the only 2xx status that the provider counts as success, or 0 if it accepts any.
	acknowledge int
	// always401 is set for a provider that tests its receivers with malformed requests, and expects 401 and
	// not 400.
	always401 bool
	// emptyRefusals is set for a provider whose test also fails if the 401 has a body.
	emptyRefusals bool

	// unsigned and signed answer the provider's handshakes: see handshake.go. Either may be nil.
	unsigned unsignedHandshake
	signed   signedHandshake
	// takesVerifyToken is set if the unsigned handshake needs Config.VerifyToken.
	takesVerifyToken bool
	// keyFromHandshake lets the scheme load without a key, because the provider sends the secret in its
	// handshake.
	keyFromHandshake bool

	// inFirstRelease marks the schemes that version 0.1.0 had. Stores remember their ids as that version read
	// them, so in these schemes an id in the body must be a string, and a number is ignored.
	inFirstRelease bool

	// secret and needsReply are only for the table in docs/providers.md. secret says which of the provider's
	// values to configure. needsReply names the webhooks that need the app's own answer, and so cannot be
	// queued.
	secret, needsReply string
}

func (p *preset) mechanismFor(h http.Header) *mechanism {
	if p.variant != nil && !p.mechanism.isIn(h) && p.variant.isIn(h) {
		return p.variant
	}
	return p.mechanism
}

// must panics on an error. It is for values that are built from constants, such as the table of presets,
// where any error shows in the tests.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func hmacOf(h HMAC) *mechanism   { return must(h.compile()) }
func tokenOf(t Token) *mechanism { return must(t.compile()) }
