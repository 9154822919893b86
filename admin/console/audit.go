package console

import (
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/internal/audit"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

type auditView struct {
	manage.AuditFilter
	// Problem says what is wrong with the filter.
	Problem *manage.Problem
	Entries []auditRow
	Pager   pager
}

type auditRow struct {
	audit.Entry
	// App is nil if the entry is not about an application, or the application has been deleted.
	App *outbound.Application
}

func (v *visit) audit() error {
	typed := func(name string) string { return strings.TrimSpace(v.r.FormValue(name)) }
	view := auditView{AuditFilter: manage.AuditFilter{Application: typed("app"), Actor: typed("actor"), Action: typed("action")}}
	p := page{Name: "audit", Title: "Audit log", Tab: "audit"}
	list, err := v.session.Audit(v.r.Context(), view.AuditFilter, v.listPage())
	if view.Problem = v.formProblem(err); view.Problem != nil {
		p.status = view.Problem.Status
		return v.render(p, view)
	} else if err != nil {
		return err
	}
	view.Pager = newPager(v, list)
	for _, e := range list.Items {
		row := auditRow{Entry: e}
		if e.Application != 0 {
			if row.App, err = nilIfNotFound(v.store.Application(v.r.Context(), outbound.ApplicationIDs.Format(e.Application))); err != nil {
				return err
			}
		}
		view.Entries = append(view.Entries, row)
	}
	return v.render(p, view)
}
