package console

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
)

type tenantsView struct {
	sourceHeading
	Tenants []inbound.Tenant
	Pager   pager
	// Find is the name that was searched for, if any.
	Find string
	// Typed is the tenant's name in the form. Problem is why the form was refused.
	Typed   string
	Problem *manage.Problem
	// Replaces is the tenantVersion of the tenant when the form was opened, for optimistic locking. It is empty
	// for a new tenant.
	Replaces string
	// Secrets are the typed secrets. They are put back into the form only after manage.ErrChangedMeanwhile, when
	// they are valid and the visitor only has to confirm.
	Secrets string
}

func (v *visit) tenants() (err error) {
	view := tenantsView{Typed: v.r.FormValue("name")}
	if view.Replaces, err = v.tenantVersion(view.Typed); err != nil {
		return err
	}
	return v.renderTenants(view)
}

// tenantVersion returns a tenant's name and the time of its last change, or "" if there is no such tenant.
func (v *visit) tenantVersion(name string) (string, error) {
	t, err := v.session.Tenant(v.r.Context(), v.sourceName(), name)
	if err == nil {
		return name + " " + t.Updated.Format(time.RFC3339Nano), nil
	} else if manage.IsNotFound(err) {
		return "", nil
	}
	return "", err
}

func (v *visit) renderTenants(view tenantsView) (err error) {
	ctx := v.r.Context()
	if view.sourceHeading, err = v.sourceHeading("tenants"); err != nil {
		return err
	}
	if view.Find = strings.TrimSpace(v.r.FormValue("find")); view.Find == "" {
		list, err := v.session.Tenants(ctx, view.Name, v.listPage())
		if err != nil {
			return err
		}
		view.Tenants, view.Pager = list.Items, newPager(v, list)
	} else if t, err := v.session.Tenant(ctx, view.Name, view.Find); err == nil {
		view.Tenants = []inbound.Tenant{t}
	} else if !manage.IsNotFound(err) {
		return err
	}
	return v.render(page{Name: "tenants", Title: "Tenants · " + view.Name, Tab: "sources", status: statusOf(view.Problem)}, view)
}

// formTenantUpdated returns the Updated time that the posted form knew for the named tenant. That is the zero
// time if the form was opened for another tenant or for a new one, and nil if the form has no "replaces" field.
func (v *visit) formTenantUpdated(name string) *time.Time {
	if !v.r.PostForm.Has("replaces") {
		return nil
	}
	var updated time.Time
	if text, sameTenant := strings.CutPrefix(v.field("replaces"), name+" "); sameTenant {
		updated, _ = time.Parse(time.RFC3339, text) // a damaged time is zero, and so matches no tenant
	}
	return &updated
}

func (v *visit) putTenant() error {
	name, secrets := v.field("name"), strings.FieldsFunc(v.field("secrets"), func(r rune) bool { return r == '\n' })
	_, created, err := v.session.PutTenant(v.r.Context(), v.sourceName(), name, secrets, v.formTenantUpdated(name))
	if problem := v.formProblem(err); problem != nil {
		view := tenantsView{Typed: name, Problem: problem, Replaces: v.field("replaces")}
		if errors.Is(err, manage.ErrChangedMeanwhile) {
			view.Secrets = v.field("secrets")
			if view.Replaces, err = v.tenantVersion(name); err != nil {
				return err
			}
		}
		return v.renderTenants(view)
	} else if err != nil {
		return err
	}
	done := "rekeyed"
	if created {
		done = "tenant"
	}
	return v.redirect(sourcePath(v.sourceName())+"/tenants", done+"&find="+url.QueryEscape(name))
}

func (v *visit) deleteTenant() error {
	if err := v.session.DeleteTenant(v.r.Context(), v.sourceName(), v.r.PathValue("tenant")); err != nil {
		return err
	}
	return v.redirect(sourcePath(v.sourceName())+"/tenants", "withdrawn")
}
