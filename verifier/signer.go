package verifier

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A Message is a webhook to be signed. Each scheme uses the parts it has a
// place for.
type Message struct {
	ID   string
	Time time.Time
	Body []byte
}

// Sign returns the headers with which a sender of the named scheme would send
// m. The key is a Secret or a RawSecret.
func Sign(schemeName string, key Key, m Message) ([]Header, error) {
	s, err := findScheme(schemeName)
	if err != nil {
		return nil, err
	}
	if key.Text == "" || key.Kind == PublicKey {
		return nil, errors.New("signing needs a secret")
	}
	secret, err := hmacKey(s, key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key.Kind, err)
	}
	timestamp := strconv.FormatInt(m.Time.Unix(), 10)
	mac, err := hashOf(hmac.New(sha256.New, secret), s.signedPrefix(m.ID, timestamp), pieces{m.Body})
	if err != nil {
		return nil, err
	}
	return s.write(m.ID, timestamp, s.encode(mac)), nil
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
	timestamp := strconv.FormatInt(m.Time.Unix(), 10)
	message, err := ed25519Message(endpointID, standardPrefix(m.ID, timestamp), pieces{m.Body})
	if err != nil {
		return nil, err
	}
	signature := ed25519.Sign(key, message)
	return schemes[Standard].write(m.ID, timestamp, version+base64.StdEncoding.EncodeToString(signature)), nil
}
