package console

import (
	"errors"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// An accessView is the Authentication page. It has a separate form each for TLS, OAuth and the legacy secret.
type accessView struct {
	To *outbound.Endpoint
	// TLS and OAuth never have a stored key or secret. They have a typed one when a refused form is shown again.
	TLS              outbound.TLS
	OAuth            outbound.OAuth
	Legacy           string
	HasTLS, HasOAuth bool
	// OffersLegacy is set if the config has a legacy_signature, or the endpoint already has a legacy secret.
	OffersLegacy bool
	// Refused names the form that Problem is about.
	Refused string
	Problem *manage.Problem
}

// Scopes returns the OAuth scopes as the form shows them.
func (a accessView) Scopes() string { return strings.Join(a.OAuth.Scopes, " ") }

// ProblemOf returns Problem if it is about the named form, and otherwise nil.
func (a accessView) ProblemOf(form string) *manage.Problem {
	if form != a.Refused {
		return nil
	}
	return a.Problem
}

func (v *visit) storedAccess() (view accessView, err error) {
	ctx := v.r.Context()
	if err := v.session.Require(manage.ManageEndpoint); err != nil {
		return view, err
	}
	if view.To, err = v.session.Endpoint(ctx, v.appRef(), v.endpointRef()); err != nil {
		return view, err
	}
	if view.TLS, err = v.session.TLS(ctx, v.appRef(), v.endpointRef()); err != nil {
		return view, err
	}
	view.OAuth, err = v.session.OAuth(ctx, v.appRef(), v.endpointRef())
	view.HasTLS, view.HasOAuth = view.TLS != outbound.TLS{}, !view.OAuth.IsZero()
	view.OffersLegacy = view.To.HasLegacySecret || v.svc.Settings().LegacySignature != nil
	return view, err
}

func (v *visit) access() error {
	view, err := v.storedAccess()
	if err != nil {
		return err
	}
	return v.render(page{Name: "endpoint_access", Title: "Authentication", Tab: "endpoints"}, view)
}

// saveAccess saves one of the page's forms. If the save is refused, it shows the page
// again with the stored values, and restoreTyped puts the typed ones back into that form.
func (v *visit) saveAccess(form string, save func() error, restoreTyped func(*accessView)) error {
	err := save()
	if err == nil {
		return v.backToEndpoint("saved", nil)
	}
	view, loadErr := v.storedAccess()
	if loadErr != nil {
		return loadErr
	}
	// The page will carry the current revision, so it must report a newer change even if the save failed for another reason.
	if revision := v.formRevision(); revision != nil && *revision != view.To.Revision {
		err = manage.ErrChangedMeanwhile
	}
	if view.Refused, view.Problem = form, v.formProblem(err); view.Problem == nil {
		return err
	}
	if v.field("remove") == "" || !errors.Is(err, manage.ErrChangedMeanwhile) {
		restoreTyped(&view)
	}
	return v.render(page{Name: "endpoint_access", Title: "Authentication", Tab: "endpoints", status: view.Problem.Status}, view)
}

func (v *visit) saveTLS() error {
	ctx := v.r.Context()
	typed := outbound.TLS{CACertificate: v.field("ca_certificate"), ClientCertificate: v.field("client_certificate"), ClientKey: v.field("client_key")}
	return v.saveAccess("tls", func() error {
		if v.field("remove") != "" {
			return v.session.PutTLS(ctx, v.appRef(), v.endpointRef(), outbound.TLS{}, v.formRevision())
		}
		return v.session.EditTLS(ctx, v.appRef(), v.endpointRef(), typed, v.formRevision())
	}, func(view *accessView) { view.TLS = typed })
}

func (v *visit) saveOAuth() error {
	ctx := v.r.Context()
	typed := outbound.OAuth{TokenURL: v.field("token_url"), ClientID: v.field("client_id"), ClientSecret: v.field("client_secret"),
		Scopes: strings.Fields(v.field("scopes"))}
	return v.saveAccess("oauth", func() error {
		if v.field("remove") != "" {
			return v.session.DeleteOAuth(ctx, v.appRef(), v.endpointRef(), v.formRevision())
		}
		return v.session.PutOAuth(ctx, v.appRef(), v.endpointRef(), typed, v.formRevision())
	}, func(view *accessView) { view.OAuth = typed })
}

func (v *visit) saveLegacySecret() error {
	typed := v.r.PostFormValue("legacy_secret") // not trimmed, because spaces can be part of the secret
	return v.saveAccess("legacy", func() error {
		if v.field("remove") != "" {
			typed = ""
		} else if typed == "" {
			return manage.Invalid("legacySecret", "is required")
		}
		_, err := v.session.UpdateEndpoint(v.r.Context(), v.appRef(), v.endpointRef(), manage.EndpointFields{LegacySecret: &typed, IfRevision: v.formRevision()})
		return err
	}, func(view *accessView) { view.Legacy = typed })
}
