package verifier

import (
	"crypto/ed25519"
	"net/http"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// The headers of the standard scheme's endpoint verification handshake.
const (
	ChallengeHeader         = "Webhook-Challenge"
	ChallengeResponseHeader = "Webhook-Challenge-Response"
)

// IsChallenge reports whether a request asks for the endpoint verification
// handshake. Only the standard scheme has one: other schemes' secrets may be
// passwords, and an answer would let anyone test guesses at them offline.
func (s *Scheme) IsChallenge(h http.Header) bool {
	return s.Name() == Standard && len(h[ChallengeHeader]) > 0
}

// AnswerChallenge returns the value of ChallengeResponseHeader for a request for which IsChallenge is
// true. It uses the newest key that can answer a challenge.
func (v *Verifier) AnswerChallenge(h http.Header) (string, *Refusal) {
	if v.Name() != Standard {
		return "", refuse(ChallengeUnsupported, "only the standard scheme answers a challenge")
	}
	challenge, refusal := required(h, ChallengeHeader)
	if refusal != nil {
		return "", refusal
	}
	var challenger interface{ EndpointVerificationResponse(challenge string) string }
	var err error
	switch {
	case v.endpointID != "" && v.newestIsPublic:
		challenger, err = standardwebhooks.NewWebhookAsymmetric(v.endpointID, []string{FormatPublicKey(v.publicKeys[0].(ed25519.PublicKey))})
	case len(v.secrets) > 0:
		challenger, err = standardwebhooks.NewWebhookRaw(v.secrets[0].secret)
	default:
		return "", refuse(ChallengeUnsupported, "a public key can answer a challenge only when endpoint_id is set")
	}
	if err != nil {
		return "", refuse(ChallengeUnsupported, "the newest key cannot answer a challenge")
	}
	return challenger.EndpointVerificationResponse(challenge), nil
}
