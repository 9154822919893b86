package manage

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// MaxLegacySecret is the most characters in an endpoint's legacy secret.
const MaxLegacySecret = 1024

// checkLegacySecret checks that a secret suits the config's legacy_signature. If the config has none, it
// accepts any text, so that secrets can be imported before legacy_signature is turned on.
func (s *Session) checkLegacySecret(secret string) error {
	scheme := s.service.Settings().LegacySignature
	if err := checkText("legacySecret", secret, MaxLegacySecret); err != nil || secret == "" || scheme == nil {
		return err
	}
	signer, err := verifier.NewHMACSigner(*scheme)
	if err != nil {
		return err
	}
	if err := signer.CheckSecret(secret); err != nil {
		return Invalid("legacySecret", "%v, as %s requires", err, s.wording("the gateway's legacy_signature", "the sender's signature"))
	}
	return nil
}

// errCredentialsBound refuses to let an application's token send write-only credentials to a
// new URL. The token's holder could choose a URL of their own and read the credentials there,
// or authenticate with the client certificate. The operator's token may make such a change.
func errCredentialsBound(field, detail string) error {
	return conflict("credentials_bound", field, field+" "+detail)
}

// checkURLChange refuses an edit by an application's token that would send stored write-only
// credentials to a new URL. f is the edit, and newURL is its URL with any user name and password.
// A new path counts as a new URL, because on a shared host it may belong to somebody else.
func (s *Session) checkURLChange(before, after *outbound.Endpoint, f EndpointFields, newURL *url.URL) error {
	if s.Can(Operate) || before.URL == after.URL {
		return nil
	}
	if !after.Secrets.OAuth.IsZero() || after.Secrets.TLS.ClientKey != "" {
		return errCredentialsBound("url", "cannot change while the endpoint has a client certificate or OAuth: remove them first, and then set them again")
	}
	if after.Secrets.Basic != nil && newURL.User == nil {
		return errCredentialsBound("url", "cannot change while the endpoint keeps its stored user name and password: type them into the URL, or remove them")
	}
	for _, name := range slices.Sorted(maps.Keys(after.Secrets.Headers)) {
		if _, supplied := valueOrZero(f.Headers)[name]; !supplied && writeOnlyHeader.MatchString(name) {
			return errCredentialsBound("url", "cannot change while the endpoint has the write-only header "+name+": remove it first, and then set it again")
		}
	}
	return nil
}

// invalidField converts an outbound.FieldError to a 422 Problem, and returns any other error unchanged.
func invalidField(err error) error {
	if f, ok := errors.AsType[*outbound.FieldError](err); ok {
		return Invalid(f.Field, "%s", f.Problem)
	}
	return err
}

// TLS returns an endpoint's CA and client certificate. ClientKey is write-only, and is left empty.
func (s *Session) TLS(ctx context.Context, app, endpoint string) (outbound.TLS, error) {
	_, e, err := s.endpoint(ctx, ViewBase, app, endpoint)
	if err != nil {
		return outbound.TLS{}, err
	}
	shown := e.Secrets.TLS
	shown.ClientKey = ""
	return shown, nil
}

// PutTLS replaces an endpoint's CA, client certificate and key. The zero value removes them. ifRevision is
// optional, and works as EndpointFields.IfRevision does.
func (s *Session) PutTLS(ctx context.Context, app, endpoint string, t outbound.TLS, ifRevision *int64) error {
	_, e, err := s.endpoint(ctx, ManageEndpoint, app, endpoint)
	if err != nil {
		return err
	}
	return s.putTLS(ctx, e, t, ifRevision)
}

// EditTLS is PutTLS for a form, which cannot show the stored private key: a client
// certificate that is given without a key is paired with the stored key.
func (s *Session) EditTLS(ctx context.Context, app, endpoint string, t outbound.TLS, ifRevision *int64) error {
	_, e, err := s.endpoint(ctx, ManageEndpoint, app, endpoint)
	if err != nil {
		return err
	}
	if t.ClientCertificate != "" && t.ClientKey == "" {
		t.ClientKey = e.Secrets.TLS.ClientKey
	}
	return s.putTLS(ctx, e, t, ifRevision)
}

func (s *Session) putTLS(ctx context.Context, e *outbound.Endpoint, t outbound.TLS, ifRevision *int64) (err error) {
	if t, err = t.Normalize(); err == nil {
		err = t.CheckExpiry(time.Now())
	}
	if err != nil {
		return invalidField(err)
	}
	_, err = s.saveEndpoint(ctx, e, s.checkEditable, func(e *outbound.Endpoint) error {
		e.Secrets.TLS = t
		return checkRevision(e, ifRevision)
	})
	return err
}

// OAuth returns an endpoint's OAuth settings. ClientSecret is write-only, and is left empty.
func (s *Session) OAuth(ctx context.Context, app, endpoint string) (outbound.OAuth, error) {
	_, e, err := s.endpoint(ctx, ViewBase, app, endpoint)
	if err != nil {
		return outbound.OAuth{}, err
	}
	shown := e.Secrets.OAuth
	shown.ClientSecret, shown.TokenURL = "", s.urlForCaller(shown.TokenURL)
	return shown, nil
}

// PutOAuth replaces an endpoint's OAuth settings. The caller must give ClientSecret every time, so that a
// stored secret is never sent to a token URL other than the one it was stored with. ifRevision is optional,
// and works as EndpointFields.IfRevision does.
func (s *Session) PutOAuth(ctx context.Context, app, endpoint string, o outbound.OAuth, ifRevision *int64) error {
	_, e, err := s.endpoint(ctx, ManageEndpoint, app, endpoint)
	if err != nil {
		return err
	}
	if o, err = o.Normalize(); err != nil {
		return invalidField(err)
	}
	if err := s.checkEditable(e); err != nil {
		return err
	}
	if _, err := s.service.CheckURL(o.TokenURL); err != nil {
		return Invalid("tokenUrl", "is not allowed: %v", err)
	}
	_, err = s.saveEndpoint(ctx, e, s.checkEditable, func(e *outbound.Endpoint) error {
		if !s.Can(Operate) && e.Secrets.TLS.ClientKey != "" && o.TokenURL != e.Secrets.OAuth.TokenURL {
			return errCredentialsBound("tokenUrl", "cannot change while the endpoint has a client certificate, which the token server is shown too: "+
				"remove that first, and then set it again")
		}
		e.Secrets.OAuth = o
		return checkRevision(e, ifRevision)
	})
	return err
}

// DeleteOAuth removes an endpoint's OAuth settings, so that its attempts carry no access token. ifRevision is
// optional, and works as EndpointFields.IfRevision does.
func (s *Session) DeleteOAuth(ctx context.Context, app, endpoint string, ifRevision *int64) error {
	_, e, err := s.endpoint(ctx, ManageEndpoint, app, endpoint)
	if err != nil {
		return err
	}
	_, err = s.saveEndpoint(ctx, e, s.checkEditable, func(e *outbound.Endpoint) error {
		e.Secrets.OAuth = outbound.OAuth{}
		return checkRevision(e, ifRevision)
	})
	return err
}
