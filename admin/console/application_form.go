package console

import (
	"errors"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

type applicationForm struct {
	// Of is the application that is being edited, or nil for a new one.
	Of        *outbound.Application
	Name, UID string
	// Updated is the application's Updated time when the form was opened, for optimistic locking.
	Updated string
	// Conflicts is set if somebody else has changed the application since the form was opened.
	Conflicts []difference
	Problem   *manage.Problem
}

func (v *visit) newApplication() error { return v.showApplicationForm(applicationForm{}) }

func (v *visit) editApplication() error {
	return v.showApplicationForm(applicationForm{Of: v.app, Name: v.app.Name, UID: v.app.UID, Updated: v.app.Updated.Format(time.RFC3339Nano)})
}

func (v *visit) showApplicationForm(form applicationForm) error {
	if err := v.session.Require(manage.Operate); err != nil {
		return err
	}
	p := page{Name: "application_form", Title: "New application", Tab: "apps", status: statusOf(form.Problem)}
	if form.Of != nil {
		p.Title = "Edit application"
	}
	return v.render(p, form)
}

func (v *visit) createApplication() error {
	form := applicationForm{Name: v.field("name"), UID: v.field("uid")}
	app, _, err := v.session.CreateApplication(v.r.Context(), manage.ApplicationFields{Name: &form.Name, UID: &form.UID}, false)
	if form.Problem = v.formProblem(err); form.Problem != nil {
		return v.showApplicationForm(form)
	} else if err != nil {
		return err
	}
	return v.redirect(appPath(app.ID), "application")
}

func (v *visit) updateApplication() error {
	form := applicationForm{Of: v.app, Name: v.field("name"), UID: v.field("uid"), Updated: v.field("updated")}
	fields := manage.ApplicationFields{Name: &form.Name, UID: &form.UID}
	if updated, err := time.Parse(time.RFC3339, form.Updated); err == nil {
		fields.IfUpdated = &updated
	}
	_, err := v.session.UpdateApplication(v.r.Context(), v.appRef(), fields)
	if err == nil {
		return v.redirect(appPath(v.app.ID), "saved")
	}
	if form.Problem = v.formProblem(err); form.Problem == nil {
		return err
	}
	if errors.Is(err, manage.ErrChangedMeanwhile) {
		form.Updated = v.app.Updated.Format(time.RFC3339Nano)
		form.Conflicts = differences([3]string{"Name", v.app.Name, form.Name}, [3]string{"Uid", v.app.UID, form.UID})
	}
	return v.showApplicationForm(form)
}

func (v *visit) deleteApplication() error {
	if err := v.session.DeleteApplication(v.r.Context(), v.appRef()); err != nil {
		return err
	}
	return v.redirect("apps", "removed")
}
