package verifier

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/url"
	"strings"
)

// mailgun verifies Mailgun's webhooks. Mailgun signs a timestamp and a random token, and no part of the
// event. The token is used as the id, so that a captured signature cannot be used a second time.
var mailgun = &mechanism{
	covers: noBody, timeFormat: Seconds, signsID: true, eventType: inBody("event-data.event"),
	parseSecret: textSecret, verify: verifyMailgun, sign: signMailgun,
}

// A mailgunProof is the "signature" object of a JSON event, or the same fields of the form that a Mailgun
// route posts.
type mailgunProof struct {
	Timestamp string `json:"timestamp"`
	Token     string `json:"token"`
	Signature string `json:"signature"`
	// Parent is a second signature that a subaccount's webhooks have, made with the key of the primary
	// account.
	Parent string `json:"parent-signature,omitempty"`
}

func (m *mailgunProof) read(ctx context.Context, contentType string, body Body) (*Refusal, error) {
	fields := map[string]*string{"timestamp": &m.Timestamp, "token": &m.Token, "signature": &m.Signature, "parent-signature": &m.Parent}
	switch kind, boundary := mediaType(contentType); kind {
	case multipartForm:
		return readParts(ctx, body, boundary, fields)
	case urlEncodedForm:
		return withForm(ctx, body, func(form url.Values) {
			for name, to := range fields {
				*to = strings.Clone(form.Get(name)) // or it would keep the whole body in memory
			}
		})
	}
	rules := jsonFields{}
	for name, to := range fields {
		rules[name] = jsonScalar(to)
	}
	return parseStrictJSON(ctx, body, "JSON with one signature object", jsonObject(jsonFields{"signature": jsonObject(rules)}))
}

func verifyMailgun(ctx context.Context, p *Pending, body Body) (*Refusal, error) {
	var proof mailgunProof
	if refusal, err := proof.read(ctx, p.request.Header.Get("Content-Type"), body); refusal != nil || err != nil {
		return refusal, err
	}
	if proof.Token == "" || proof.Signature == "" || len(proof.Token)+len(proof.Signature)+len(proof.Parent) > maxPartValue {
		return refuse(MalformedBody, "the body does not have Mailgun's timestamp, token and signature"), nil
	}
	if refusal := p.envelope.setTimeFromBody(proof.Timestamp, Seconds); refusal != nil {
		return refusal, nil
	}
	p.envelope.id = proof.Token
	// A signature that is not hex matches nothing, so the errors can be ignored.
	own, _ := hex.DecodeString(proof.Signature)
	parent, _ := hex.DecodeString(proof.Parent)
	return mismatchUnless(p.verifier.matchesText(sha256.New, proof.Timestamp+proof.Token, own, parent), nil)
}

func signMailgun(secret []byte, d Draft) (signed Signed, err error) {
	proof := mailgunProof{Timestamp: Seconds.format(d.Time), Token: d.ID}
	proof.Signature = hex.EncodeToString(macOf(sha256.New, secret, proof.Timestamp+proof.Token))
	switch kind, _ := mediaType(d.ContentType); kind {
	case multipartForm:
		err = errors.New("a multipart form cannot be signed: use JSON or " + urlEncodedForm)
	case urlEncodedForm:
		fields := url.Values{"timestamp": {proof.Timestamp}, "token": {proof.Token}, "signature": {proof.Signature}}
		d.Body = append([]byte(fields.Encode()+"&"), d.Body...)
	default:
		d.Body, err = withField(d.Body, "signature", proof)
	}
	return d.signed(), err
}
