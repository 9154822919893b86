package verifier

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
)

// An Identity tells a verified webhook from the sender's others. Two requests
// with equal identities are copies of one webhook, unless their ID is empty.
type Identity struct {
	// ID is the sender's id for the webhook. If it gave none, ID is the SHA-256
	// of the signed content, in hex, where that includes a time. Otherwise it is
	// empty, because two honest webhooks can have equal bodies.
	ID string
	// BodyDigest is the SHA-256 of the body, if the signature does not cover ID.
	// The same ID with another body is then another webhook.
	BodyDigest []byte
}

// identify returns the Identity of a request whose signature has matched.
// prefix is what was signed ahead of the body.
func (p Pending) identify(prefix string, body Body) (identity Identity, err error) {
	s := p.verifier.scheme
	identity.ID = p.envelope.id
	if s.idField != "" {
		identity.ID = topLevelString(body.Open(), s.idField)
	}
	switch {
	case identity.ID == "" && s.timed:
		var digest []byte
		digest, err = hashOf(sha256.New(), prefix, body)
		identity.ID = hex.EncodeToString(digest)
	case identity.ID != "" && !s.signsID:
		identity.BodyDigest, err = hashOf(sha256.New(), "", body)
	}
	return identity, err
}

// topLevelString returns a string field of a JSON object, or "" if body is not
// such an object. It stops at the field, and unlike json.Unmarshal it does not
// take "ID" for "id".
func topLevelString(body io.Reader, field string) string {
	decoder := json.NewDecoder(body)
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return ""
	}
	var value json.RawMessage
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			return ""
		}
		var text string
		if name == field && json.Unmarshal(value, &text) == nil {
			return text
		}
	}
	return ""
}
