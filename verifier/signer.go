package verifier

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"strings"
	"time"
)

// ErrNeedsURL is for a Draft without a URL, in a scheme whose proof depends on it.
var ErrNeedsURL = errors.New("the scheme needs the URL that the webhook is sent to")

// A Message is a webhook to be signed. A scheme that has no id or no timestamp ignores that field.
type Message struct {
	ID   string
	Time time.Time
	Body []byte
}

// A Draft is a Message with the rest of its request, which some schemes sign too.
type Draft struct {
	Message
	// Method defaults to POST, and ContentType to application/json.
	Method, URL, ContentType string
}

// Signed is a Draft as it must be sent. A scheme may have put its proof in the
// URL or the body.
type Signed struct {
	Headers []Header
	URL     string
	Body    []byte
}

// A Header is one header of a signed request, named as its provider spells it.
type Header struct{ Name, Value string }

func (d Draft) signed(headers ...Header) Signed { return Signed{headers, d.URL, d.Body} }

// Sign signs d as the scheme's provider would. The key must be a Secret or a RawSecret.
func (s *Scheme) Sign(key Key, d Draft) (Signed, error) { return s.preset.sign(key, d) }

// SignDraft is like [Scheme.Sign], for a caller that has no Scheme. It reads only c's Scheme, HMAC and
// Token.
func SignDraft(c Config, key Key, d Draft) (Signed, error) {
	p, _, err := presetOf(c)
	if err != nil {
		return Signed{}, err
	}
	return p.sign(key, d)
}

func (p *preset) sign(key Key, d Draft) (Signed, error) {
	if p.mechanism.sign == nil {
		return Signed{}, fmt.Errorf("the %s scheme has no shared secret, so only its provider can sign", p.name)
	}
	if key.Text == "" || key.Kind == PublicKey {
		return Signed{}, errors.New("signing needs a secret")
	}
	secret, err := p.secretOf(key)
	if err != nil {
		return Signed{}, fmt.Errorf("%s: %w", key.Kind, err)
	}
	return p.mechanism.sign(secret, d)
}

// Sign returns the headers with which a sender of the named scheme would send m.
// For a scheme that signs the URL or changes the body, use [Scheme.Sign].
func Sign(schemeName string, key Key, m Message) ([]Header, error) {
	p, err := findPreset(schemeName)
	if err != nil {
		return nil, err
	}
	signed, err := p.sign(key, Draft{Message: m})
	if err == nil && string(signed.Body) != string(m.Body) {
		return nil, fmt.Errorf("the %s scheme changes the body, so headers alone cannot sign it", p.name)
	}
	return signed.Headers, err
}

// SignEd25519 returns the Standard Webhooks headers for m with a v2a signature
// for endpointID, or a v1a signature if endpointID is empty.
func SignEd25519(key ed25519.PrivateKey, endpointID string, m Message) ([]Header, error) {
	if strings.Contains(endpointID, ".") {
		return nil, errors.New("an endpoint id cannot contain '.'")
	}
	version := "v2a,"
	if endpointID == "" {
		version = "v1a,"
	}
	timestamp := Seconds.format(m.Time)
	message, err := ed25519Message(endpointID, standardPrefix(m.ID, timestamp), memoryBody{m.Body})
	if err != nil {
		return nil, err
	}
	return standardHeaders(m.ID, timestamp, version, ed25519.Sign(key, message)), nil
}
