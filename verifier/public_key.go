package verifier

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"slices"
)

// discord returns the mechanism for Discord, which signs with Ed25519. Its interactions have an id, and
// its events have none.
func discord() *mechanism {
	m := must(HMAC{Header: "X-Signature-Ed25519", Signs: "{timestamp}{body}", Timestamp: inHeader("X-Signature-Timestamp"),
		ID: inBody("id"), Type: inBody("event.type")}.format()).mechanism()
	m.parsePublicKey = func(text string) (crypto.PublicKey, error) {
		key, err := hex.DecodeString(text)
		if err != nil || len(key) != ed25519.PublicKeySize {
			return nil, errors.New("a Discord application's public key is 64 hex digits")
		}
		return ed25519.PublicKey(key), nil
	}
	m.verify = func(ctx context.Context, p *Pending, body Body) (*Refusal, error) {
		return mismatchUnless(p.matchesEd25519(ctx, p.envelope.signatures, body))
	}
	return m
}

// sendgrid returns the mechanism for SendGrid, which signs a batch of events with ECDSA.
func sendgrid() *mechanism {
	m := must(HMAC{Header: "X-Twilio-Email-Event-Webhook-Signature", Encoding: "base64", Signs: "{timestamp}{body}",
		Timestamp: inHeader("X-Twilio-Email-Event-Webhook-Timestamp")}.format()).mechanism()
	m.parsePublicKey = func(text string) (crypto.PublicKey, error) {
		der, _ := decodeBase64(text) // text that is not base64 fails as a key on the next line
		key, _ := x509.ParsePKIXPublicKey(der)
		if _, ok := key.(*ecdsa.PublicKey); !ok {
			return nil, errors.New("SendGrid's verification key is one line of base64 that starts with MFkw")
		}
		return key, nil
	}
	m.verify = func(_ context.Context, p *Pending, body Body) (*Refusal, error) {
		digest, err := hashOf(sha256.New(), p.envelope.before, body, "")
		return mismatchUnless(err == nil && slices.ContainsFunc(p.verifier.publicKeys, func(key crypto.PublicKey) bool {
			return ecdsa.VerifyASN1(key.(*ecdsa.PublicKey), digest, p.envelope.signatures[0])
		}), err)
	}
	return m
}
