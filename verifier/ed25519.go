package verifier

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"io"
	"slices"

	"golang.org/x/sync/semaphore"
)

// maxV1aBytes bounds the bodies that are in memory for v1a at one time. Unlike
// every other signature, v1a cannot be checked as a stream. A larger body is
// checked alone.
const maxV1aBytes = 8 << 20

var v1aMemory = semaphore.NewWeighted(maxV1aBytes)

// ed25519Signatures never offers v1a to a verifier with an endpoint id: that
// would admit what the sender signed for someone else.
func (p Pending) ed25519Signatures() [][]byte {
	if p.verifier.endpointID != "" {
		return p.envelope.v2a
	}
	return p.envelope.v1a
}

// matchesEd25519 reports whether any public key fits any of the request's
// Ed25519 signatures.
func (p Pending) matchesEd25519(prefix string, body Body) (bool, error) {
	v, signatures := p.verifier, p.ed25519Signatures()
	if len(signatures) == 0 || len(v.publicKeys) == 0 {
		return false, nil
	}
	if v.endpointID == "" {
		weight := min(body.Size(), maxV1aBytes)
		if err := v1aMemory.Acquire(context.Background(), weight); err != nil {
			return false, err
		}
		defer v1aMemory.Release(weight)
	}
	message, err := ed25519Message(v.endpointID, prefix, body)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(v.publicKeys, func(key ed25519.PublicKey) bool {
		return slices.ContainsFunc(signatures, func(signature []byte) bool { return ed25519.Verify(key, message, signature) })
	}), nil
}

// ed25519Message is what v2a signs, or v1a if there is no endpoint id.
func ed25519Message(endpointID, prefix string, body Body) ([]byte, error) {
	if endpointID != "" {
		return hashOf(sha256.New(), endpointID+"."+prefix, body)
	}
	message := make([]byte, int64(len(prefix))+body.Size())
	_, err := io.ReadFull(body.Open(), message[copy(message, prefix):])
	return message, err
}
