package manage

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// EndpointFields are the fields of an endpoint that a caller can set. A nil field keeps the stored value, and
// a pointer to the zero value clears it.
type EndpointFields struct {
	URL, UID, Description *string
	Disabled, Ordered     *bool
	EventTypes, Channels  *[]string
	ThrottleRate          *int
	Metadata, Headers     *map[string]string
	LegacySecret          *string
	// KeepHeaders names stored headers that stay, with their stored values, when Headers replaces the rest.
	KeepHeaders *[]string
	// TimeoutSeconds can be changed only by the operator.
	TimeoutSeconds *int
	// Secret is the signing secret of a new endpoint. If it is nil, a random one is generated.
	Secret *string
	// By default, the user name and password from an endpoint's URL are dropped when the URL changes.
	// KeepCredentials keeps them, and refuses a URL with another origin. DropCredentials removes them even if the
	// URL stays. Both are ignored if the new URL has a user name of its own.
	KeepCredentials, DropCredentials bool
	// IfRevision is for optimistic locking. If it is not nil and differs from the endpoint's Revision, the update
	// fails with ErrChangedMeanwhile.
	IfRevision *int64
}

// prepareEdit validates the fields, and returns a function that applies them to an endpoint.
func (s *Session) prepareEdit(f EndpointFields) (func(*outbound.Endpoint) error, error) {
	if rate := valueOrZero(f.ThrottleRate); rate < 0 || rate > MaxThrottleRate {
		return nil, Invalid("throttleRate", "must be from 1 to %d a second, or 0 for no limit", MaxThrottleRate)
	}
	if seconds, most := valueOrZero(f.TimeoutSeconds), int(outbound.MaxTimeout/time.Second); seconds < 0 || seconds > most {
		return nil, Invalid("timeoutSeconds", "must be from 1 to %d, or 0 for the gateway's own", most)
	}
	err := cmp.Or(checkUID("uid", valueOrZero(f.UID)), checkText("description", valueOrZero(f.Description), MaxDescription),
		checkEventTypes("eventTypes", valueOrZero(f.EventTypes)), checkChannels("channels", valueOrZero(f.Channels)),
		checkMetadata(valueOrZero(f.Metadata)), s.checkNewHeaders(valueOrZero(f.Headers)), s.checkLegacySecret(valueOrZero(f.LegacySecret)))
	if err != nil {
		return nil, err
	}
	target, err := s.checkURL(f.URL)
	return func(e *outbound.Endpoint) error {
		if err := checkRevision(e, f.IfRevision); err != nil {
			return err
		}
		before := *e
		if err := f.setURL(e, target); err != nil {
			return err
		}
		if f.Disabled != nil && !*f.Disabled {
			e.Disabled = outbound.Enabled
		} else if f.Disabled != nil {
			e.Disabled = cmp.Or(e.Disabled, outbound.DisabledManual)
		}
		setIfGiven(&e.UID, f.UID)
		setIfGiven(&e.Description, f.Description)
		setIfGiven(&e.EventTypes, f.EventTypes)
		setIfGiven(&e.Channels, f.Channels)
		setIfGiven(&e.ThrottleRate, f.ThrottleRate)
		setIfGiven(&e.Metadata, f.Metadata)
		setIfGiven(&e.Ordered, f.Ordered)
		if err := f.setHeaders(e); err != nil {
			return err
		}
		if f.LegacySecret != nil {
			e.SetLegacySecret(*f.LegacySecret)
		}
		if f.TimeoutSeconds != nil {
			e.Timeout = time.Duration(*f.TimeoutSeconds) * time.Second
		}
		// Only a change is refused, so that a customer can PUT an endpoint back as GET returned it.
		if e.Timeout != before.Timeout && !s.Can(Operate) {
			return forbidden("timeoutSeconds can only be changed with the operator's token, not an application's")
		}
		return s.checkURLChange(&before, e, f, target)
	}, err
}

// checkRevision must run in the transaction that changes e, so that no other change can come in between.
func checkRevision(e *outbound.Endpoint, ifRevision *int64) error {
	if ifRevision != nil && *ifRevision != e.Revision {
		return ErrChangedMeanwhile
	}
	return nil
}

func (f EndpointFields) setHeaders(e *outbound.Endpoint) error {
	if f.Headers == nil {
		return nil
	}
	headers := map[string]string{}
	for _, name := range valueOrZero(f.KeepHeaders) {
		if value, stored := e.Secrets.Headers[name]; stored {
			headers[name] = value
		}
	}
	maps.Copy(headers, *f.Headers)
	e.Secrets.Headers = headers
	return checkHeaders(headers)
}

func (f EndpointFields) setURL(e *outbound.Endpoint, target *url.URL) error {
	if target == nil {
		return nil
	}
	old, _ := url.Parse(e.URL)
	stored := e.Secrets.Basic
	switch e.SetURL(target); {
	case target.User != nil || stored == nil:
	case f.DropCredentials:
		e.Secrets.Basic = nil
	case !f.KeepCredentials:
	case old.Scheme != target.Scheme || !strings.EqualFold(old.Host, target.Host):
		return Invalid("url", "leads to another server, which is not given the stored user name and password: type them into it, or remove them")
	default:
		e.Secrets.Basic = stored
	}
	return nil
}

func (s *Session) checkURL(text *string) (*url.URL, error) {
	if text == nil {
		return nil, nil
	}
	if *text == "" {
		return nil, Invalid("url", "is required")
	}
	u, err := s.service.CheckURL(*text)
	if err != nil {
		return nil, &Problem{http.StatusUnprocessableEntity, "validation", "url", err.Error()}
	}
	return u, nil
}
