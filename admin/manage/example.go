package manage

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// An Example is a request to send a test message.
type Example struct {
	EventType string
	// Index chooses among the examples in the event type's newest schema.
	Index          int
	IdempotencyKey store.IdempotencyKey
}

// SendExample sends a test message to one endpoint, whatever its filters.
func (s *Session) SendExample(ctx context.Context, app, endpoint string, x Example) (*store.MessageRecord, error) {
	_, e, err := s.endpoint(ctx, CreateAttempts, app, endpoint)
	if err := cmp.Or(err, checkName("eventType", x.EventType)); err != nil {
		return nil, err
	}
	if e.Disabled != outbound.Enabled {
		return nil, store.ErrDisabled
	}
	p := &store.Publication{To: outbound.ApplicationIDs.Format(e.Application), Only: e.ID, IdempotencyKey: x.IdempotencyKey}
	p.Message.EventType = x.EventType
	if p.Message.Payload, err = s.examplePayload(ctx, x); err != nil {
		return nil, err
	}
	if _, err := s.store.Publish(ctx, p); err != nil {
		return nil, orMissing(err, "endpoint")
	}
	return s.Message(ctx, app, outbound.MessageIDs.Format(p.Message.ID), true) // for a repeat, the first one's payload
}

func (s *Session) examplePayload(ctx context.Context, x Example) ([]byte, error) {
	var examples []json.RawMessage
	if t, err := s.store.EventType(ctx, x.EventType); err == nil {
		if versions := SchemaVersions(t.Schemas); len(versions) > 0 {
			examples = versions[0].Examples
		}
	} else if !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	switch {
	case x.Index < 0 || len(examples) > 0 && x.Index >= len(examples):
		return nil, Invalid("exampleIndex", "must be from 0 to %d", max(len(examples)-1, 0))
	case len(examples) > 0:
		return examples[x.Index], nil
	}
	return fmt.Appendf(nil, `{"type":%q,"timestamp":%q,"data":{"test":true}}`, x.EventType, time.Now().UTC().Format(time.RFC3339)), nil
}
