package console

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// masked replaces the value of a write-only header in the form. If it is posted back unchanged, the stored
// value is kept.
const masked = "••••••••"

// An endpointForm holds the text of the form that adds or edits an endpoint.
type endpointForm struct {
	// Of is the endpoint that is being edited, or nil for a new one. Revision is its revision when the form was
	// opened, for optimistic locking.
	Of                                                 *outbound.Endpoint
	Revision                                           string
	URL, Description, Channels, Rate, Timeout, Headers string
	Ordered, DropCredentials                           bool
	// eventTypes is the endpoint's filter. The form shows the catalogue's types as checkboxes (Choices), and any
	// others in a text field (OtherTypes).
	eventTypes []string
	Choices    []choice
	OtherTypes string
	// Conflicts is set if somebody else has changed the endpoint since the form was opened.
	Conflicts []difference
	Problem   *manage.Problem
}

// HasCredentials reports whether the endpoint has a stored user name and password, from its URL.
func (form endpointForm) HasCredentials() bool { return form.Of != nil && form.Of.Secrets.Basic != nil }

type choice struct {
	*store.EventType
	Chosen bool
}

func (v *visit) newEndpoint() error { return v.showEndpointForm(endpointForm{}) }

func (v *visit) editEndpoint() error {
	form, err := v.storedForm()
	if err != nil {
		return err
	}
	return v.showEndpointForm(form)
}

// storedForm returns the form filled in from the stored endpoint. Its Of includes the endpoint's Secrets,
// which a template must not print.
func (v *visit) storedForm() (form endpointForm, err error) {
	ctx := v.r.Context()
	if err := v.session.Require(manage.ManageEndpoint); err != nil {
		return form, err
	}
	e, err := v.session.Endpoint(ctx, v.appRef(), v.endpointRef())
	if err == nil {
		e, err = v.store.EndpointByID(ctx, e.ID)
	}
	if err != nil {
		return form, err
	}
	headers, err := v.session.Headers(ctx, v.appRef(), v.endpointRef())
	if err != nil {
		return form, err
	}
	form = endpointForm{Of: e, Revision: strconv.FormatInt(e.Revision, 10), URL: e.URL, Description: e.Description,
		Channels: strings.Join(e.Channels, ", "), Rate: emptyIfZero(e.ThrottleRate), Timeout: emptyIfZero(int(e.Timeout / time.Second)),
		Ordered: e.Ordered, eventTypes: e.EventTypes}
	for _, name := range headers.Hidden {
		headers.Values[name] = masked
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(headers.Values)) {
		lines = append(lines, name+": "+headers.Values[name])
	}
	form.Headers = strings.Join(lines, "\n")
	return form, nil
}

// formRevision returns the endpoint's revision at the time the posted form was opened, or nil if the form has none.
func (v *visit) formRevision() *int64 {
	revision, err := strconv.ParseInt(v.field("revision"), 10, 64)
	if err != nil {
		return nil
	}
	return &revision
}

func (v *visit) typedForm() endpointForm {
	return endpointForm{
		Revision: v.field("revision"), URL: v.field("url"), Description: v.field("description"), Channels: v.field("channels"),
		Rate: v.field("rate"), Timeout: v.field("timeout"), Headers: v.field("headers"), Ordered: v.field("ordered") != "",
		DropCredentials: v.field("drop_credentials") != "", eventTypes: splitList(strings.Join(v.r.PostForm["event_types"], ",")),
	}
}

func (v *visit) showEndpointForm(form endpointForm) error {
	if err := v.session.Require(manage.ManageEndpoint); err != nil {
		return err
	}
	catalogue, err := v.catalogue()
	if err != nil {
		return err
	}
	others := slices.Clone(form.eventTypes)
	for _, t := range catalogue {
		if chosen := slices.Contains(form.eventTypes, t.Name); chosen || !t.Deprecated {
			form.Choices = append(form.Choices, choice{t, chosen})
		}
		others = slices.DeleteFunc(others, func(name string) bool { return name == t.Name })
	}
	form.OtherTypes = strings.Join(others, ", ")

	p := page{Name: "endpoint_form", Title: "Add an endpoint", Tab: "endpoints", status: statusOf(form.Problem)}
	if form.Of != nil {
		p.Title = "Edit endpoint"
	}
	return v.render(p, form)
}

func (v *visit) createEndpoint() error {
	form := v.typedForm()
	fields, err := v.endpointFields(form)
	if err == nil {
		var e *outbound.Endpoint
		if e, err = v.session.CreateEndpoint(v.r.Context(), v.appRef(), fields); err == nil {
			return v.redirect(endpointPath(e.Application, e.ID), "created&secret=shown")
		}
	}
	if form.Problem = v.formProblem(err); form.Problem == nil {
		return err
	}
	return v.showEndpointForm(form)
}

func (v *visit) updateEndpoint() error {
	stored, err := v.storedForm()
	if err != nil {
		return err
	}
	form := v.typedForm()
	form.Of = stored.Of
	fields, err := v.endpointFields(form)
	if err == nil {
		fields.KeepCredentials, fields.DropCredentials, fields.IfRevision = true, form.DropCredentials, v.formRevision()
		if _, err = v.session.UpdateEndpoint(v.r.Context(), v.appRef(), v.endpointRef(), fields); err == nil {
			return v.redirect(endpointPath(stored.Of.Application, stored.Of.ID), "saved")
		}
	}
	if form.Problem = v.formProblem(err); form.Problem == nil {
		return err
	}
	if errors.Is(err, manage.ErrChangedMeanwhile) {
		if !v.session.Can(manage.Operate) {
			form.Timeout = stored.Timeout
		}
		form.Revision, form.Conflicts = stored.Revision, stored.diff(form)
	}
	return v.showEndpointForm(form)
}

// diff lists the fields in which a stored form differs from a typed one.
func (form endpointForm) diff(typed endpointForm) []difference {
	list := func(names []string) string { return strings.Join(slices.Sorted(slices.Values(names)), ", ") }
	yes := map[bool]string{true: "yes", false: "no"}
	return differences(
		[3]string{"URL", form.URL, typed.URL}, [3]string{"Description", form.Description, typed.Description},
		[3]string{"Event types", list(form.eventTypes), list(typed.eventTypes)}, [3]string{"Headers", form.Headers, typed.Headers},
		[3]string{"Rate limit", form.Rate, typed.Rate}, [3]string{"Channels", list(splitList(form.Channels)), list(splitList(typed.Channels))},
		[3]string{"In order", yes[form.Ordered], yes[typed.Ordered]}, [3]string{"Timeout", form.Timeout, typed.Timeout},
	)
}

func (v *visit) endpointFields(form endpointForm) (f manage.EndpointFields, err error) {
	f = manage.EndpointFields{URL: &form.URL, Description: &form.Description, EventTypes: &form.eventTypes,
		Channels: new(splitList(form.Channels)), Ordered: &form.Ordered}
	if f.ThrottleRate, err = wholeNumber("throttleRate", form.Rate); err != nil {
		return f, err
	}
	if v.session.Can(manage.Operate) {
		if f.TimeoutSeconds, err = wholeNumber("timeoutSeconds", form.Timeout); err != nil {
			return f, err
		}
	}
	var stored map[string]string
	if form.Of != nil {
		stored = form.Of.Secrets.Headers
	}
	headers, kept, err := parseHeaders(form.Headers, stored)
	f.Headers, f.KeepHeaders = &headers, &kept
	return f, err
}

// parseHeaders reads the form's "Name: value" lines. It returns the headers whose values
// were typed, and the names of the stored headers whose values were left masked.
func parseHeaders(text string, stored map[string]string) (typed map[string]string, kept []string, err error) {
	typed = map[string]string{}
	for i, line := range strings.Split(text, "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		name, value, ok := strings.Cut(line, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		_, isStored := stored[name]
		_, isTyped := typed[name]
		switch {
		case !ok:
			return nil, nil, manage.Invalid("headers", `must each be written "Name: value", and line %d is not`, i+1)
		case isTyped || slices.Contains(kept, name):
			return nil, nil, manage.Invalid("headers", "must each have a name of their own, and line %d does not", i+1)
		case value == masked && isStored:
			kept = append(kept, name)
		case strings.Contains(value, "•"):
			return nil, nil, manage.Invalid("headers", "that are hidden must be left as they are or typed in full: see line %d", i+1)
		default:
			typed[name] = value
		}
	}
	return typed, kept, nil
}
