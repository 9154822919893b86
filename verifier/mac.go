package verifier

import (
	"crypto/hmac"
	"hash"
	"slices"
	"sync"
)

// A macKey computes an HMAC without copying the body.
type macKey struct {
	secret []byte
	// states pools HMAC states that already have the key, which saves setting one up for each request. It is
	// nil for a key that serves only one request, as a tenant's does.
	states *sync.Pool
}

func (k *macKey) keepStates() { k.states = new(sync.Pool) }

func (k macKey) sum(newHash hashFunc, before string, body Body, after string) ([]byte, error) {
	if k.states == nil {
		return hashOf(hmac.New(newHash, k.secret), before, body, after)
	}
	state, ok := k.states.Get().(hash.Hash)
	if !ok {
		state = hmac.New(newHash, k.secret)
	}
	defer k.states.Put(state)
	state.Reset()
	return hashOf(state, before, body, after)
}

type hashFunc = func() hash.Hash

// matchesMAC reports whether one of the envelope's signatures is the HMAC, under one of the secrets, of
// the body and the signed text around it. A scheme must always pass the same hash, because each key's
// states are reused.
func (p *Pending) matchesMAC(newHash hashFunc, body Body) (bool, error) {
	e := &p.envelope
	if len(e.signatures) == 0 {
		return false, nil
	}
	for _, key := range p.verifier.secrets {
		want, err := key.sum(newHash, e.before, body, e.after)
		if err != nil {
			return false, err
		}
		if containsMAC(e.signatures, want) {
			e.secret = key.secret
			return true, nil
		}
	}
	return false, nil
}

// matchesText reports whether one of the signatures is the HMAC of text under one of the secrets.
func (v *Verifier) matchesText(newHash hashFunc, text string, signatures ...[]byte) bool {
	return slices.ContainsFunc(v.secrets, func(key macKey) bool { return containsMAC(signatures, macOf(newHash, key.secret, text)) })
}

func macOf(newHash hashFunc, secret []byte, text string) []byte {
	mac, _ := hashOf(hmac.New(newHash, secret), text, memoryBody{}, "") // reading memory does not fail
	return mac
}

// containsMAC reports whether want is among the signatures. Each comparison takes constant time.
func containsMAC(signatures [][]byte, want []byte) bool {
	return slices.ContainsFunc(signatures, func(signature []byte) bool { return hmac.Equal(signature, want) })
}
