package manage

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// DeletePayload permanently erases a message's payload.
func (s *Session) DeletePayload(ctx context.Context, app, message string) error {
	m, err := s.message(ctx, Operate, app, message)
	if err != nil {
		return err
	}
	return s.store.DeletePayload(s.withAudit(ctx, messageEntry("payload.erase", &m.Message)), m.Application, m.ID)
}

// DeletePayloads is DeletePayload for several messages. It reports for each whether it was found. If it fails,
// some of the payloads may already have been erased.
func (s *Session) DeletePayloads(ctx context.Context, app string, messages []string) (found map[string]bool, err error) {
	a, err := s.application(ctx, Operate, app)
	if err := cmp.Or(err, checkList("ids", messages, MaxExpunged, outbound.ValidName, outbound.NameRule)); err != nil {
		return nil, err
	}
	found = map[string]bool{}
	var ids []outbound.ID
	for _, ref := range messages {
		m, err := s.store.FindMessage(ctx, a.ID, ref)
		if found[ref] = err == nil; err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
		if found[ref] && !m.Deleted {
			ids = append(ids, m.ID)
		}
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = outbound.MessageIDs.Format(id)
	}
	return found, s.store.DeletePayload(s.withAudit(ctx, applicationEntry("payload.erase", a, names...)), a.ID, ids...)
}

// DeleteAllPayloads starts a task that erases the payloads of all the messages that an application has.
func (s *Session) DeleteAllPayloads(ctx context.Context, app string) (store.Task, error) {
	a, err := s.application(ctx, Operate, app)
	if err != nil {
		return store.Task{}, err
	}
	return s.store.DeleteAllPayloads(s.withAudit(ctx, applicationEntry("payload.erase_all", a)), a.ID)
}

// DeleteResponse erases the body of the response to one attempt.
func (s *Session) DeleteResponse(ctx context.Context, app, message, attempt string) error {
	if err := s.Require(Operate); err != nil {
		return err
	}
	a, err := s.Attempt(ctx, app, message, attempt)
	if err != nil {
		return err
	}
	return s.store.DeleteResponse(s.withAudit(ctx, messageEntry("response.erase", &a.Of.Message, outbound.AttemptIDs.Format(a.ID))), &a.Attempt)
}
