package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/internal/fairshare"
	"github.com/caddywebhooks/caddy-webhooks/internal/jsonscan"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

func sendLimit(maxPayload int64) int64 { return maxPayload + int64(len(byteOrderMark)) }

// createLimit returns the largest body of a request to create a message. It leaves room for the fields
// beside the payload, and for the escapes in a rawPayload.
func createLimit(maxPayload int64) int64 { return 2*maxPayload + maxBody }

type messageIn struct {
	EventType   opt[string]          `in:"eventType,required" limit:"name"`
	Payload     opt[json.RawMessage] `in:"payload,required" limit:"payload"`
	EventID     opt[string]          `in:"eventId,nonempty" limit:"name"`
	Channels    opt[[]string]        `in:"channels" limit:"channels"`
	Application opt[applicationIn]   `in:"application"`
	Raw         opt[rawPayloadIn]    `in:"transformationsParams"`
	Tags        opt[[]string]        `in:"tags" limit:"tags"`
	DeliverAt   opt[time.Time]       `in:"deliverAt" limit:"deliverAt"`
	Days        opt[int]             `in:"payloadRetentionPeriod" limit:"retentionDays"`
	Hours       opt[int]             `in:"payloadRetentionHours" limit:"retentionHours"`
}

// sdkRetentionDays is what some SDKs send as payloadRetentionPeriod unless they are told otherwise.
const sdkRetentionDays = 90

// payloadRetention returns 0 if the message asks for none.
func (in *messageIn) payloadRetention() (time.Duration, error) {
	switch days, hours := in.Days.given(), in.Hours.given(); {
	case hours != nil && days != nil && *days != sdkRetentionDays:
		return 0, manage.Invalid("payloadRetentionHours", "cannot be given together with payloadRetentionPeriod")
	case hours != nil:
		return manage.PayloadRetention("payloadRetentionHours", *hours, time.Hour)
	case days != nil:
		return manage.PayloadRetention("payloadRetentionPeriod", *days, 24*time.Hour)
	}
	return 0, nil
}

type rawPayloadIn struct {
	Payload opt[string]            `in:"rawPayload" limit:"payload"`
	Headers opt[map[string]string] `in:"headers" limit:"contentType"`
}

// content returns what is to be delivered.
func (in *messageIn) content() (outbound.Content, error) {
	raw := &in.Raw.value
	content := outbound.Content{Payload: in.Payload.value}
	if raw.Payload.state == present {
		content = outbound.Content{Payload: []byte(raw.Payload.value), ContentType: "application/json"}
	}
	for name, value := range raw.Headers.value {
		if !strings.EqualFold(name, "content-type") || len(raw.Headers.value) > 1 {
			return content, manage.Invalid("transformationsParams.headers", "can have content-type alone: set others on the endpoint")
		}
		content.ContentType = cmp.Or(value, content.ContentType)
	}
	return content, nil
}

type messageOut struct {
	ID        string     `json:"id"`
	EventType string     `json:"eventType"`
	EventID   *string    `json:"eventId"`
	Channels  []string   `json:"channels"`
	Tags      []string   `json:"tags"`
	Timestamp time.Time  `json:"timestamp"`
	DeliverAt *time.Time `json:"deliverAt"`
	// Payload is the last field, for encode.
	Payload json.RawMessage `json:"payload"`
}

// encode writes the payload as it came, where encoding/json would scan and compact it.
func (m *messageOut) encode() ([]byte, error) {
	bare := *m
	bare.Payload = nil
	head, err := json.Marshal(&bare)
	return bytes.Join([][]byte{bytes.TrimSuffix(head, []byte("null}")), m.Payload, []byte("}\n")}, nil), err
}

var (
	payloadLeftOut = json.RawMessage(`{}`)
	payloadDeleted = json.RawMessage(`{"expired":true}`)
)

func showMessage(m *outbound.Message, payload json.RawMessage) *messageOut {
	return &messageOut{outbound.MessageIDs.Format(m.ID), m.EventType, orNull(m.EventID), m.Channels, m.Tags, m.ID.Time(), orNull(m.DeliverAt), payload}
}

// wanted returns m if its payload was asked for, and otherwise nil.
func (q *contentQuery) wanted(m *store.MessageRecord) *store.MessageRecord {
	if !q.withContent() {
		return nil
	}
	return m
}

func (q *contentQuery) show(c *call, m *store.MessageRecord) *messageOut {
	switch {
	case !q.withContent():
		return showMessage(&m.Message, payloadLeftOut)
	case m.Deleted:
		return showMessage(&m.Message, payloadDeleted)
	}
	return showMessage(&m.Message, c.sdk.asJSON(m.Payload))
}

func send(c *call, q *contentQuery, _ *none) (*messageOut, error) {
	payload := bytes.TrimPrefix(c.body, byteOrderMark)
	if err := checkJSON("body", payload, jsonscan.MaxDepth); err != nil {
		return nil, err
	}
	return c.publish(q, outbound.Message{EventType: c.path.eventType, Content: outbound.Content{Payload: payload}}, nil)
}

func createMessage(c *call, q *contentQuery, in *messageIn) (*messageOut, error) {
	content, err := in.content()
	retention, retentionErr := in.payloadRetention()
	if err := cmp.Or(err, retentionErr); err != nil {
		return nil, err
	}
	m := outbound.Message{EventType: in.EventType.value, EventID: in.EventID.value, Content: content,
		DeliverAt: in.DeliverAt.value.UTC().Truncate(time.Millisecond), PayloadRetention: retention}
	if len(in.Channels.value) > 0 {
		m.Channels = in.Channels.value
	}
	if len(in.Tags.value) > 0 {
		m.Tags = in.Tags.value
	}
	return c.publish(q, m, in.Application.given().fields())
}

func (c *call) publish(q *contentQuery, m outbound.Message, create *manage.ApplicationFields) (*messageOut, error) {
	p := &store.Publication{To: c.path.app, Message: m, IdempotencyKey: c.messageKey()}
	if err := c.Publish(c.ctx, p, create); err != nil {
		return nil, err
	}
	if m.ContentType == "" && q.withContent() && (!c.sdk.needsPlainObjects() || isPlainObject(m.Payload)) {
		return showMessage(&p.Message, m.Payload), nil // known to be JSON
	}
	return q.show(c, &store.MessageRecord{Message: p.Message}), nil
}

func listMessages(c *call, q *messagesQuery, _ *none) (listOut[*messageOut], error) {
	list, err := c.Messages(c.ctx, c.path.app, q.filter(), q.page())
	return showListWithPayloads(list, func(m *store.MessageRecord) *messageOut { return q.show(c, m) }, q.wanted), err
}

func getMessage(c *call, q *contentQuery, _ *none) (out *messageOut, err error) {
	m, err := c.Message(c.ctx, c.path.app, c.path.message, q.withContent())
	if err != nil {
		return nil, err
	}
	err = fairshare.Do(c.ctx, func() error {
		out = q.show(c, m) // scans the whole payload
		return nil
	})
	return out, err
}
