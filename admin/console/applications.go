package console

import (
	"net/http"
	"slices"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

type applicationRow struct {
	*outbound.Application
	store.Summary
}

type applicationsView struct {
	Rows  []applicationRow
	Pager pager
}

// Late reports whether attempts to one of its endpoints start long after they are due.
func (a applicationRow) Late() bool { return a.Overdue > lateAfter }

func (v *visit) applications() error {
	list, err := v.session.Applications(v.r.Context(), v.listPage())
	if err != nil {
		return err
	}
	rows, err := v.applicationRows(list.Items)
	if err != nil {
		return err
	}
	return v.render(page{Name: "applications", Title: "Applications", Tab: "apps"}, applicationsView{rows, newPager(v, list)})
}

func (v *visit) applicationRows(apps []*outbound.Application) ([]applicationRow, error) {
	rows := make([]applicationRow, len(apps))
	for i, app := range apps {
		standings, err := v.store.Standings(v.r.Context(), app.ID)
		if err != nil {
			return nil, err
		}
		rows[i].Application = app
		for _, s := range standings {
			rows[i].Add(s)
		}
	}
	return rows, nil
}

type applicationView struct {
	deliveryStats
	Endpoints []endpointHealth
	// Reserved is set for the gateway's own applications. HasPortal is set if the config has a portal_url.
	Reserved, HasPortal bool
}

func (v *visit) application() error {
	f, standings, err := v.deliveryStats(v.app.ID)
	if err != nil {
		return err
	}
	endpoints, err := allPages(func(p paging.Page) (paging.List[*outbound.Endpoint], error) {
		list, err := v.session.Endpoints(v.r.Context(), v.appRef(), p)
		for _, e := range list.Items {
			e.Metadata = nil // can be large, and is not shown
		}
		return list, err
	})
	if err != nil {
		return err
	}
	view := applicationView{deliveryStats: f, Reserved: outbound.Reserved(v.app.UID), HasPortal: v.svc.Settings().PortalURL != ""}
	for _, s := range standings {
		if i := slices.IndexFunc(endpoints, func(e *outbound.Endpoint) bool { return e.ID == s.Endpoint }); i >= 0 {
			view.Endpoints = append(view.Endpoints, endpointHealth{Standing: s, To: endpoints[i]})
		}
	}
	return v.render(page{Name: "application", Title: "Endpoints", Tab: "endpoints", Refresh: 10}, view)
}

type linkView struct {
	manage.IssuedToken
	ReadOnly bool
}

// portalLink creates a portal link. It renders the link and does not redirect, because the token cannot be
// read again.
func (v *visit) portalLink() error {
	if err := v.session.Require(manage.Operate); err != nil {
		return err
	}
	if v.svc.Settings().PortalURL == "" {
		return &manage.Problem{Status: http.StatusConflict, Detail: "a link needs portal_url, in the webhook_dispatch block"}
	}
	readOnly := v.field("read_only") != ""
	access, err := v.session.CreateToken(v.r.Context(), v.appRef(), manage.TokenFields{ReadOnly: readOnly, Session: "made by " + v.session.Name})
	if err != nil {
		return err
	}
	return v.render(page{Name: "link", Title: "Portal link", Tab: "endpoints"}, linkView{access, readOnly})
}
