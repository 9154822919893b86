package manage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/internal/tracing"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// TooLarge returns the Problem of a payload past max_payload.
func TooLarge(limit int64) *Problem {
	return &Problem{http.StatusRequestEntityTooLarge, "payload_too_large", "payload",
		fmt.Sprintf("the payload is larger than max_payload, which is %d bytes", limit)}
}

// Publish stores a message and its deliveries, and gives p.Message its id. With
// create, an application that does not exist is made first. The caller has
// checked that a payload without a content type is JSON.
func (s *Session) Publish(ctx context.Context, p *store.Publication, create *ApplicationFields) error {
	m := &p.Message
	err := cmp.Or(s.Require(Publish), checkName("eventType", m.EventType), checkUID("eventId", m.EventID),
		checkChannels("channels", m.Channels), checkTags("tags", m.Tags), checkDeliverAt(m.DeliverAt),
		checkContentType(m.ContentType), create.checkNested())
	if err != nil {
		return err
	}
	if limit := s.service.Settings().MaxPayload; int64(len(m.Payload)) > limit {
		return TooLarge(limit)
	}
	m.Trace = tracing.Parent(ctx)
	_, err = s.store.Publish(ctx, p)
	if errors.Is(err, store.ErrNotFound) && create != nil {
		if err = s.ensureApplication(ctx, p.To, *create); err == nil {
			_, err = s.store.Publish(ctx, p)
		}
	}
	return orTaken(orMissing(err, "application"), "eventId", "message")
}

// checkDeliverAt lets a time in the past go through, as the request may be a retry or from a clock that is behind.
func checkDeliverAt(at time.Time) error {
	if !at.IsZero() && (at.Unix() <= 0 || time.Until(at) > MaxDelay) {
		return Invalid("deliverAt", "must be after 1970 began, and at most %d days ahead", MaxDelay/(24*time.Hour))
	}
	return nil
}

// PayloadRetention returns a message's own retention, which is given as a number of some unit.
func PayloadRetention(field string, n int, unit time.Duration) (time.Duration, error) {
	if most := int(MaxPayloadRetention / unit); n < 1 || n > most {
		return 0, Invalid(field, "must be from 1 to %d", most)
	}
	return time.Duration(n) * unit, nil
}

func checkContentType(text string) error {
	const field = "transformationsParams.headers"
	if text == "" {
		return nil
	}
	if _, _, err := mime.ParseMediaType(text); err != nil || checkLine(field, text) != nil {
		return Invalid(field, "must give a content type such as text/plain, of at most %d characters", MaxLabel)
	}
	return nil
}

// Messages lists an application's messages, without their payloads.
func (s *Session) Messages(ctx context.Context, app string, f store.MessageFilter, p paging.Page) (list paging.List[*store.MessageRecord], err error) {
	a, err := s.application(ctx, ViewBase, app)
	if err := cmp.Or(err, checkFilter(f, &p)); err != nil {
		return list, err
	}
	return s.store.ListMessages(ctx, a.ID, f, p)
}

// MessagesInState lists the messages that have a delivery in a state. For outbound.Delivered, all of a
// message's deliveries must be in it.
func (s *Session) MessagesInState(ctx context.Context, app string, state outbound.State, f store.MessageFilter, p paging.Page) (list paging.List[*store.MessageRecord], err error) {
	a, err := s.application(ctx, ViewBase, app)
	if err := cmp.Or(err, checkFilter(f, &p)); err != nil {
		return list, err
	}
	return s.store.ListMessagesInState(ctx, a.ID, state, f, p)
}

// Message finds a message by its id, its event id or a delivery's webhook-id.
func (s *Session) Message(ctx context.Context, app, message string, withContent bool) (*store.MessageRecord, error) {
	m, err := s.message(ctx, ViewBase, app, message)
	if err == nil && withContent {
		err = s.store.LoadPayloads(ctx, m)
	}
	return m, err
}
