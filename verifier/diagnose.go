package verifier

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// A Diagnosis says whether a captured request would pass, and if not, why.
type Diagnosis struct {
	// Matches is true if the signature matches the given key and body, with no correction to either.
	Matches bool
	// ID is that of the webhook's Identity, if the signature matches.
	ID string
	// Faults is empty if the request would pass.
	Faults []Refusal
}

// These reasons appear only in a Diagnosis.
const (
	// SecretMisread means that the signature matches if the secret is decoded in another way.
	SecretMisread Reason = "secret_misread"
	// BodyChanged means that the signature matches the body as it probably was before something changed it.
	BodyChanged Reason = "body_changed"
)

// DiagnoseRequest checks a request that arrived at the given time. Unlike a Verifier, it continues after
// the first fault and tries corrections for the usual mistakes. That makes it too slow for untrusted
// requests.
func DiagnoseRequest(c Config, request Request, body []byte, arrived time.Time) (Diagnosis, error) {
	if p, err := findPreset(c.Scheme); err == nil && p.mechanism.fetchesKeys() {
		return Diagnosis{}, fmt.Errorf("the %s scheme is checked with a key from its provider, and not with one of yours: "+
			"see the running gateway's log or refusals for why a request fails", p.name)
	}
	keyGuesses := guessKeys(c)
	v, err := New(c)
	if err != nil {
		// A secret that cannot be decoded may be right as text.
		if fault := findMistake(keyGuesses, request, body); fault != nil {
			return Diagnosis{Faults: fault}, nil
		}
		return Diagnosis{}, err
	}
	var d Diagnosis
	p, refusal := v.matchCaptured(request, body)
	switch {
	case refusal == nil:
		identity, _ := p.identify(memoryBody{body}) // reading memory does not fail
		d.Matches, d.ID = true, identity.ID
	case refusal.Reason != SignatureMismatch && refusal.Reason != SecretMismatch:
		return Diagnosis{Faults: []Refusal{*refusal}}, nil
	default:
		if d.Faults = findMistake(append([]keyGuess{{config: c}}, keyGuesses...), request, body); d.Faults == nil {
			d.Faults = []Refusal{*refusal}
		}
	}
	if refusal := p.CheckTime(arrived); refusal != nil {
		d.Faults = append(d.Faults, *refusal)
	}
	return d, nil
}

// findMistake tries each guess at the key with each guess at the original body. It describes the first
// combination that makes the signature match, or returns nil.
func findMistake(keyGuesses []keyGuess, request Request, body []byte) (faults []Refusal) {
	bodies := guessBodies(body)
	for _, r := range keyGuesses {
		v, err := New(r.config)
		if err != nil {
			continue
		}
		for _, b := range bodies {
			if _, refusal := v.matchCaptured(request, b.bytes); refusal != nil {
				continue
			}
			if r.advice != "" {
				faults = append(faults, Refusal{SecretMisread, r.advice})
			}
			if b.change != "" {
				faults = append(faults, Refusal{BodyChanged, "the signature matches the body " + b.change})
			}
			return faults
		}
	}
	return nil
}

// A keyGuess is a Config whose secret is decoded in another way, with the advice to give if that matches.
type keyGuess struct {
	config Config
	advice string
}

func guessKeys(c Config) (keyGuesses []keyGuess) {
	add := func(kind KeyKind, text, advice string) {
		other := c
		other.Keys, other.EndpointID = []Key{{kind, text}}, ""
		keyGuesses = append(keyGuesses, keyGuess{other, advice})
	}
	for _, key := range c.Keys {
		if key.Kind == PublicKey {
			continue
		}
		add(RawSecret, key.Text, "the sender uses the secret's text as the key: configure it as raw_secret")
		add(Secret, key.Text, "the sender decodes the secret: configure it as secret, not raw_secret")
		add(RawSecret, strings.TrimPrefix(key.Text, secretPrefix), "the sender uses the text after whsec_ as the key: configure that part as raw_secret")
		if unquoted := strings.Trim(key.Text, `"'`); unquoted != key.Text {
			add(key.Kind, unquoted, "the secret has quotes around it: remove them")
		}
		add(Secret, base64.StdEncoding.EncodeToString([]byte(key.Text+"\n")), "the sender's copy of the secret ends in a newline: remove it there")
	}
	return keyGuesses
}

// A bodyGuess is what a body may have been when it was signed. change completes the sentence "the
// signature matches the body …".
type bodyGuess struct {
	bytes  []byte
	change string
}

func guessBodies(body []byte) []bodyGuess {
	const maxInflated = 64 << 20
	trimmed, unix := bytes.TrimRight(body, "\r\n"), bytes.ReplaceAll(body, []byte("\r\n"), []byte("\n"))
	variants := []bodyGuess{
		{body, ""},
		{trimmed, "without its final newline, which was added after signing"},
		{slices.Concat(trimmed, []byte("\n")), "with one final newline, which was lost or changed after signing"},
		{unix, "with LF line ends, which became CRLF after signing"},
		{bytes.TrimRight(unix, "\n"), "with LF line ends and no final newline"},
		{bytes.ReplaceAll(unix, []byte("\n"), []byte("\r\n")), "with CRLF line ends, which became LF after signing"},
		{bytes.TrimPrefix(body, []byte("\ufeff")), "without its byte-order mark, which was added after signing"},
	}
	var compact, indented bytes.Buffer
	if json.Compact(&compact, body) == nil && json.Indent(&indented, compact.Bytes(), "", "  ") == nil {
		variants = append(variants,
			bodyGuess{compact.Bytes(), "as compact JSON: it was reformatted after signing"},
			bodyGuess{indented.Bytes(), "as JSON indented by two spaces: it was reformatted after signing"})
	}
	if r, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
		inflated, _ := io.ReadAll(io.LimitReader(r, maxInflated)) // a damaged body just does not match
		variants = append(variants, bodyGuess{inflated, "once decompressed: it was gzipped after signing, and a signature must cover the bytes on the wire"})
	}
	return variants
}
