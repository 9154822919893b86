package verifier

import (
	"cmp"
	"context"
	"crypto/hmac"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
)

// A headerFormat reads and writes the headers that an [HMAC] describes. Discord, SendGrid and PayPal sign
// with a private key and not with an HMAC, but their headers have the same layout, so they use it too.
type headerFormat struct {
	HMAC
	template template
	encoding encoding
	// These header names are in canonical form. The ones in HMAC are as the provider spells them.
	headers                   []string
	idHeader, timestampHeader string
}

// mechanism returns a mechanism that reads these headers. The caller must add a key parser, verify and
// sign.
func (f *headerFormat) mechanism() *mechanism {
	return &mechanism{
		headers: f.headers, timeFormat: f.TimeFormat, signsURL: f.template.has(urlPart), signsID: f.template.has(idPart),
		id: f.ID.canonical(), eventType: f.Type.canonical(), read: f.read,
		precheck: func(_ *Verifier, e envelope) *Refusal {
			if len(e.signatures) == 0 {
				return noUsableSignature()
			}
			return nil
		},
	}
}

func (f *headerFormat) read(r Request) (e envelope, refusal *Refusal) {
	if refusal = f.readSignatures(r.Header, &e); refusal == nil && f.timestampHeader != "" {
		e.timestamp, refusal = required(r.Header, f.timestampHeader)
	}
	if refusal == nil && f.idHeader != "" && f.template.has(idPart) {
		e.id, refusal = required(r.Header, f.idHeader)
	}
	if refusal == nil && f.template.has(timestampPart) {
		refusal = e.setTime(e.timestamp, f.TimeFormat)
	}
	if refusal != nil {
		return envelope{}, refusal
	}
	if delimiter := f.template.idDelimiter(); delimiter != "" && strings.Contains(e.id, delimiter) {
		return envelope{}, refuse(MalformedHeader, "the id holds %q, so the signature does not tell where the id ends", delimiter)
	}
	e.before, e.after = f.fill(e.id, e.timestamp, r.Method, r.URL)
	return e, nil
}

func (f *headerFormat) fill(id, timestamp, method, url string) (before, after string) {
	if f.rewriteURL != nil {
		url = f.rewriteURL.Replace(url)
	}
	return f.template.fill(id, timestamp, method, url)
}

func (f *headerFormat) readSignatures(h http.Header, e *envelope) *Refusal {
	found := false
	for _, name := range f.headers {
		if len(h[name]) == 0 {
			continue
		}
		found = true
		value, refusal := requiredAfter(h, name, f.Prefix, "…")
		switch {
		case refusal != nil && refusal.Reason != MalformedHeader:
			return refusal
		case refusal == nil && f.Separator != "":
			return f.readFields(name, value, e)
		}
		signature, err := f.encoding.decode(value)
		if refusal != nil || err != nil {
			return malformed(name, f.form())
		}
		e.signatures = append(e.signatures, signature)
	}
	if !found {
		return missing(f.headers[0])
	}
	return nil
}

// readFields reads a list of key=value that holds any number of signatures, and
// perhaps one timestamp and one id. Other keys are skipped.
func (f *headerFormat) readFields(name, list string, e *envelope) *Refusal {
	times, ids, others := 0, 0, 0
	for field := range strings.SplitSeq(list, f.Separator) {
		key, value, ok := strings.Cut(strings.TrimSpace(field), "=")
		switch {
		case !ok || key == "":
		case key == f.Timestamp.Field:
			e.timestamp, times = value, times+1
		case key == f.ID.Field:
			e.id, ids = value, ids+1
		default:
			others++
			if signature, err := f.encoding.decode(value); key == f.SignatureKey && err == nil {
				e.signatures = append(e.signatures, signature)
			}
		}
	}
	switch {
	case times > 1:
		return refuse(RepeatedHeader, "the %s header gives its timestamp %d times", strings.ToLower(name), times)
	case ids > 1:
		return refuse(RepeatedHeader, "the %s header gives its id %d times", strings.ToLower(name), ids)
	case others == 0, f.Timestamp.Field != "" && times == 0, f.ID.Field != "" && e.id == "" && f.template.has(idPart):
		return malformed(name, f.form())
	}
	return nil
}

// form describes the value of the signature header for a refusal, as in "t=<seconds>,v1=<hex>".
func (f *headerFormat) form() string {
	return f.value("<id>", "<"+string(f.TimeFormat)+">", "<"+f.Encoding+">")
}

// value returns the value of the signature header.
func (f *headerFormat) value(id, timestamp, signature string) string {
	if f.Separator == "" {
		return f.Prefix + signature
	}
	value := f.Prefix
	if f.ID.Field != "" {
		value += f.ID.Field + "=" + id + f.Separator
	}
	if f.Timestamp.Field != "" {
		value += f.Timestamp.Field + "=" + timestamp + f.Separator
	}
	return value + f.SignatureKey + "=" + signature
}

func (f *headerFormat) verifyHMAC(_ context.Context, p *Pending, body Body) (*Refusal, error) {
	if refusal, err := mismatchUnless(p.matchesMAC(hashes[f.Hash], body)); refusal != nil || err != nil || f.Timestamp.Body == "" {
		return refusal, err
	}
	timestamp := valueAt(body.Open(), f.Timestamp.Body)
	return p.envelope.setTimeFromBody(cmp.Or(timestamp.text(), timestamp.number()), f.TimeFormat), nil
}

func (f *headerFormat) signHMAC(secret []byte, d Draft) (signed Signed, err error) {
	timestamp := f.TimeFormat.format(d.Time)
	if f.template.has(urlPart) && d.URL == "" {
		return signed, ErrNeedsURL
	}
	if path := f.Timestamp.Body; path != "" && !valueAt(memoryBody{d.Body}.Open(), path).exists() {
		if d.Body, err = f.withTimestamp(d.Body, timestamp); err != nil {
			return signed, err
		}
	}
	before, after := f.fill(d.ID, timestamp, cmp.Or(d.Method, http.MethodPost), d.URL)
	mac, err := hashOf(hmac.New(hashes[f.Hash], secret), before, memoryBody{d.Body}, after)
	return d.signed(f.write(d.ID, timestamp, mac)...), err
}

// withTimestamp adds the timestamp to a body that lacks it.
func (f *headerFormat) withTimestamp(body []byte, timestamp string) ([]byte, error) {
	switch path := f.Timestamp.Body; {
	case strings.Contains(path, "."):
		return nil, errors.New("the body needs its timestamp at " + path)
	case f.TimeFormat == RFC3339:
		return withField(body, path, timestamp)
	default:
		return withField(body, path, json.Number(timestamp))
	}
}

func (f *headerFormat) write(id, timestamp string, signature []byte) (headers []Header) {
	if f.ID.Header != "" {
		headers = append(headers, Header{f.ID.Header, id})
	}
	if f.Timestamp.Header != "" {
		headers = append(headers, Header{f.Timestamp.Header, timestamp})
	}
	return append(headers, Header{f.Header, f.value(id, timestamp, f.encoding.encode(signature))})
}
