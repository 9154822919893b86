package verifier

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/sha256"
	"slices"
)

// ed25519Signatures returns the signatures that v's public keys may check: v2a if v has an endpoint id,
// and otherwise v1a. A v1a signature names no endpoint, so accepting one beside v2a would let in a webhook
// that the sender signed for another receiver.
func (v *Verifier) ed25519Signatures(e envelope) [][]byte {
	if v.endpointID != "" {
		return e.v2a
	}
	return e.v1a
}

func (p *Pending) matchesStandardEd25519(ctx context.Context, body Body) (bool, error) {
	return p.matchesEd25519(ctx, p.verifier.ed25519Signatures(p.envelope), body)
}

// matchesEd25519 reports whether any public key fits any of the signatures.
func (p *Pending) matchesEd25519(ctx context.Context, signatures [][]byte, body Body) (bool, error) {
	v := p.verifier
	if len(signatures) == 0 || len(v.publicKeys) == 0 {
		return false, nil
	}
	if v.endpointID == "" {
		release, err := reserve(ctx, body)
		if err != nil {
			return false, err
		}
		defer release()
	}
	message, err := ed25519Message(v.endpointID, p.envelope.before, body)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(v.publicKeys, func(key crypto.PublicKey) bool {
		return slices.ContainsFunc(signatures, func(signature []byte) bool { return ed25519.Verify(key.(ed25519.PublicKey), message, signature) })
	}), nil
}

// ed25519Message returns the bytes that Ed25519 signs. For v2a, which has an endpoint id, that is a
// SHA-256 digest. For v1a it is the prefix and the whole body.
func ed25519Message(endpointID, prefix string, body Body) ([]byte, error) {
	if endpointID != "" {
		return hashOf(sha256.New(), endpointID+"."+prefix, body, "")
	}
	return load(prefix, body)
}
