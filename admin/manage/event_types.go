package manage

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/caddywebhooks/caddy-webhooks/internal/audit"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// EventTypeFields are the fields of an event type that a caller can set. A nil field keeps the stored value,
// and a pointer to the zero value clears it.
type EventTypeFields struct {
	Description, Group   *string
	Archived, Deprecated *bool
	Schemas              *json.RawMessage
}

func (f EventTypeFields) check() error {
	if schemas := valueOrZero(f.Schemas); len(schemas) > MaxSchemas || len(schemas) > 0 && schemas[0] != '{' {
		return Invalid("schemas", "must be an object of at most %d bytes, with a JSON Schema for each version", MaxSchemas)
	}
	return cmp.Or(checkText("description", valueOrZero(f.Description), MaxDescription), checkLine("groupName", valueOrZero(f.Group)))
}

// clearingAbsent returns the fields for a replacement, in which a field that was not given clears the stored
// value.
func (f EventTypeFields) clearingAbsent() EventTypeFields {
	return EventTypeFields{clearIfAbsent(f.Description), clearIfAbsent(f.Group), clearIfAbsent(f.Archived), clearIfAbsent(f.Deprecated), clearIfAbsent(f.Schemas)}
}

// EventTypes lists the catalogue of event types.
func (s *Session) EventTypes(ctx context.Context, f store.EventTypeFilter, p paging.Page) (list paging.List[*store.EventType], err error) {
	if err := cmp.Or(s.Require(ViewBase), checkPage(&p)); err != nil {
		return list, err
	}
	return s.store.ListEventTypes(ctx, f, p)
}

// EventType finds an event type by its name.
func (s *Session) EventType(ctx context.Context, name string) (*store.EventType, error) {
	if err := s.Require(ViewBase); err != nil {
		return nil, err
	}
	t, err := s.store.EventType(ctx, name)
	return t, orMissing(err, "event type")
}

// CreateEventType adds an event type to the catalogue. It replaces an archived one of the same name.
func (s *Session) CreateEventType(ctx context.Context, name string, f EventTypeFields) (*store.EventType, error) {
	t, _, err := s.saveEventType(ctx, name, f.clearingAbsent(), func(t *store.EventType, isNew bool) error {
		if !isNew && !t.Archived {
			return store.ErrExists
		}
		return nil
	})
	return t, err
}

// PutEventType replaces an event type, or creates it.
func (s *Session) PutEventType(ctx context.Context, name string, f EventTypeFields) (t *store.EventType, created bool, err error) {
	return s.saveEventType(ctx, name, f.clearingAbsent(), func(*store.EventType, bool) error { return nil })
}

// UpdateEventType changes the fields that are given.
func (s *Session) UpdateEventType(ctx context.Context, name string, f EventTypeFields) (*store.EventType, error) {
	t, _, err := s.saveEventType(ctx, name, f, func(_ *store.EventType, isNew bool) error {
		if isNew {
			return store.ErrNotFound
		}
		return nil
	})
	return t, err
}

// DeleteEventType archives an event type. With expunge, it deletes it.
func (s *Session) DeleteEventType(ctx context.Context, name string, expunge bool) error {
	if _, err := s.UpdateEventType(ctx, name, EventTypeFields{Archived: new(true)}); err != nil || !expunge {
		return err
	}
	return s.store.DeleteEventType(s.withAudit(ctx, audit.Entry{Action: "event_type.delete", Subject: name}), name)
}

func (s *Session) saveEventType(ctx context.Context, name string, f EventTypeFields, allowed func(*store.EventType, bool) error) (*store.EventType, bool, error) {
	if err := cmp.Or(s.Require(Operate), checkName("name", name), f.check()); err != nil {
		return nil, false, err
	}
	entry := audit.Entry{Subject: name}
	ctx = s.withAuditFunc(ctx, func(*database.Tx) audit.Entry { return entry })
	t, created, err := s.store.SaveEventType(ctx, name, func(t *store.EventType, isNew bool) error {
		switch {
		case isNew:
			entry.Action = "event_type.create"
		case valueOrZero(f.Archived) && !t.Archived:
			entry.Action = "event_type.archive"
		default:
			entry.Action = "event_type.update"
		}
		err := allowed(t, isNew)
		setIfGiven(&t.Description, f.Description)
		setIfGiven(&t.Group, f.Group)
		setIfGiven(&t.Archived, f.Archived)
		setIfGiven(&t.Deprecated, f.Deprecated)
		setIfGiven(&t.Schemas, f.Schemas)
		return err
	})
	return t, created, orTaken(orMissing(err, "event type"), "name", "event type")
}

// A SchemaVersion is one version of an event type's payload.
type SchemaVersion struct {
	Name     string
	Schema   json.RawMessage
	Examples []json.RawMessage
}

// SchemaVersions splits an event type's Schemas into its versions, the highest first. A schema can be any
// JSON, so one whose examples cannot be decoded is returned without them.
func SchemaVersions(schemas json.RawMessage) (versions []SchemaVersion) {
	var byName map[string]json.RawMessage
	_ = json.Unmarshal(schemas, &byName)
	for name, schema := range byName {
		var has struct {
			Examples []json.RawMessage
			Example  json.RawMessage
		}
		if _ = json.Unmarshal(schema, &has); len(has.Examples) == 0 && has.Example != nil {
			has.Examples = []json.RawMessage{has.Example}
		}
		versions = append(versions, SchemaVersion{name, schema, has.Examples})
	}
	slices.SortFunc(versions, func(a, b SchemaVersion) int {
		return cmp.Or(cmp.Compare(len(b.Name), len(a.Name)), cmp.Compare(b.Name, a.Name))
	})
	return versions
}
