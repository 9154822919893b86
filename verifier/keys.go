package verifier

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

const (
	secretPrefix     = "whsec_"
	publicKeyPrefix  = "whpk_"
	signingKeyPrefix = "whsk_"
)

// ParseSecret returns the HMAC key that a Standard Webhooks secret encodes.
// It takes "whsec_<base64>", bare base64 and "v1,whsec_<base64>". The error
// never quotes the text.
func ParseSecret(text string) ([]byte, error) {
	text = strings.TrimPrefix(strings.TrimSpace(text), "v1,")
	if strings.HasPrefix(text, publicKeyPrefix) || strings.HasPrefix(text, signingKeyPrefix) {
		return nil, errors.New("this is an Ed25519 key, not a whsec_ secret")
	}
	key, err := decodeBase64(strings.TrimPrefix(text, secretPrefix))
	if err != nil {
		return nil, errors.New("a secret is whsec_ followed by base64, and this is not base64")
	}
	if len(key) == 0 {
		return nil, errors.New("the secret is empty")
	}
	return key, nil
}

// NewSecret returns "whsec_" and 32 random bytes in base64.
func NewSecret() string {
	return secretPrefix + base64.StdEncoding.EncodeToString(random(32))
}

// ParsePublicKey reads a "whpk_<base64>" Ed25519 public key.
func ParsePublicKey(text string) (ed25519.PublicKey, error) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, signingKeyPrefix) {
		return nil, errors.New("this is the sender's private whsk_ key; use the whpk_ key that goes with it")
	}
	encoded, ok := strings.CutPrefix(text, publicKeyPrefix)
	key, err := decodeBase64(encoded)
	if !ok || err != nil || len(key) != ed25519.PublicKeySize {
		return nil, fmt.Errorf("a public key is whpk_ followed by %d bytes in base64", ed25519.PublicKeySize)
	}
	return key, nil
}

// ParseSigningKey reads a "whsk_<base64>" Ed25519 private key: the 32-byte
// seed, alone or followed by its public key.
func ParseSigningKey(text string) (ed25519.PrivateKey, error) {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(text), signingKeyPrefix)
	raw, err := decodeBase64(encoded)
	if !ok || err != nil || (len(raw) != ed25519.SeedSize && len(raw) != ed25519.PrivateKeySize) {
		return nil, errors.New("a signing key is whsk_ followed by 32 or 64 bytes in base64")
	}
	key := ed25519.NewKeyFromSeed(raw[:ed25519.SeedSize])
	if len(raw) == ed25519.PrivateKeySize && !key.Equal(ed25519.PrivateKey(raw)) {
		return nil, errors.New("the two halves of the signing key do not belong together")
	}
	return key, nil
}

// NewKeyPair returns a random "whsk_" signing key and its "whpk_" public key.
func NewKeyPair() (signingKey, publicKey string) {
	seed := random(ed25519.SeedSize)
	public := ed25519.NewKeyFromSeed(seed)[ed25519.SeedSize:]
	return signingKeyPrefix + base64.StdEncoding.EncodeToString(seed), FormatPublicKey(ed25519.PublicKey(public))
}

// FormatPublicKey is the inverse of ParsePublicKey.
func FormatPublicKey(key ed25519.PublicKey) string {
	return publicKeyPrefix + base64.StdEncoding.EncodeToString(key)
}

func random(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // documented never to fail
	return b
}

// decodeBase64 decodes base64 with or without padding. It refuses line breaks. The standard decoder skips
// them, and so would read a file with two keys as one wrong key.
func decodeBase64(text string) ([]byte, error) {
	if i := strings.IndexAny(text, "\r\n"); i >= 0 {
		return nil, base64.CorruptInputError(i)
	}
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
}
