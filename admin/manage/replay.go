package manage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// Resend asks for one more attempt of a delivery, outside its schedule.
func (s *Session) Resend(ctx context.Context, app, message, endpoint string) error {
	m, e, err := s.messageAndEndpoint(ctx, app, message, endpoint)
	if err != nil {
		return err
	}
	if m.Deleted {
		return store.ErrErased
	}
	if err = s.store.Resend(s.withAudit(ctx, messageEntry("message.resend", &m.Message, "to "+outbound.EndpointIDs.Format(e.ID))), m.ID, e.ID); errors.Is(err, store.ErrTooMany) {
		return &Problem{Status: http.StatusTooManyRequests, Code: "too_many_resends",
			Detail: fmt.Sprintf("%d resends of this delivery are waiting already", store.MaxResends)}
	}
	return orMissing(err, "delivery: the message was not addressed to this endpoint")
}

// Skip abandons a delivery that is pending or held, so that an ordered endpoint goes on to the next.
func (s *Session) Skip(ctx context.Context, app, message, endpoint string) error {
	m, e, err := s.messageAndEndpoint(ctx, app, message, endpoint)
	if err != nil {
		return err
	}
	if err = s.store.Skip(s.withAudit(ctx, messageEntry("message.skip", &m.Message, "at "+outbound.EndpointIDs.Format(e.ID))), e, m.ID); errors.Is(err, store.ErrNotWaiting) {
		return conflict("not_waiting", "", "the delivery has been delivered or abandoned already, so it holds nothing back")
	}
	return orMissing(err, "delivery: the message was not addressed to this endpoint")
}

// messageAndEndpoint finds a delivery's message and endpoint, for a caller with CreateAttempts.
func (s *Session) messageAndEndpoint(ctx context.Context, app, message, endpoint string) (*store.MessageRecord, *outbound.Endpoint, error) {
	m, err := s.message(ctx, CreateAttempts, app, message)
	if err != nil {
		return nil, nil, err
	}
	e, err := s.store.Endpoint(ctx, m.Application, endpoint)
	return m, e, orMissing(err, "endpoint")
}

// Replay starts a store.Recover, store.ReplayMissing or store.RetryNow task, for the messages published from
// since to until. If until is zero, the range has no end.
func (s *Session) Replay(ctx context.Context, app, endpoint string, kind store.TaskKind, since, until time.Time) (store.Task, error) {
	_, e, err := s.endpoint(ctx, CreateAttempts, app, endpoint)
	if err := cmp.Or(err, checkTimeRange(since, until)); err != nil {
		return store.Task{}, err
	}
	t, err := s.store.Replay(s.withAudit(ctx, endpointEntry(string(kind), e, timeRangeDetail(since, until)...)), kind, e.ID, since, until)
	return t, orMissing(err, "endpoint")
}

// checkBulkReplay validates a bulk replay, and returns its endpoint.
func (s *Session) checkBulkReplay(ctx context.Context, app, endpoint string, f store.ReplayFilter) (*outbound.Endpoint, error) {
	_, e, err := s.endpoint(ctx, CreateAttempts, app, endpoint)
	return e, cmp.Or(err, checkTimeRange(f.Since, f.Until), checkEventTypes("eventTypes", f.EventTypes), checkChannels("channel", listOf(f.Channel)),
		checkTags("tag", listOf(f.Tag)), checkStatusClass("statusCodeClass", f.StatusClass))
}

// StartBulkReplay starts a task that sends an endpoint's deliveries again, including those that were
// delivered.
func (s *Session) StartBulkReplay(ctx context.Context, app, endpoint string, f store.ReplayFilter) (store.Task, error) {
	e, err := s.checkBulkReplay(ctx, app, endpoint, f)
	if err != nil {
		return store.Task{}, err
	}
	t, err := s.store.StartBulkReplay(s.withAudit(ctx, endpointEntry(string(store.BulkReplay), e, timeRangeDetail(f.Since, f.Until)...)), e.ID, f)
	return t, orMissing(err, "endpoint")
}

// CountBulkReplay returns how many deliveries StartBulkReplay would send. If exact is false, counting stopped
// at its limit and there may be more.
func (s *Session) CountBulkReplay(ctx context.Context, app, endpoint string, f store.ReplayFilter) (count int, exact bool, err error) {
	e, err := s.checkBulkReplay(ctx, app, endpoint, f)
	if err != nil {
		return 0, false, err
	}
	return s.store.CountBulkReplay(ctx, e.ID, f)
}

// Task finds a task that Replay, StartBulkReplay or DeleteAllPayloads started.
func (s *Session) Task(ctx context.Context, task string) (store.Task, error) {
	if err := s.Require(ViewAll); err != nil {
		return store.Task{}, err
	}
	t, err := s.store.Task(ctx, outbound.TaskIDs.Parse(task))
	if err == nil && !slices.Contains([]store.TaskKind{store.Recover, store.ReplayMissing, store.RetryNow, store.BulkReplay, store.PurgeContent}, t.Kind) {
		err = store.ErrNotFound
	}
	return t, orMissing(err, "task")
}
