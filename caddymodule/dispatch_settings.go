package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

const (
	largestPayload = 64 << 20
	largestCount   = 1 << 20
)

// resolveSettings fills in the defaults, and reports every setting that is wrong.
func (d *Dispatch) resolveSettings() (outbound.Settings, error) {
	s := outbound.DefaultSettings()
	s.AllowHTTP = d.AllowHTTP
	err := errors.Join(
		setDuration("timeout", &s.Timeout, d.Timeout),
		setDuration("disable_after", &s.DisableAfter, d.DisableAfter),
		setDuration("retention", &s.Retention, d.Retention),
		setSchedule(&s.Schedule, d.RetrySchedule),
		setNumber("max_payload", &s.MaxPayload, d.MaxPayload, largestPayload),
		setNumber("max_concurrency", &s.MaxConcurrency, d.MaxConcurrency, largestCount),
		setNumber("endpoint_concurrency", &s.EndpointConcurrency, d.EndpointConcurrency, largestCount),
		setNumber("max_endpoints", &s.MaxEndpoints, d.MaxEndpoints, largestCount),
		resolveOptional("user_agent", d.UserAgent, func(text string) error {
			if s.UserAgent = text; !httpguts.ValidHeaderFieldValue(text) {
				return errors.New("it must be one line of text")
			}
			return nil
		}),
		resolveOptional("egress_proxy", d.EgressProxy, func(text string) (err error) {
			s.EgressProxy, err = url.Parse(text)
			if err != nil || s.EgressProxy.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, s.EgressProxy.Scheme) {
				return errors.New("it must be an http, https or socks5 URL, such as http://proxy.internal:4750")
			}
			return nil
		}),
		resolveOptional("portal_url", d.PortalURL, func(text string) error {
			u, err := outbound.ParseURL(text)
			if s.PortalURL = strings.TrimRight(text, "/"); err == nil && (u.User != nil || strings.ContainsAny(text, "?#")) {
				return errors.New("it takes no credentials, query or fragment: write where webhook_portal is served")
			}
			return err
		}),
		d.resolveDestinations(&s),
		d.resolveSigningKeys(&s),
		d.resolveSignatureHeaders(&s),
		d.resolveEndpoints(&s),
		d.Outbox.resolve(&s),
	)
	return s, err
}

func (d *Dispatch) resolveDestinations(s *outbound.Settings) (err error) {
	for _, cidr := range d.AllowDestinations {
		err = cmp.Or(err, resolveRequired("allow_destinations", cidr, func(text string) error {
			prefix, err := netip.ParsePrefix(text)
			if addr, notBare := netip.ParseAddr(text); notBare == nil {
				prefix, err = addr.Prefix(addr.BitLen())
			}
			if err != nil {
				return fmt.Errorf("%q is not a range, such as 10.1.0.0/16", text)
			}
			s.AllowDestinations = append(s.AllowDestinations, prefix.Masked())
			return nil
		}))
	}
	return err
}

func (d *Dispatch) resolveSigningKeys(s *outbound.Settings) (err error) {
	for _, configured := range d.SigningKeys {
		err = cmp.Or(err, resolveRequired("signing_key", configured, func(text string) error {
			key, err := verifier.ParseSigningKey(text)
			s.SigningKeys = append(s.SigningKeys, key)
			return err
		}))
	}
	return err
}

func (d *Dispatch) resolveSignatureHeaders(s *outbound.Settings) error {
	if len(d.HeaderNames) > 0 {
		s.HeaderNames = nil
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(d.HeaderNames))) {
		family, ok := map[string]outbound.HeaderNames{"webhook": outbound.WebhookHeaders, "svix": outbound.SvixHeaders}[name]
		if !ok {
			return fmt.Errorf("header_names: %s is unknown: use webhook, svix or both", quoteName(name))
		}
		s.HeaderNames = append(s.HeaderNames, family)
	}
	s.LegacySignature = d.LegacySignature
	if err := s.CheckLegacySignature(); err != nil {
		return fmt.Errorf("legacy_signature: %w", err)
	}
	return nil
}

func (d *Dispatch) resolveEndpoints(s *outbound.Settings) error {
	seen := map[string]bool{}
	for _, e := range d.Endpoints {
		name := e.Application + "/" + e.UID
		badFilter := slices.IndexFunc(e.EventTypes, func(filter string) bool { return !outbound.ValidFilter(filter) })
		switch {
		case !outbound.ValidName(e.Application) || !outbound.ValidName(e.UID):
			return fmt.Errorf("endpoint: write endpoint <app>/<uid> <url>, where app and uid are each %s", outbound.NameRule)
		case outbound.Reserved(e.Application):
			return fmt.Errorf("endpoint %s: the application %s is reserved: choose another name", name, e.Application)
		case seen[name]:
			return fmt.Errorf("endpoint %s is given twice: give each its own uid", name)
		case badFilter >= 0:
			return fmt.Errorf("endpoint %s: event_types: %q is neither a name nor a family, such as invoice.paid or invoice.*", name, e.EventTypes[badFilter])
		}
		seen[name] = true
		if err := declare(s, outbound.Declared, e); err != nil {
			return fmt.Errorf("endpoint %s: %w", name, err)
		}
	}
	return d.Notify.declare(s)
}

// declare adds the notify URL, if there is one, to the endpoints that the config defines.
func (c *NotifyConfig) declare(s *outbound.Settings) error {
	if c == nil {
		return nil
	}
	if len(c.Secrets) == 0 {
		return errors.New("notify needs a secret: make one with \"caddy webhooks secret\"")
	}
	err := declare(s, outbound.Notify, EndpointConfig{Application: outbound.NotifyApplication, UID: "notify", URL: c.URL, Secrets: c.Secrets})
	if err != nil {
		return fmt.Errorf("notify: %w", err)
	}
	return nil
}

// declare resolves an endpoint that the config defines, and adds it to s.
func declare(s *outbound.Settings, kind outbound.Kind, e EndpointConfig) error {
	d := outbound.Declaration{Kind: kind, Application: e.Application, UID: e.UID, EventTypes: append([]string(nil), e.EventTypes...), Ordered: e.Ordered}
	err := resolveRequired("url", e.URL, func(text string) (err error) {
		d.URL, err = outbound.ParseURL(text)
		return err
	})
	for _, secret := range e.Secrets {
		err = cmp.Or(err, resolveRequired("secret", secret, func(text string) error {
			d.Secrets = append(d.Secrets, text)
			_, err := verifier.ParseSecret(text)
			return err
		}))
	}
	if err == nil {
		err = e.resolveAccess(&d)
	}
	s.Endpoints = append(s.Endpoints, d)
	return err
}
