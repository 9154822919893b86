package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddywebhooks/caddy-webhooks/caddymodule/setting"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// TLSConfig is an endpoint's own certificates. Each field is PEM text, usually from {file.*}.
type TLSConfig struct {
	// The certificate authorities that the endpoint's certificate is checked against. Default: the system's.
	CACertificate string `json:"ca_certificate,omitempty"`
	// The client certificate for mutual TLS, followed by any intermediate certificates. Default: none.
	ClientCertificate string `json:"client_certificate,omitempty"`
	// The client certificate's private key. Required with ClientCertificate.
	ClientKey string `json:"client_key,omitempty"`
}

// OAuthConfig says how to get an endpoint's Bearer token, with the OAuth client credentials grant.
type OAuthConfig struct {
	// The URL of the token server. The address guard does not apply to it. Required.
	TokenURL string `json:"token_url,omitempty"`
	// The client's id at the token server. Required.
	ClientID string `json:"client_id,omitempty"`
	// The client's secret. Required.
	ClientSecret string `json:"client_secret,omitempty"`
	// The scopes to ask for. Default: none.
	Scopes []string `json:"scopes,omitempty"`
}

func tlsOption(d *caddyfile.Dispenser, to **TLSConfig) option {
	return blockOption(d, "tls", to, func(c *TLSConfig) []option {
		const pem = "{file.<path>}"
		return []option{
			textOption("ca_certificate", pem, &c.CACertificate),
			textOption("client_certificate", pem, &c.ClientCertificate),
			textOption("client_key", pem, &c.ClientKey),
		}
	})
}

func oauthOption(d *caddyfile.Dispenser, to **OAuthConfig) option {
	return blockOption(d, "oauth", to, func(c *OAuthConfig) []option {
		return []option{
			textOption("token_url", "<url>", &c.TokenURL),
			textOption("client_id", "<id>", &c.ClientID),
			textOption("client_secret", "<secret>", &c.ClientSecret),
			listOption("scopes", "<scope>…", &c.Scopes),
		}
	})
}

// resolveAccess adds the endpoint's timeout, TLS and OAuth to a declaration that has its URL.
func (e EndpointConfig) resolveAccess(d *outbound.Declaration) (err error) {
	if d.Timeout = time.Duration(e.Timeout); d.Timeout < 0 || d.Timeout > outbound.MaxTimeout {
		return fmt.Errorf("timeout must be a positive duration of at most %.0fs", outbound.MaxTimeout.Seconds())
	}
	if e.OAuth != nil {
		if d.OAuth, err = e.OAuth.resolve(); err != nil {
			return fmt.Errorf("oauth: %w", inConfigTerms(err))
		}
	}
	if e.TLS == nil {
		return nil
	}
	if d.TLS, err = e.TLS.resolve(); err != nil {
		return fmt.Errorf("tls: %w", inConfigTerms(err))
	}
	if d.URL.Scheme != "https" && !strings.HasPrefix(d.OAuth.TokenURL, "https:") {
		return errors.New("tls has no effect on an http URL: use https, or remove it")
	}
	return nil
}

// resolve checks the PEM texts. It accepts a certificate that has expired, since otherwise one endpoint's
// old certificate would some day keep all of Caddy from starting.
func (c *TLSConfig) resolve() (t outbound.TLS, err error) {
	if *c == (TLSConfig{}) {
		return t, errors.New("it is empty: add ca_certificate, or client_certificate and client_key")
	}
	pem := func(name, value string, to *string) error {
		return resolveOptional(name, value, func(text string) error {
			if *to = text; text == value && !strings.Contains(text, "-----") {
				return errors.New("it takes PEM text: to read a file, write {file.<path>}")
			}
			return nil
		})
	}
	err = cmp.Or(pem("ca_certificate", c.CACertificate, &t.CACertificate),
		pem("client_certificate", c.ClientCertificate, &t.ClientCertificate), pem("client_key", c.ClientKey, &t.ClientKey))
	if err != nil {
		return t, err
	}
	return t.Normalize()
}

func (c *OAuthConfig) resolve() (o outbound.OAuth, err error) {
	var failures [4]error
	o.TokenURL, failures[0] = setting.Resolve("token_url", c.TokenURL)
	o.ClientID, failures[1] = setting.Resolve("client_id", c.ClientID)
	o.ClientSecret, failures[2] = setting.Resolve("client_secret", c.ClientSecret)
	o.Scopes, failures[3] = setting.ResolveAll("scopes", c.Scopes)
	if err := cmp.Or(failures[:]...); err != nil {
		return o, err
	}
	return o.Normalize()
}

var configNames = map[string]string{
	"caCertificate": "ca_certificate", "clientCertificate": "client_certificate", "clientKey": "client_key",
	"tokenUrl": "token_url", "clientId": "client_id", "clientSecret": "client_secret",
}

// inConfigTerms renames the field in an error from the API's spelling, such as tokenUrl, to the config's,
// such as token_url.
func inConfigTerms(err error) error {
	if f, ok := errors.AsType[*outbound.FieldError](err); ok {
		return &outbound.FieldError{Field: cmp.Or(configNames[f.Field], f.Field), Problem: f.Problem}
	}
	return err
}
