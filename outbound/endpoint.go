package outbound

import (
	"net/url"
	"slices"
	"strings"
	"time"
)

// A Kind says who made an endpoint, and so which rules it is under.
type Kind string

const (
	// Customer endpoints come from the API or the portal. Their URLs are hostile input.
	Customer Kind = "customer"
	// Declared endpoints come from the config, which alone can edit them.
	Declared Kind = "declared"
	// Notify is the endpoint that gets the operational events.
	Notify Kind = "notify"
	// FormerQueue is a webhook_queue as schema 1 stored it. Nothing is sent to it:
	// package upgrade moves its deliveries away, and then deletes it.
	FormerQueue Kind = "queue"
)

// Internal reports whether endpoints of this kind are the gateway's own, which
// neither failure nor the API can disable.
func (k Kind) Internal() bool { return k == Notify }

// A DisabledReason says why nothing is sent to an endpoint.
type DisabledReason string

// The reasons. An enabled endpoint has none.
const (
	Enabled         DisabledReason = ""
	DisabledManual  DisabledReason = "manual"
	DisabledGone    DisabledReason = "gone"
	DisabledFailing DisabledReason = "failing"
	// DisabledRemoved is for an endpoint that was taken out of the config.
	DisabledRemoved DisabledReason = "removed"
)

// An Endpoint is a URL that gets an application's messages.
type Endpoint struct {
	ID, Application ID
	UID             string // empty if it has none
	Kind            Kind
	URL             string // without credentials; see SetURL
	Disabled        DisabledReason
	Options
	Secrets Secrets

	// Epoch grows when the endpoint is re-enabled or moved. Attempts from an
	// earlier epoch say nothing of its health.
	Epoch    int64
	Revision int64
	Updated  time.Time
}

// Options are an endpoint's settings that need no secrecy.
type Options struct {
	Description string `json:"description,omitempty"`
	// EventTypes and Channels are filters. An empty one lets everything through.
	EventTypes []string `json:"event_types,omitempty"`
	Channels   []string `json:"channels,omitempty"`
	// ThrottleRate is the most attempts in a second, or 0 for no limit.
	ThrottleRate int               `json:"throttle_rate,omitempty"`
	Metadata     map[string]string `json:"metadata,omitempty"`
	// Ordered makes the endpoint get one message at a time, in the order of their publication.
	Ordered bool `json:"ordered,omitempty"`
	// Timeout replaces that of the settings, unless it is 0.
	Timeout time.Duration `json:"timeout,omitempty"`
	// HasLegacySecret tells whether there is one, to callers that do not get the Secrets.
	HasLegacySecret bool `json:"has_legacy_secret,omitempty"`
	// ResumeAfter is set in a cluster, from an endpoint's removal from the config
	// until just after its return. Deliveries that were held after this time, on
	// the steady clock, are sent when it returns.
	ResumeAfter time.Time `json:"resume_after,omitzero"`
}

// Secrets is the part of an endpoint that encryption_key protects.
type Secrets struct {
	// Keys are the whsec_ signing secrets, newest first.
	Keys []Key `json:"keys,omitempty"`
	// Basic is the "user:password" that came in the URL.
	Basic []byte `json:"basic,omitempty"`
	// Headers go out with every attempt.
	Headers map[string]string `json:"headers,omitempty"`
	// Legacy is the secret of the legacy signature. See SetLegacySecret.
	Legacy string `json:"legacy,omitempty"`
	TLS    TLS    `json:"tls,omitzero"`
	OAuth  OAuth  `json:"oauth,omitzero"`
}

// MaxTimeout is the longest timeout that one endpoint can be given.
const MaxTimeout = time.Minute

// SetLegacySecret sets the secret of the legacy signature. An empty one removes it.
func (e *Endpoint) SetLegacySecret(secret string) {
	e.Secrets.Legacy, e.HasLegacySecret = secret, secret != ""
}

// HasOwnTransport reports whether the endpoint has its own TLS, OAuth or timeout, and so shares no
// connections.
func (e *Endpoint) HasOwnTransport() bool {
	return e.Secrets.TLS != TLS{} || !e.Secrets.OAuth.IsZero() || e.Timeout != 0
}

// A Key is a signing secret.
type Key struct {
	Secret string `json:"secret"`
	// Until is when a key that was rotated out stops signing.
	Until time.Time `json:"until,omitzero"`
}

// Live reports whether the key signs at a time on the wall clock.
func (k Key) Live(now time.Time) bool { return k.Until.IsZero() || now.Before(k.Until) }

const (
	// RotationGrace is how long the old secret goes on signing, unless told otherwise.
	RotationGrace = 24 * time.Hour
	// MaxKeys is the most secrets that sign one attempt.
	MaxKeys = 10
)

// Rotate makes secret the endpoint's current signing secret. Earlier ones go on signing for at most grace,
// and if there are more than MaxKeys the oldest stops at once.
func (s *Secrets) Rotate(secret string, now time.Time, grace time.Duration) {
	keys, end := []Key{{Secret: secret}}, now.Add(grace)
	for _, old := range s.Keys {
		if old.Live(end) {
			old.Until = end
		}
		if old.Live(now) && old.Secret != secret && len(keys) < MaxKeys {
			keys = append(keys, old)
		}
	}
	s.Keys = keys
}

// SetURL sets the URL, and moves any credentials in it to the secrets. If u has none, the stored
// credentials are kept only when the URL is unchanged.
func (e *Endpoint) SetURL(u *url.URL) {
	plain := *u
	plain.User = nil
	if u.User != nil {
		password, _ := u.User.Password()
		e.Secrets.Basic = []byte(u.User.Username() + ":" + password)
	} else if plain.String() != e.URL {
		e.Secrets.Basic = nil
	}
	e.URL = plain.String()
}

// Wants reports whether the endpoint's filters let a message through.
func (o *Options) Wants(eventType string, channels []string) bool {
	wantsType := len(o.EventTypes) == 0 || slices.ContainsFunc(o.EventTypes, func(filter string) bool {
		family, wild := strings.CutSuffix(filter, "*")
		return filter == eventType || wild && strings.HasPrefix(eventType, family)
	})
	return wantsType && (len(o.Channels) == 0 ||
		slices.ContainsFunc(channels, func(channel string) bool { return slices.Contains(o.Channels, channel) }))
}
