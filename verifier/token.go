package verifier

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const tokenScheme = "token"

// Token describes a scheme whose proof is the secret itself.
type Token struct {
	// The header that holds the secret. Required without Query.
	Header string `json:"header,omitempty"`
	// What the header's value starts with. A space may follow it, as after Bearer. Default: nothing.
	Prefix string `json:"prefix,omitempty"`
	// The parameter of the URL that holds the secret, in place of a header.
	Query string `json:"query,omitempty"`

	// Where the webhook's id is. Default: there is none.
	ID Location `json:"id,omitzero"`
	// Where the event type is. Default: there is none.
	Type Location `json:"type,omitzero"`
}

func (t Token) compile() (*mechanism, error) {
	switch {
	case (t.Header == "") == (t.Query == ""):
		return nil, errors.New("it needs either header or query, to say where the secret is")
	case t.Prefix != "" && t.Header == "":
		return nil, errors.New("prefix has no effect without header")
	case t.Header != "" && (strings.EqualFold(t.Header, t.ID.Header) || strings.EqualFold(t.Header, t.Type.Header)):
		return nil, errors.New("id and type are stored and logged, so they cannot be in the secret's header")
	}
	if err := cmp.Or(inHeader(t.Header).check("header", false), t.ID.check("id", false), t.Type.check("type", false)); err != nil {
		return nil, err
	}
	m := &mechanism{
		credential: Location{Header: t.Header, Query: t.Query}.canonical(), covers: noBody, id: t.ID.canonical(), eventType: t.Type.canonical(),
		parseSecret: textSecret, precheck: compareToken, read: t.readQuery, sign: t.sign,
	}
	if name := m.credential.Header; name != "" {
		m.headers = []string{name}
		m.read = func(r Request) (envelope, *Refusal) {
			token, refusal := requiredAfter(r.Header, name, t.Prefix, "<secret>")
			return envelope{signatures: [][]byte{[]byte(strings.TrimLeft(token, " "))}}, refusal
		}
	}
	return m, nil
}

func (t Token) readQuery(r Request) (envelope, *Refusal) {
	switch tokens := r.query()[t.Query]; {
	case len(tokens) > 1:
		return envelope{}, refuse(RepeatedHeader, "the URL has the parameter %s %d times", t.Query, len(tokens))
	case len(tokens) == 0 || tokens[0] == "":
		return envelope{}, refuse(MissingHeader, "the URL's parameter %s is missing or empty", t.Query)
	default:
		return envelope{signatures: [][]byte{[]byte(tokens[0])}}, nil
	}
}

func (t Token) sign(secret []byte, d Draft) (Signed, error) {
	var headers []Header
	if t.ID.Header != "" {
		headers = append(headers, Header{t.ID.Header, d.ID})
	}
	switch {
	case strings.EqualFold(t.Header, authorization) && httpguts.ValidHeaderFieldName(t.Prefix): // one word, such as Bearer
		headers = append(headers, Header{t.Header, t.Prefix + " " + string(secret)})
	case t.Header != "":
		headers = append(headers, Header{t.Header, t.Prefix + string(secret)})
	case d.URL == "":
		return Signed{}, ErrNeedsURL
	default:
		d.URL = withParameter(d.URL, t.Query, string(secret))
	}
	return d.signed(headers...), nil
}

// HasSecret reports whether a request has one of v's secrets, in the header or parameter where its sender puts it.
func (v *Verifier) HasSecret(r Request) bool {
	if v.preset.takesVerifyToken {
		return v.isVerifyToken(r.query().Get(metaVerifyToken))
	}
	e, refusal := v.preset.mechanism.readEnvelope(r)
	return refusal == nil && slices.ContainsFunc(e.signatures, v.isSecret)
}

func compareToken(v *Verifier, e envelope) *Refusal {
	if !v.isSecret(e.signatures[0]) {
		return secretMismatch()
	}
	return nil
}

func secretMismatch() *Refusal {
	return refuse(SecretMismatch, "the secret in the request is not one that is configured")
}

func (v *Verifier) isSecret(text []byte) (found bool) {
	for _, key := range v.secrets {
		found = sameSecret(key.secret, text) || found
	}
	return found
}

// sameSecret compares the SHA-256 digests of two secrets in constant time, so that its duration reveals
// nothing of a secret, not even the length.
func sameSecret(a, b []byte) bool {
	digestA, digestB := sha256.Sum256(a), sha256.Sum256(b)
	return subtle.ConstantTimeCompare(digestA[:], digestB[:]) == 1
}

// basicAuth is HTTP Basic authentication, where the secret is user:password.
func basicAuth(eventType Location) *mechanism {
	const prefix = "Basic "
	return &mechanism{
		headers: []string{authorization}, credential: inHeader(authorization), covers: noBody, eventType: eventType,
		// Some senders give their password only when they are asked for it.
		authenticate: `Basic realm="webhooks"`,
		parseSecret: func(text string) ([]byte, error) {
			if !strings.Contains(text, ":") || text == ":" {
				return nil, errors.New("the secret of Basic authentication is user:password")
			}
			return []byte(text), nil
		},
		read: func(r Request) (envelope, *Refusal) {
			encoded, refusal := requiredAfter(r.Header, authorization, prefix, "<base64>")
			credentials, err := base64.StdEncoding.DecodeString(encoded)
			if refusal == nil && err != nil {
				refusal = malformed(authorization, prefix+"<base64>")
			}
			return envelope{signatures: [][]byte{credentials}}, refusal
		},
		precheck: compareToken,
		sign: func(secret []byte, d Draft) (Signed, error) {
			return d.signed(Header{authorization, prefix + base64.StdEncoding.EncodeToString(secret)}), nil
		},
	}
}
