package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"unicode"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// notifyHeaders are those of operational events. header_names is about customers' receivers.
var notifyHeaders = []outbound.HeaderNames{outbound.WebhookHeaders}

// request returns an attempt's request without its token, and the first mode that can carry it.
// Of two headers with one name, the one that is set later stays.
func (c *Client) request(ctx context.Context, e *outbound.Endpoint, m verifier.Message, contentType string) (*http.Request, mode, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL, bytes.NewReader(m.Body))
	if err != nil {
		return nil, 0, err
	}
	outbound.EscapeURL(req.URL)
	if err := c.checkTarget(e.Kind, req, m.Time); err != nil {
		return nil, 0, err
	}
	req.Header["Content-Type"] = []string{cmp.Or(contentType, "application/json")}
	req.Header["User-Agent"] = []string{c.settings.UserAgent}
	req.Header["Accept"] = []string{"*/*"}
	if err := c.sign(req.Header, e, m); err != nil {
		return nil, 0, err
	}
	legacy, err := c.signLegacy(req, e, m)
	if err != nil {
		return nil, 0, err
	}

	firstMode := negotiated
	setAsSpelled := func(name, value string) {
		if replaceHeader(req.Header, name, value); strings.ContainsFunc(name, unicode.IsUpper) {
			firstMode = http1Only // HTTP/2 has only lower case
		}
	}
	for name, value := range e.Secrets.Headers {
		setAsSpelled(name, value)
	}
	for _, h := range legacy {
		removeEquivalentHeaders(req.Header, h.Name)
		setAsSpelled(h.Name, h.Value)
	}
	if e.Secrets.Basic != nil {
		replaceHeader(req.Header, "Authorization", "Basic "+base64.StdEncoding.EncodeToString(e.Secrets.Basic))
	}
	return req, firstMode, nil
}

// replaceHeader sets a header under its name as given, in place of one in any other case.
func replaceHeader(h http.Header, name, value string) {
	for other := range h {
		if strings.EqualFold(other, name) {
			delete(h, other)
		}
	}
	if strings.EqualFold(name, "User-Agent") {
		name = "User-Agent" // beside any other spelling, net/http would add its own
	}
	h[name] = []string{value}
}

// removeEquivalentHeaders removes each header that a receiver may take for the named one.
func removeEquivalentHeaders(h http.Header, name string) {
	for other := range h {
		if outbound.SameHeader(other, name) {
			delete(h, other)
		}
	}
}

// sign sets the three Standard Webhooks headers in each family of names, in lower case.
func (c *Client) sign(h http.Header, e *outbound.Endpoint, m verifier.Message) (err error) {
	var signatures []string
	add := func(headers []verifier.Header, failure error) {
		if err = cmp.Or(err, failure); err == nil {
			signatures = append(signatures, headers[len(headers)-1].Value)
		}
	}
	for _, key := range e.Secrets.Keys {
		if key.Live(m.Time) {
			add(verifier.Sign(verifier.Standard, verifier.Key{Kind: verifier.Secret, Text: key.Secret}, m))
		}
	}
	for _, key := range c.settings.SigningKeys {
		add(verifier.SignEd25519(key, outbound.EndpointIDs.Format(e.ID), m))
	}
	families := c.settings.HeaderNames
	if e.Kind == outbound.Notify {
		families = notifyHeaders
	}
	values := []string{m.ID, strconv.FormatInt(m.Time.Unix(), 10), strings.Join(signatures, " ")}
	for _, names := range families {
		h[names.ID], h[names.Timestamp], h[names.Signature] = values[0:1:1], values[1:2:2], values[2:3:3]
	}
	return err
}

// signLegacy returns the headers of the legacy signature, if the endpoint gets one.
func (c *Client) signLegacy(req *http.Request, e *outbound.Endpoint, m verifier.Message) ([]verifier.Header, error) {
	if c.legacy == nil || e.Secrets.Legacy == "" {
		return nil, nil
	}
	asReceived := req.URL.Scheme + "://" + req.URL.Host + req.URL.RequestURI()
	headers, err := c.legacy.Sign(e.Secrets.Legacy, verifier.Draft{Message: m, URL: asReceived})
	if err != nil {
		return nil, refusal("the endpoint's legacy secret " + err.Error() + ", as the sender's settings require: set it again")
	}
	return headers, nil
}
