package verifier

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
)

// An Identity distinguishes a verified webhook from the sender's other webhooks. Two requests with equal
// ID and BodyDigest are copies of one webhook, unless the ID is empty.
type Identity struct {
	// ID is the sender's id for the webhook. If it gave none, ID is the SHA-256
	// of the signed content, in hex, where that includes a time. Otherwise it is
	// empty, because two honest webhooks can have equal bodies.
	ID string
	// BodyDigest is the SHA-256 of the body, if the signature does not cover ID.
	// The same ID with another body is then another webhook.
	BodyDigest []byte
	// ContentID is the SHA-256 of the signed content, in hex, if that includes a time
	// and does not cover ID. A request with the same ContentID is a replay under any ID.
	ContentID string
}

// identify returns the Identity of a request whose proof has matched.
func (p Pending) identify(body Body) (identity Identity, err error) {
	m, e := p.mechanism, p.envelope
	identity.ID = p.verifier.preset.idOf(m, e, body)
	if identity.ID != "" && m.idIsSigned() {
		return identity, nil
	}
	var contentID string
	if m.timeFormat != "" {
		signed := body
		if m.covers != wholeBody {
			signed = memoryBody{}
		}
		digest, err := hashOf(sha256.New(), e.before, signed, e.after)
		if err != nil {
			return identity, err
		}
		contentID = hex.EncodeToString(digest)
	}
	if identity.ID == "" {
		return Identity{ID: contentID}, nil
	}
	identity.ContentID = contentID
	identity.BodyDigest, err = hashOf(sha256.New(), "", body, "")
	return identity, err
}

// idOf returns the id that the sender gave, or "".
func (p *preset) idOf(m *mechanism, e envelope, body Body) string {
	if e.id != "" || m.id.Body == "" {
		return e.id
	}
	value := valueAt(body.Open(), m.id.Body)
	// Version 0.1.0 ignored a numeric id, and stores remember ids as that version read them.
	if p.inFirstRelease {
		return value.text()
	}
	return cmp.Or(value.text(), value.number())
}

// SentID returns the id that a request carries, without verifying it.
func SentID(schemeName string, h http.Header, body []byte) string {
	p, err := findPreset(schemeName)
	if err != nil {
		return ""
	}
	m := p.mechanismFor(h)
	e, _ := m.readEnvelope(Request{Header: h})
	return p.idOf(m, e, memoryBody{body})
}
