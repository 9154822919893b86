package verifier

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"
)

const defaultMaxBody = 5 << 20

// A Scheme is a Config without its keys, checked and compiled. It is safe for concurrent use.
type Scheme struct {
	preset *preset
	// definition is the settings of scheme hmac or scheme token as text, by which Fingerprint tells two such
	// schemes apart.
	definition  string
	window      timeWindow
	endpointID  string
	verifyToken string
	audience    []string
	// provider is nil unless the scheme fetches its keys.
	provider *provider
}

// NewScheme checks and compiles c, and ignores its Keys. An error names the setting at fault.
func NewScheme(c Config) (*Scheme, error) {
	s := &Scheme{endpointID: c.EndpointID, verifyToken: c.VerifyToken, audience: strings.Fields(strings.Join(c.Audience, " "))}
	var err error
	if s.preset, s.definition, err = presetOf(c); err != nil {
		return nil, err
	}
	switch m := s.preset.mechanism; {
	case c.Tolerance < 0:
		return nil, errors.New("tolerance must be a positive duration, such as 5m")
	case strings.Contains(c.EndpointID, "."):
		return nil, errors.New("endpoint_id cannot contain '.'; use the id that the sender shows for this endpoint")
	case c.EndpointID != "" && s.Name() != Standard:
		return nil, fmt.Errorf("endpoint_id has no effect in the %s scheme: remove it", s.Name())
	case c.VerifyToken != "" && !s.preset.takesVerifyToken:
		return nil, fmt.Errorf("verify_token has no effect in the %s scheme: remove it", s.Name())
	case c.DedupeOff && m.signsID && m.covers == noBody:
		return nil, fmt.Errorf("the %s scheme signs a token and not the body, so with dedupe off one captured request "+
			"would let any body through: remove dedupe off", s.Name())
	case !m.fetchesKeys() && len(s.audience) > 0:
		return nil, fmt.Errorf("audience has no effect in the %s scheme: remove it", s.Name())
	case m.fetchesKeys():
		if err := m.parseAudience(s.audience); err != nil {
			return nil, fmt.Errorf("the %s scheme has one key for all its customers, so it needs %w", s.Name(), err)
		}
		s.provider = newProvider(c)
	}
	tolerance := cmp.Or(c.Tolerance, DefaultTolerance)
	s.window = timeWindow{past: tolerance, future: tolerance}
	if c.Tolerance == 0 && !c.DedupeOff && !s.preset.renewsTime {
		s.window.past += s.preset.retries
	}
	return s, nil
}

// presetOf returns the preset that c names, or makes one of the scheme that it describes.
func presetOf(c Config) (p *preset, definition string, err error) {
	p = &preset{name: c.Scheme}
	switch {
	case c.HMAC != nil && c.Scheme != hmacScheme, c.Token != nil && c.Scheme != tokenScheme:
		return nil, "", fmt.Errorf("scheme %s takes no settings: only hmac and token do, each its own", cmp.Or(c.Scheme, Standard))
	case c.Scheme == hmacScheme:
		described := cmp.Or(c.HMAC, &HMAC{})
		definition = fmt.Sprintf("%#v", described.withDefaults())
		p.mechanism, err = described.compile()
	case c.Scheme == tokenScheme:
		described := cmp.Or(c.Token, &Token{})
		definition = fmt.Sprintf("%#v", *described)
		p.mechanism, err = described.compile()
	default:
		p, err = findPreset(c.Scheme)
		return p, "", err
	}
	if err != nil {
		return nil, "", fmt.Errorf("scheme %s: %w", c.Scheme, err)
	}
	return p, definition, nil
}

// Name returns the preset's name, or "hmac" or "token".
func (s *Scheme) Name() string { return s.preset.name }

// Tolerance is how far a timestamp may be behind the clock, or 0 if the scheme
// signs no timestamp.
func (s *Scheme) Tolerance() time.Duration {
	if s.preset.mechanism.timeFormat == "" {
		return 0
	}
	return s.window.past
}

// Replayable returns for how long one signed timestamp is accepted, and so for how long a captured request
// could be replayed. An id must be remembered for at least that long. It returns 0 if the scheme signs no
// timestamp.
func (s *Scheme) Replayable() time.Duration {
	if s.Tolerance() == 0 {
		return 0
	}
	return min(s.window.past, math.MaxInt64/2) + min(s.window.future, math.MaxInt64/2)
}

// Retries returns the time from the provider's first attempt at a webhook to its last, or 0 if that is not
// known.
func (s *Scheme) Retries() time.Duration { return s.preset.retries }

// DefaultMaxBody is a body limit, in bytes, that suits the scheme's provider.
func (s *Scheme) DefaultMaxBody() int64 { return cmp.Or(s.preset.maxBody, defaultMaxBody) }

// SignsURL reports whether the proof depends on the URL that the sender used.
func (s *Scheme) SignsURL() bool { return s.preset.mechanism.signsURL }

// Credential returns the header or query parameter that holds a proof which would be valid for any other
// body, such as a password. It is empty if the scheme has no such header or parameter.
func (s *Scheme) Credential() Location { return s.preset.mechanism.credential }

// Secrets returns where a request may contain a secret that must be kept out of logs: the Credential, or
// the verify token of Meta's handshake.
func (s *Scheme) Secrets() Location {
	if s.preset.takesVerifyToken {
		return Location{Query: metaVerifyToken}
	}
	return s.Credential()
}

// Acknowledgement returns the status with which the gateway itself accepts a
// webhook: the one that the sender insists on, or else usual.
func (s *Scheme) Acknowledgement(usual int) int { return cmp.Or(s.preset.acknowledge, usual) }

// WantsEmptyRefusals reports whether the answer to a request that does not verify must have no body.
func (s *Scheme) WantsEmptyRefusals() bool { return s.preset.emptyRefusals }

// RefusalStatus returns the status for a refusal, and the WWW-Authenticate
// header that goes with it, if any.
func (s *Scheme) RefusalStatus(r *Refusal) (status int, authenticate string) {
	if authenticate = s.preset.mechanism.authenticate; r.Malformed() && !s.preset.always401 && authenticate == "" {
		return http.StatusBadRequest, ""
	}
	return http.StatusUnauthorized, authenticate
}
