package verifier

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// DefaultTolerance is how far a timestamp may be from the clock, either way.
const DefaultTolerance = 5 * time.Minute

// A KeyKind says how the text of a Key is read.
type KeyKind string

// The kinds of key, named as the settings that hold them.
const (
	// Secret is as the provider shows it, and is decoded as the scheme says. In
	// the standard scheme it is base64, usually after "whsec_".
	Secret KeyKind = "secret"
	// RawSecret is text whose own bytes are the HMAC key.
	RawSecret KeyKind = "raw_secret"
	// PublicKey is a "whpk_" Ed25519 key in the standard scheme, and otherwise as
	// the provider shows it.
	PublicKey KeyKind = "public_key"
)

// A Key is a secret or public key as the provider shows it.
type Key struct {
	Kind KeyKind
	Text string
}

// Config describes one sender.
type Config struct {
	// Scheme is one of Schemes, or "hmac" or "token". Default: Standard.
	Scheme string
	// HMAC and Token describe the scheme of that name.
	HMAC  *HMAC
	Token *Token
	// Keys are the keys that may have signed a request, newest first.
	Keys []Key
	// EndpointID makes public keys check v2a signatures, which are bound to
	// one endpoint. Without it they check the deprecated v1a.
	EndpointID string
	// Tolerance is how far a timestamp may be from the clock, either way. Default:
	// DefaultTolerance, and into the past also the span of the sender's retries,
	// unless it is known to renew the timestamp.
	Tolerance time.Duration
	// DedupeOff says that the caller remembers no ids. The default Tolerance is
	// then not widened.
	DedupeOff bool
	// VerifyToken is the second secret of Meta's handshake.
	VerifyToken string

	// Audience binds a message to this receiver, where the provider has one key for
	// all its customers: PayPal's webhook id, the ARNs of SNS topics, or Pub/Sub's
	// audience and then its service account.
	Audience []string
	// Transport fetches such a provider's keys. Without it, every fetch fails.
	Transport http.RoundTripper
	// ClientIP returns the address of the client whose request is being verified, given
	// the context of VerifyBody. With it, a flood of made-up keys from some addresses does
	// not keep the provider's own key from being fetched. Default: no address is known.
	ClientIP func(context.Context) netip.Addr
	// KeyCache keeps those keys, and may outlive the Verifier. Default: one of its own.
	KeyCache *KeyCache
	// Roots are the authorities of PayPal's certificates. Default: the system's.
	Roots *x509.CertPool
}

// New checks c and returns its Verifier, for many requests. An error names the
// setting at fault and never quotes a key.
func New(c Config) (*Verifier, error) {
	s, err := NewScheme(c)
	if err != nil {
		return nil, err
	}
	v, err := s.WithKeys(c.Keys...)
	if err != nil {
		return nil, err
	}
	for i := range v.secrets {
		v.secrets[i].keepStates()
	}
	return v, nil
}

// WithKeys returns a Verifier of the scheme. It only decodes the keys, so it is
// cheap enough to call for each request. An error never quotes a key.
func (s *Scheme) WithKeys(keys ...Key) (*Verifier, error) {
	v, m := &Verifier{Scheme: s, newestIsPublic: len(keys) > 0 && keys[0].Kind == PublicKey}, s.preset.mechanism
	for _, key := range keys {
		if err := v.addKey(key); err != nil {
			return nil, fmt.Errorf("%s: %w", key.Kind, err)
		}
	}
	switch {
	case len(keys) > 0 && s.endpointID != "" && len(v.publicKeys) == 0:
		return nil, errors.New("endpoint_id has no effect without public_key; add the key or remove endpoint_id")
	case len(keys) > 0, m.fetchesKeys(), s.preset.keyFromHandshake:
		return v, nil
	case m.parseSecret == nil:
		return nil, errors.New("no key is set; add public_key")
	case m.parsePublicKey == nil:
		return nil, errors.New("no key is set; add secret or raw_secret")
	}
	return nil, errors.New("no key is set; add secret, raw_secret or public_key")
}

func (v *Verifier) addKey(key Key) error {
	switch m := v.preset.mechanism; {
	case key.Text == "":
		return errors.New("the key is empty")
	case key.Kind != RawSecret && strings.ContainsAny(strings.TrimSpace(key.Text), "\r\n"):
		return errors.New("the key has several lines; give each key a setting of its own")
	case m.fetchesKeys():
		return fmt.Errorf("the %s scheme takes no key, as it fetches the provider's: remove it", v.Name())
	case key.Kind == PublicKey && m.parsePublicKey == nil:
		return fmt.Errorf("the %s scheme has no public keys; use secret", v.Name())
	case key.Kind == PublicKey:
		public, err := m.parsePublicKey(key.Text)
		v.publicKeys = append(v.publicKeys, public)
		return err
	}
	secret, err := v.preset.secretOf(key)
	v.secrets = append(v.secrets, macKey{secret: secret})
	return err
}

// secretOf returns the bytes that a Secret or RawSecret stands for.
func (p *preset) secretOf(key Key) ([]byte, error) {
	switch {
	case key.Kind != Secret && key.Kind != RawSecret:
		return nil, errors.New("no such kind of key")
	case p.mechanism.parseSecret == nil:
		return nil, fmt.Errorf("the %s scheme has no shared secret; use public_key", p.name)
	case key.Kind == RawSecret:
		return []byte(key.Text), nil
	}
	return p.mechanism.parseSecret(key.Text)
}

// Fingerprint is equal for two verifiers that have the same scheme, endpoint
// id, audience and keys, in whatever order and spelling.
func (v *Verifier) Fingerprint() [sha256.Size]byte {
	var keys []string
	for _, key := range v.secrets {
		keys = append(keys, fmt.Sprintf("secret %x", key.secret))
	}
	for _, key := range v.publicKeys {
		encoded, _ := x509.MarshalPKIXPublicKey(key) // it knows each kind that a mechanism parses
		keys = append(keys, fmt.Sprintf("public %x", encoded))
	}
	slices.Sort(keys)
	audience := slices.Sorted(slices.Values(v.audience))
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", v.Name(), v.definition, v.endpointID, audience, slices.Compact(keys)))
}
