package manage

import (
	"cmp"
	"context"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/audit"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// withAudit returns a context to make a change with. The transaction of that change also writes e to the audit
// log. If nothing is changed, no entry is written.
func (s *Session) withAudit(ctx context.Context, e audit.Entry) context.Context {
	return s.withAuditFunc(ctx, func(*database.Tx) audit.Entry { return e })
}

// withAuditFunc is withAudit for an entry that can be built only after the change, for example because it
// needs a new id. An entry without an Action is not written.
func (s *Session) withAuditFunc(ctx context.Context, entry func(*database.Tx) audit.Entry) context.Context {
	return database.WithCompanion(ctx, func(tx *database.Tx) error {
		if e := entry(tx); e.Action != "" {
			s.addAuditEntry(tx, e)
		}
		return nil
	})
}

// auditSecretRead records that the caller has read a secret. If it fails, the secret must not be shown.
func (s *Session) auditSecretRead(ctx context.Context, e audit.Entry) error {
	return s.store.DB().WriteNew(ctx, func(tx *database.Tx) error {
		s.addAuditEntry(tx, e)
		return nil
	})
}

func (s *Session) addAuditEntry(tx *database.Tx, e audit.Entry) {
	e.Actor, e.ByLink = s.Name, s.TokenHash != nil
	audit.Add(tx, e)
}

func applicationEntry(action string, a *outbound.Application, detail ...string) audit.Entry {
	return audit.Entry{Action: action, Application: a.ID, Subject: cmp.Or(a.UID, a.Name), Detail: strings.Join(detail, ", ")}
}

func endpointEntry(action string, e *outbound.Endpoint, detail ...string) audit.Entry {
	return audit.Entry{Action: action, Application: e.Application, Subject: outbound.EndpointIDs.Format(e.ID), Detail: strings.Join(detail, ", ")}
}

func messageEntry(action string, m *outbound.Message, detail ...string) audit.Entry {
	return audit.Entry{Action: action, Application: m.Application, Subject: outbound.MessageIDs.Format(m.ID), Detail: strings.Join(detail, ", ")}
}

// sourceEntry returns an audit entry about a destination, a tenant or a receipt of a source.
func sourceEntry(action, source, name string, detail ...string) audit.Entry {
	return audit.Entry{Action: action, Subject: source + "/" + name, Detail: strings.Join(detail, ", ")}
}

func receiptEntry(action string, r *Receipt, detail ...string) audit.Entry {
	return sourceEntry(action, r.Source, inbound.ReceiptIDs.Format(r.ID), detail...)
}

// timeRangeDetail describes the time range of a replay, for an audit entry. It leaves out a zero time.
func timeRangeDetail(since, until time.Time) (detail []string) {
	if !since.IsZero() {
		detail = append(detail, "since "+since.UTC().Format(time.RFC3339))
	}
	if !until.IsZero() {
		detail = append(detail, "until "+until.UTC().Format(time.RFC3339))
	}
	return detail
}

// hostOf returns the host of a URL. The audit log stores no more, because the rest may contain a secret.
func hostOf(text string) string {
	if u, err := url.Parse(text); err == nil {
		return u.Host
	}
	return ""
}

// changedFields collects the API's names of the fields that an edit has changed.
type changedFields []string

func (c *changedFields) add(field string, was, is any) {
	if !reflect.DeepEqual(was, is) && (!isEmpty(was) || !isEmpty(is)) {
		*c = append(*c, field)
	}
}

func applicationUpdateEntry(before, after *outbound.Application) audit.Entry {
	var changed changedFields
	changed.add("name (was "+before.Name+")", before.Name, after.Name)
	changed.add("uid (was "+cmp.Or(before.UID, "none")+")", before.UID, after.UID)
	changed.add("metadata", before.Metadata, after.Metadata)
	return applicationEntry("application.update", after, changed...)
}

func endpointUpdateEntry(before, after *outbound.Endpoint) audit.Entry {
	var changed changedFields
	changed.add("url (at "+hostOf(after.URL)+")", before.URL, after.URL)
	changed.add("credentials in the url", before.Secrets.Basic, after.Secrets.Basic)
	changed.add("uid", before.UID, after.UID)
	changed.add("description", before.Description, after.Description)
	changed.add("eventTypes", before.EventTypes, after.EventTypes)
	changed.add("channels", before.Channels, after.Channels)
	changed.add("throttleRate", before.ThrottleRate, after.ThrottleRate)
	changed.add("metadata", before.Metadata, after.Metadata)
	changed.add("ordered", before.Ordered, after.Ordered)
	changed.add("timeoutSeconds", before.Timeout, after.Timeout)
	changed.add("headers", before.Secrets.Headers, after.Secrets.Headers)
	changed.add("legacySecret", before.Secrets.Legacy, after.Secrets.Legacy)
	changed.add("tls", before.Secrets.TLS, after.Secrets.TLS)
	changed.add("oauth", before.Secrets.OAuth, after.Secrets.OAuth)
	switch was, is := before.Disabled != outbound.Enabled, after.Disabled != outbound.Enabled; {
	case !slices.Equal(before.Secrets.Keys, after.Secrets.Keys):
		return endpointEntry("secret.rotate", after)
	case was && !is:
		return endpointEntry("endpoint.enable", after, changed...)
	case is && !was:
		return endpointEntry("endpoint.disable", after, changed...)
	}
	return endpointEntry("endpoint.update", after, changed...)
}

// isEmpty reports whether a value is a slice or a map without entries. The store does not tell an empty one
// from nil, so going from one to the other is no change.
func isEmpty(value any) bool {
	v := reflect.ValueOf(value)
	return (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}

// An AuditFilter narrows the audit log. Each field may be empty.
type AuditFilter struct {
	paging.Window
	// Application is an id or a uid. A deleted application's entries are found by its id.
	Application, Actor string
	// Action may be a family, such as "endpoint.*".
	Action string
}

// Audit lists the audit log, newest first.
func (s *Session) Audit(ctx context.Context, f AuditFilter, p paging.Page) (list paging.List[audit.Entry], err error) {
	if err := cmp.Or(s.Require(ViewAll), checkPage(&p), checkLine("actor", f.Actor), checkEventTypes("action", listOf(f.Action))); err != nil {
		return list, err
	}
	actions := outbound.Options{EventTypes: listOf(f.Action)}
	filter := audit.Filter{Window: f.Window, Application: outbound.ApplicationIDs.Parse(f.Application), Keep: func(e audit.Entry) bool {
		return (f.Actor == "" || e.Actor == f.Actor) && actions.Wants(e.Action, nil)
	}}
	if f.Application != "" && filter.Application == 0 {
		a, err := s.Application(ctx, f.Application)
		if IsNotFound(err) {
			return list, Invalid("app", "must be an application's uid, or its id if it has been deleted")
		} else if err != nil {
			return list, err
		}
		filter.Application = a.ID
	}
	return audit.List(s.store.DB().Read(ctx), filter, p)
}
