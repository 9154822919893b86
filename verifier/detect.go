package verifier

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"
)

// DetectScheme returns the name of a preset whose signature header is in h, or "" if there is none. More
// than one may fit, because some providers use the same header name, and some send another provider's
// header beside their own. A scheme that version 0.1.0 had is then preferred, since package upgrade uses
// this on the requests that version stored.
func DetectScheme(h http.Header) (name string) {
	for _, p := range presets {
		if m := p.mechanismFor(h); m.isIn(h) && m.credential.Header != authorization {
			if p.inFirstRelease {
				return p.name
			}
			name = cmp.Or(name, p.name)
		}
	}
	return name
}

// FittingSchemes returns the presets in which a key verifies a captured request, ignoring its timestamp.
// If there are several, it keeps those whose id and event type headers the request has.
func FittingSchemes(key Key, r Request, body []byte) []string {
	return bestPresets(r, func(p *preset) bool {
		v, err := New(Config{Scheme: p.name, Keys: []Key{key}})
		if err != nil {
			return false
		}
		_, refusal := v.matchCaptured(r, body)
		return refusal == nil
	})
}

// LikelySchemes returns the presets whose signature headers the request has, in the right format. It
// checks no signature.
func LikelySchemes(r Request) []string {
	return bestPresets(r, func(p *preset) bool {
		m := p.mechanismFor(r.Header)
		if !m.isIn(r.Header) || m.credential.Header == authorization {
			return false
		}
		_, refusal := m.readEnvelope(r)
		return refusal == nil
	})
}

// bestPresets returns the names of the presets for which fits is true. Of those, it keeps the ones for
// which r has the most of the preset's id header and event type header.
func bestPresets(r Request, fits func(*preset) bool) (names []string) {
	best := 0
	for _, p := range presets {
		if !fits(p) {
			continue
		}
		m := p.mechanismFor(r.Header)
		score := min(len(r.Header[m.id.Header]), 1) + min(len(r.Header[m.eventType.Header]), 1)
		if score > best {
			best, names = score, nil
		}
		if score == best {
			names = append(names, p.name)
		}
	}
	return names
}

// withHint appends to the refusal of a malformed request the name of another preset that the request seems
// to be signed in, if there is one.
func (s *Scheme) withHint(refusal *Refusal, r Request) *Refusal {
	if refusal == nil || !refusal.Malformed() {
		return refusal
	}
	var others []string
	if !s.preset.mechanismFor(r.Header).isIn(r.Header) {
		if others = LikelySchemes(r); len(others) == 0 {
			others = strings.Fields(DetectScheme(r.Header))
		}
	} else if refusal.Reason == MalformedHeader {
		others = LikelySchemes(r)
	}
	if len(others) > 0 && !slices.Contains(others, s.Name()) {
		refusal.Detail += "; the request is signed in the " + strings.Join(others, " or ") + " scheme"
	}
	return refusal
}

// matchCaptured checks the signature of a request whose body is in memory. It ignores the timestamp's age.
func (v *Verifier) matchCaptured(r Request, body []byte) (Pending, *Refusal) {
	p, refusal := v.read(r, time.Time{})
	if refusal == nil {
		refusal = p.precheck()
	}
	if refusal != nil {
		return p, v.withHint(refusal, r)
	}
	refusal, err := p.match(context.Background(), memoryBody{body})
	if err != nil { // reading memory does not fail
		refusal = refuse(ProviderUnavailable, "%v", ErrProviderUnavailable)
	}
	return p, refusal
}
