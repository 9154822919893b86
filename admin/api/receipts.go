package api

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/jsonscan"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
)

type receiptQuery struct {
	contentQuery
	Tenant opt[string] `in:"tenant"`
	// PayloadEncoding is "base64" to ask for the exact bytes of every payload.
	PayloadEncoding opt[string] `in:"payload_encoding" limit:"base64"`
}

func (q *receiptQuery) check() error {
	if q.PayloadEncoding.state == present && q.PayloadEncoding.value != "base64" {
		return manage.Invalid("payload_encoding", "must be base64, or be left out")
	}
	return nil
}

type receiptsQuery struct {
	pageQuery
	receiptQuery
	WebhookID  opt[string]    `in:"webhook_id"`
	EventTypes opt[[]string]  `in:"event_types" limit:"inboundTypes"`
	Outcome    opt[[]string]  `in:"outcome" limit:"outcomes"`
	Before     opt[time.Time] `in:"before"`
	After      opt[time.Time] `in:"after"`
}

type receiptOut struct {
	ID        string    `json:"id"`
	Source    string    `json:"source"`
	WebhookID *string   `json:"webhookId"`
	EventType *string   `json:"eventType"`
	Tenant    *string   `json:"tenant"`
	Timestamp time.Time `json:"timestamp"`
	Path      string    `json:"path"`
	Size      int64     `json:"size"`
	Outcome   string    `json:"outcome" limit:"outcome"`
	// StatusCode is the status that the sender received. For a proxied request, that is the app's status.
	StatusCode int                 `json:"responseStatusCode"`
	Duration   int64               `json:"responseDurationMs"`
	Deliveries []queuedDeliveryOut `json:"deliveries"`
	// Stored is set while the request is stored, and so can be sent again. The fields below are present only then.
	Stored bool `json:"stored"`

	Method          string            `json:"method,omitempty"`
	Target          string            `json:"target,omitempty"`
	ClientIP        string            `json:"clientIp,omitempty"`
	Headers         map[string]string `json:"headers,omitempty"`
	Payload         json.RawMessage   `json:"payload,omitempty"`
	PayloadEncoding string            `json:"payloadEncoding,omitempty" limit:"encoding"`
}

type queuedDeliveryOut struct {
	Destination string             `json:"destination"`
	Status      string             `json:"status" limit:"deliveryStatus"`
	NextAttempt *time.Time         `json:"nextAttempt"`
	Attempts    []queuedAttemptOut `json:"attempts"`
}

type queuedAttemptOut struct {
	ID        string    `json:"id"`
	Timestamp time.Time `json:"timestamp"`
	resultOut
}

func showQueuedDelivery(d manage.Delivery) queuedDeliveryOut {
	out := queuedDeliveryOut{d.To.Name, d.Status(), timeOrNull(d.NextAttempt), []queuedAttemptOut{}}
	for _, a := range d.Attempts {
		out.Attempts = append(out.Attempts, queuedAttemptOut{inbound.AttemptIDs.Format(a.ID), a.ID.Time(), showResult(a.Result, a.Manual)})
	}
	return out
}

// show loads a receipt's attempts and request, and builds its response. It works on a copy, so that a list
// does not keep what was loaded for every receipt in memory.
func (q *receiptQuery) show(c *call, listed *manage.Receipt) (out receiptOut, err error) {
	r := *listed
	r.Deliveries = slices.Clone(r.Deliveries)
	if err := c.LoadAttempts(c.ctx, &r, manage.MaxAttemptsShown); err != nil {
		return out, err
	}
	out = receiptOut{
		ID: inbound.ReceiptIDs.Format(r.ID), Source: r.Source, WebhookID: orNull(r.WebhookID), EventType: orNull(r.EventType), Tenant: orNull(r.Tenant),
		Timestamp: r.ID.Time(), Path: r.Path, Size: r.Size, Outcome: r.Outcome.String(), StatusCode: r.Status, Duration: r.Duration.Milliseconds(),
		Deliveries: []queuedDeliveryOut{}, Stored: r.HasRequest,
	}
	for _, d := range r.Deliveries {
		out.Deliveries = append(out.Deliveries, showQueuedDelivery(d))
	}
	if !q.withContent() {
		return out, nil
	}
	request, err := c.Request(c.ctx, &r)
	if request == nil {
		return out, err
	}
	out.Method, out.Target, out.ClientIP, out.Headers = request.Method, request.Target, request.ClientIP, map[string]string{"host": request.Host}
	for name, values := range request.Header {
		out.Headers[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	switch body := request.Body; {
	case q.PayloadEncoding.state == present || !utf8.Valid(body):
		out.PayloadEncoding = "base64"
		out.Payload, err = marshal(append([]byte{}, body...))
	case jsonscan.TooDeep(body, jsonscan.MaxDepth) < 0 && json.Valid(body):
		out.Payload, out.PayloadEncoding = body, "json"
	default:
		out.PayloadEncoding = "text"
		out.Payload, err = marshal(string(body))
	}
	return out, err
}

func listReceipts(c *call, q *receiptsQuery, _ *none) (out listOut[receiptOut], err error) {
	if err := q.check(); err != nil {
		return out, err
	}
	list, err := c.Receipts(c.ctx, c.path.source, manage.ReceiptFilter{
		WebhookID: q.WebhookID.value, Tenant: q.Tenant.value, EventTypes: q.EventTypes.value, Outcomes: q.Outcome.value,
		Window: paging.Window{After: q.After.value, Before: q.Before.value},
	}, q.page())
	return showListWithLookups(list, q.show), err
}

func getReceipt(c *call, q *receiptQuery, _ *none) (out receiptOut, err error) {
	r, err := c.ReceiptOfTenant(c.ctx, c.path.source, q.Tenant.value, c.path.receipt)
	if err := cmp.Or(q.check(), err); err != nil {
		return out, err
	}
	return q.show(c, r)
}

func eraseRequest(c *call, _, _ *none) (none, error) {
	return none{}, c.EraseRequest(c.ctx, c.path.source, c.path.receipt)
}

func resendWebhook(c *call, _, _ *none) (none, error) {
	return none{}, c.ResendWebhook(c.ctx, c.path.source, c.path.receipt, c.path.destination)
}

func discardWebhook(c *call, _, _ *none) (none, error) {
	return none{}, c.Discard(c.ctx, c.path.source, c.path.receipt, c.path.destination)
}
