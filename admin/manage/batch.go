package manage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/caddywebhooks/caddy-webhooks/internal/tracing"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// The limits of one batch of messages.
const (
	MaxBatch      = 1000
	MaxBatchBytes = 16 << 20
)

// ErrBatchTooLong is for a batch of more than MaxBatch items.
var ErrBatchTooLong = Invalid("body", "must have at most %d items: send the rest in another batch", MaxBatch)

// InItem turns a Problem into a 422 that names one item of a batch, counting from 0. It returns other
// errors as they are.
func InItem(index int, err error) error {
	p, ok := errors.AsType[*Problem](err)
	if !ok {
		return err
	}
	field := strconv.Itoa(index)
	if p.Field != "body" {
		field += "." + p.Field
	}
	return &Problem{http.StatusUnprocessableEntity, "validation", field, fmt.Sprintf("in item %d: %s", index, p.Detail)}
}

// PublishBatch stores a batch of messages in their order, all or none, and gives each its id. The caller
// has checked that the payloads are JSON.
func (s *Session) PublishBatch(ctx context.Context, batch []*store.Publication) error {
	if err := s.Require(Publish); err != nil || len(batch) == 0 {
		return err
	}
	if len(batch) > MaxBatch {
		return ErrBatchTooLong
	}
	limit, trace := s.service.Settings().MaxPayload, tracing.Parent(ctx)
	for i, p := range batch {
		m := &p.Message
		err := cmp.Or(checkName("app", p.To), checkName("eventType", m.EventType), checkUID("eventId", m.EventID), checkChannels("channels", m.Channels))
		if err == nil && int64(len(m.Payload)) > limit {
			err = TooLarge(limit)
		}
		if err != nil {
			return InItem(i, err)
		}
		m.Trace = trace
	}
	err := s.store.PublishBatch(ctx, batch)
	refused, ok := errors.AsType[*store.BatchError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, store.ErrNotFound):
		err = Invalid("app", "names no application: there is no %q", batch[refused.Index].To)
	case errors.Is(err, store.ErrReserved):
		err = Invalid("app", "is the gateway's own application, which cannot be published to")
	case errors.Is(err, store.ErrKeyReused):
		// The BatchError is kept, so that a caller which derived the item's key from a header can blame that
		// header.
		return errors.Join(InItem(refused.Index, Invalid("idempotencyKey", "was used before for a different request")), refused)
	default:
		err = Invalid("eventId", "is that of another message")
	}
	return InItem(refused.Index, err)
}
