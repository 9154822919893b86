package manage

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/caddywebhooks/caddy-webhooks/admin/openapi"
	"github.com/caddywebhooks/caddy-webhooks/internal/audit"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// The limits of one import of event types.
const (
	MaxImported = 1000
	// MaxImportBytes limits the request's body and, separately, the total size of the imported schemas.
	MaxImportBytes = 8 << 20
)

// An Import is a request to create event types from the webhooks of an OpenAPI document.
type Import struct {
	// Document is JSON or YAML. Field is the request's field that it came in, which errors name.
	Document []byte
	Field    string
	// DryRun stores nothing. ReplaceAll archives the event types that the document lacks.
	DryRun, ReplaceAll bool
}

// ImportEventTypes creates or replaces all of a document's event types, in one transaction. It returns them,
// and the names of the event types that ReplaceAll archived.
func (s *Session) ImportEventTypes(ctx context.Context, in Import) (types []*store.EventType, archived []string, err error) {
	const before, after = `{"1":`, `}` // the imported schema is stored as the event type's version 1
	if err := s.Require(Operate); err != nil {
		return nil, nil, err
	}
	limits := openapi.Limits{Webhooks: MaxImported, SchemaBytes: MaxSchemas - len(before+after), TotalBytes: MaxImportBytes}
	webhooks, err := openapi.Webhooks(in.Document, limits)
	if err != nil {
		return nil, nil, Invalid(in.Field, "cannot be imported: %v", err)
	}
	for _, w := range webhooks {
		if err := cmp.Or(checkName("name", w.Name), EventTypeFields{Description: &w.Description, Group: &w.Group}.check()); err != nil {
			return nil, nil, Invalid(in.Field, "cannot be imported: webhook %.64q: its %v", w.Name, err)
		}
		t := &store.EventType{Name: w.Name, EventTypeDetails: store.EventTypeDetails{Description: w.Description, Deprecated: w.Deprecated, Group: w.Group}}
		if w.Schema != nil {
			t.Schemas = slices.Concat(json.RawMessage(before), w.Schema, json.RawMessage(after))
		}
		types = append(types, t)
	}
	switch {
	case !in.DryRun:
		entry := audit.Entry{Action: "event_type.import", Subject: fmt.Sprint(len(types), " event types")}
		archived, err = s.store.ImportEventTypes(s.withAudit(ctx, entry), types, in.ReplaceAll)
	case in.ReplaceAll:
		archived, err = s.store.OtherEventTypes(ctx, types)
	}
	return types, archived, err
}
