package verifier

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

const hmacScheme = "hmac"

// HMAC describes a scheme whose signature is an HMAC in a header.
type HMAC struct {
	// The header that holds the signature. Required.
	Header string `json:"header,omitempty"`
	// What the header's value starts with, such as "sha256=". Default: nothing.
	Prefix string `json:"prefix,omitempty"`

	// What separates the fields of a header such as "t=…,v1=…". Default: the header
	// is one signature.
	Separator string `json:"separator,omitempty"`
	// The key of the fields that are signatures, such as v1. Required with Separator.
	SignatureKey string `json:"signature_key,omitempty"`

	// sha1, sha256 or sha512. Default: sha256.
	Hash string `json:"hash,omitempty"`
	// How a signature is written: hex or base64. Default: hex.
	Encoding string `json:"encoding,omitempty"`
	// How a secret is read: text, hex or base64. Default: text.
	Key string `json:"key,omitempty"`

	// What is signed: text with {body}, and any of {timestamp}, {id}, {method} and
	// {url}. Default: {body}.
	Signs string `json:"signs,omitempty"`

	// Where the time of signing is. Signs must cover it. Default: there is none.
	Timestamp Location `json:"timestamp,omitzero"`
	// seconds, milliseconds or rfc3339. Default: seconds.
	TimeFormat TimeFormat `json:"time_format,omitempty"`
	// Where the webhook's id is. Default: there is none.
	ID Location `json:"id,omitzero"`
	// Where the event type is. Default: there is none.
	Type Location `json:"type,omitzero"`

	// moreHeaders are further signature headers, for a provider that sends one for each of its keys.
	moreHeaders []string
	// rewriteURL changes the URL as the sender does before it signs.
	rewriteURL *strings.Replacer
}

var hashes = map[string]hashFunc{"sha1": sha1.New, "sha256": sha256.New, "sha512": sha512.New}

// An encoding is how a signature is written.
type encoding struct {
	encode func([]byte) string
	decode func(string) ([]byte, error)
}

var encodings = map[string]encoding{
	"hex":    {hex.EncodeToString, hex.DecodeString},
	"base64": {base64.StdEncoding.EncodeToString, base64.StdEncoding.Strict().DecodeString},
}

var secretParsers = map[string]func(string) ([]byte, error){
	"text":   textSecret,
	"hex":    encodedSecret("hex", hex.DecodeString),
	"base64": encodedSecret("base64", decodeBase64),
}

func encodedSecret(name string, decode func(string) ([]byte, error)) func(string) ([]byte, error) {
	return func(text string) ([]byte, error) {
		secret, err := decode(text)
		if err != nil || len(secret) == 0 {
			return nil, fmt.Errorf("this scheme's secret is %s, and this is not (use raw_secret if the text itself is the key)", name)
		}
		return secret, nil
	}
}

func (h HMAC) withDefaults() HMAC {
	h.Hash, h.Encoding, h.Key, h.Signs = cmp.Or(h.Hash, "sha256"), cmp.Or(h.Encoding, "hex"), cmp.Or(h.Key, "text"), cmp.Or(h.Signs, bodyPart)
	if h.Timestamp != (Location{}) {
		h.TimeFormat = cmp.Or(h.TimeFormat, Seconds)
	}
	return h
}

func (h HMAC) check() error {
	switch {
	case h.Header == "":
		return errors.New("header is required: name the header that holds the signature")
	case (h.Separator == "") != (h.SignatureKey == ""):
		return errors.New("fields needs a separator and the key of the signature, as in fields , v1")
	case strings.Contains(h.Separator+h.SignatureKey+h.Timestamp.Field+h.ID.Field, "="):
		return errors.New("fields are key=value, so neither the separator nor a key can contain '='")
	case h.SignatureKey != "" && (h.SignatureKey == h.Timestamp.Field || h.SignatureKey == h.ID.Field),
		strings.EqualFold(h.Header, h.Timestamp.Header), strings.EqualFold(h.Header, h.ID.Header):
		return errors.New("timestamp and id each need a header or a field that is not the signature's")
	case hashes[h.Hash] == nil:
		return fmt.Errorf("hash %q is unknown: use sha1, sha256 or sha512", h.Hash)
	case encodings[h.Encoding].decode == nil:
		return fmt.Errorf("encoding %q is unknown: use hex or base64", h.Encoding)
	case secretParsers[h.Key] == nil:
		// The value is not quoted, as it may be the secret.
		return errors.New("key says how the secret is read, and is text, hex or base64: give the secret itself in secret")
	case h.Timestamp == Location{} && h.TimeFormat != "":
		return errors.New("time_format has no effect without timestamp")
	case !slices.Contains([]TimeFormat{"", Seconds, Milliseconds, RFC3339}, h.TimeFormat):
		return fmt.Errorf("timestamp: the format %q is unknown: use seconds, milliseconds or rfc3339", h.TimeFormat)
	}
	hasFields := h.Separator != ""
	return cmp.Or(inHeader(h.Header).check("header", false), h.Timestamp.check("timestamp", hasFields),
		h.ID.check("id", hasFields), h.Type.check("type", false))
}

// checkCoverage checks the template against the locations of the timestamp and the id. A timestamp outside
// the body must be signed, and the template can name only a timestamp or an id that is outside the body.
func (h HMAC) checkCoverage(t template) error {
	outsideBody := func(l Location) bool { return l.Header != "" || l.Field != "" }
	switch {
	case outsideBody(h.Timestamp) && !t.has(timestampPart):
		return errors.New(`signs does not cover the timestamp, so anyone could renew it: write it in, as in signs "{timestamp}.{body}", or remove timestamp`)
	case t.has(timestampPart) && !outsideBody(h.Timestamp):
		return errors.New("signs has {timestamp}, which needs timestamp header <name> or timestamp field <key>; {body} covers one that is in the body")
	case t.has(idPart) && !outsideBody(h.ID):
		return errors.New("signs has {id}, which needs id header <name> or id field <key>; {body} covers one that is in the body")
	}
	return nil
}

// format checks h, and prepares it for reading and writing headers.
func (h HMAC) format() (*headerFormat, error) {
	h = h.withDefaults()
	if err := h.check(); err != nil {
		return nil, err
	}
	t, err := parseTemplate(h.Signs)
	if err != nil {
		return nil, fmt.Errorf("signs: %w", err)
	}
	f := &headerFormat{HMAC: h, template: t, encoding: encodings[h.Encoding],
		idHeader: h.ID.canonical().Header, timestampHeader: h.Timestamp.canonical().Header}
	for _, name := range append([]string{h.Header}, h.moreHeaders...) {
		f.headers = append(f.headers, http.CanonicalHeaderKey(name))
	}
	return f, h.checkCoverage(t)
}

func (h HMAC) compile() (*mechanism, error) {
	f, err := h.format()
	if err != nil {
		return nil, err
	}
	m := f.mechanism()
	m.parseSecret, m.verify, m.sign = secretParsers[f.Key], f.verifyHMAC, f.signHMAC
	return m, nil
}
