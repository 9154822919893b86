package manage

import (
	"crypto/ed25519"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// Signing is the public description of how webhooks are signed and retried, for the page that tells customers
// how to verify them.
type Signing struct {
	// HeaderNames are the prefixes of the signature headers: "webhook", "svix" or both.
	HeaderNames []string
	// PublicKeys are the whpk_ keys of the v2a signatures.
	PublicKeys []string
	// Timeout limits one attempt. RetriedFor is the time from a delivery's first attempt to its last.
	Timeout, RetriedFor time.Duration
}

// Signing returns the Signing of the running config.
func (s *Session) Signing() Signing {
	settings := s.service.Settings()
	signing := Signing{Timeout: settings.Timeout}
	for _, names := range settings.HeaderNames {
		signing.HeaderNames = append(signing.HeaderNames, strings.TrimSuffix(names.ID, "-id"))
	}
	for _, key := range settings.SigningKeys {
		signing.PublicKeys = append(signing.PublicKeys, verifier.FormatPublicKey(key.Public().(ed25519.PublicKey)))
	}
	for _, gap := range settings.Schedule {
		signing.RetriedFor += gap
	}
	return signing
}
