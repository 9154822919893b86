package verifier

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
)

// WithSecrets returns a Verifier for one tenant, whose secrets are as the provider shows them. In a scheme
// that has no shared secret, they are read as public keys.
func (s *Scheme) WithSecrets(secrets ...string) (*Verifier, error) {
	keys := make([]Key, len(secrets))
	for i, text := range secrets {
		if keys[i] = (Key{Secret, text}); s.preset.mechanism.parseSecret == nil {
			keys[i].Kind = PublicKey
		}
	}
	v, err := s.WithKeys(keys...)
	if err != nil && s.Name() == Standard { // the original error suggests raw_secret and public_key, which a tenant cannot have
		return nil, errors.New("in the standard scheme a tenant's secret is base64, usually after whsec_, and cannot be a public key")
	}
	return v, err
}

// NewForTenants checks c, which must have no keys, and returns the Verifier to use for a tenant that does
// not exist. It has a random key that nobody knows, so such a request gets exactly the answer that a wrong
// signature gets. Call its WithSecrets for a tenant that exists.
func NewForTenants(c Config) (*Verifier, error) {
	if p, _, err := presetOf(c); err == nil && p.mechanism.fetchesKeys() {
		return nil, fmt.Errorf("the %s scheme has no secret for each tenant, as it fetches the provider's key: remove tenants", p.name)
	}
	s, err := NewScheme(c)
	switch {
	case err != nil:
		return nil, err
	case len(c.Keys) > 0:
		return nil, errors.New("tenants takes the place of secret, raw_secret and public_key: remove the keys, and give each tenant its own through the API")
	case c.EndpointID != "":
		return nil, errors.New("tenants cannot share one endpoint_id: remove it")
	case s.preset.mechanism.parseSecret != nil:
		return s.WithKeys(Key{RawSecret, rand.Text()})
	}
	key, err := s.unknownPublicKey()
	return &Verifier{Scheme: s, publicKeys: []crypto.PublicKey{key}, newestIsPublic: true}, err
}

// unknownPublicKey generates a key pair of the kind that the scheme takes, Ed25519 or else ECDSA, and
// returns only the public key.
func (s *Scheme) unknownPublicKey() (crypto.PublicKey, error) {
	key, _, err := ed25519.GenerateKey(nil)
	if _, notEd25519 := s.preset.mechanism.parsePublicKey(fmt.Sprintf("%x", key)); err != nil || notEd25519 == nil {
		return key, err
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	return private.Public(), nil
}
