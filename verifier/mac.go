package verifier

import (
	"crypto/hmac"
	"crypto/sha256"
	"hash"
	"slices"
	"sync"
)

// A macKey computes HMAC-SHA256 without copying the body, and keeps keyed
// states for reuse: setting one up costs as much as hashing a small webhook.
type macKey struct {
	secret []byte
	states sync.Pool
}

func newMACKey(secret []byte) *macKey { return &macKey{secret: secret} }

func (k *macKey) sum(prefix string, body Body) ([]byte, error) {
	state, ok := k.states.Get().(hash.Hash)
	if !ok {
		state = hmac.New(sha256.New, k.secret)
	}
	defer k.states.Put(state)
	state.Reset()
	return hashOf(state, prefix, body)
}

// matchesMAC reports whether any secret made any of the request's HMACs.
func (p Pending) matchesMAC(prefix string, body Body) (bool, error) {
	if len(p.envelope.macs) == 0 {
		return false, nil
	}
	for _, key := range p.verifier.secrets {
		want, err := key.sum(prefix, body)
		if err != nil {
			return false, err
		}
		if slices.ContainsFunc(p.envelope.macs, func(mac []byte) bool { return hmac.Equal(mac, want) }) {
			return true, nil
		}
	}
	return false, nil
}
