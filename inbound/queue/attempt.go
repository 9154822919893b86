package queue

import (
	"context"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/delivery"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/internal/tracing"
)

var erased = httpresult.Result{Cause: httpresult.CauseDeleted, Response: []byte("Not sent: the request was erased.")}

// A target is a destination that is in the running config and not paused.
type target struct {
	route       *runningRoute
	destination *inbound.Destination
}

func (t *target) Policy() delivery.Policy {
	p := delivery.Policy{Concurrency: t.route.Concurrency}
	if t.route.Rate > 0 {
		p.Interval = time.Duration(float64(time.Second) / t.route.Rate)
	}
	return p
}

// activeSince is since when the destination has been neither paused nor held.
func (t *target) activeSince() time.Time {
	if t.destination.Resumed.After(t.route.since) {
		return t.destination.Resumed
	}
	return t.route.since
}

func (t *target) Attempt(ctx context.Context, job delivery.Job) delivery.Report {
	r := &report{destination: t.destination, Outcome: &store.Outcome{Attempt: timeid.New(), Step: inbound.Step{
		Sent: job.Delivery.(inbound.Delivery), Result: erased,
		ActiveSince: t.activeSince(), Schedule: t.route.Schedule, GiveUpAfter: t.route.GiveUpAfter, Luck: rand.Float64(),
	}}}
	switch content := job.Content.(type) {
	case *inbound.Webhook:
		r.webhookID, r.eventType = content.WebhookID, content.EventType
		r.Result = t.forward(ctx, content, r.Sent)
		t.route.lastFailed.Store(!r.Result.Succeeded())
	case unreadable:
		r.Result = notAnswered(content.error)
	}
	return r
}

func (t *target) forward(ctx context.Context, webhook *inbound.Webhook, sent inbound.Delivery) httpresult.Result {
	r, err := webhook.HTTP()
	if err != nil {
		return notAnswered(err)
	}
	span := tracing.Forward(r.Header)
	result := send(ctx, t.route.Route, r, webhook)
	if span != nil {
		span.End(result, attribute.String("webhook.id", webhook.WebhookID), attribute.Int("webhook.attempt", sent.Tries+1),
			attribute.String("webhook.source", t.destination.Source), attribute.String("webhook.destination", t.destination.Name))
	}
	return result
}

type report struct {
	*store.Outcome
	destination          *inbound.Destination
	webhookID, eventType string
}

func (r *report) Verdict() delivery.Verdict { return r.Result.Verdict() }

func (r *report) LogFields() []zap.Field {
	return []zap.Field{
		zap.String("source", r.destination.Source), zap.String("destination", r.destination.Name),
		zap.String("receipt", inbound.ReceiptIDs.Format(r.Sent.Receipt)), zap.String("id", r.webhookID),
	}
}

func (r *report) eventData() inbound.EventData {
	return inbound.EventData{
		Source: r.destination.Source, Destination: r.destination.Name, ReceiptID: inbound.ReceiptIDs.Format(r.Sent.Receipt),
		WebhookID: r.webhookID, EventType: r.eventType, Failures: r.After.Tries, LastCause: r.Result.Summary(),
	}
}

func (q *Queue) logOutcome(r *report) {
	level, message := zap.WarnLevel, "attempt failed"
	if r.Result.Succeeded() {
		level, message = zap.DebugLevel, "delivered"
	}
	entry := q.host.Log.Check(level, message)
	if entry == nil {
		return
	}
	fields := append(r.LogFields(),
		zap.String("reason", r.Result.Outcome()), zap.Int("attempt", r.Sent.Tries+1), zap.Duration("duration", r.Result.Duration))
	if r.Result.Status == 0 {
		fields = append(fields, zap.ByteString("detail", r.Result.Response))
	} else {
		fields = append(fields, zap.Int("status", r.Result.Status))
	}
	if r.After.State == inbound.Pending && !r.Moved {
		fields = append(fields, zap.Duration("retry_in", max(r.After.Due.Sub(r.Ended), 0)))
	}
	entry.Write(fields...)
}
