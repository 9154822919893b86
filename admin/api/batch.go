package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/internal/jsonscan"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

type batchItemIn struct {
	App       opt[string]          `in:"app,required" limit:"name"`
	EventType opt[string]          `in:"eventType,required" limit:"name"`
	Payload   opt[json.RawMessage] `in:"payload,required" limit:"payload"`
	EventID   opt[string]          `in:"eventId,nonempty" limit:"name"`
	Channels  opt[[]string]        `in:"channels" limit:"channels"`
	Key       opt[string]          `in:"idempotencyKey,nonempty" limit:"label"`
}

// batchRoute returns the route of POST /send. The usual constructor, op, cannot make it, because both its
// body and its answer are arrays. The route's body describes one item of the array.
func batchRoute() *route {
	r := &route{
		id: "sendBatch", method: http.MethodPost, path: "/send", segments: []string{"send"}, needs: manage.Publish, status: http.StatusAccepted,
		summary: "Publish several messages, all or none", sends: true, serve: sendBatch,
		query: formOf(reflect.TypeFor[contentQuery]()), body: formOf(reflect.TypeFor[batchItemIn]()), answer: reflect.TypeFor[[]*messageOut](),
	}
	return r.makingMessage(func(int64) int64 { return manage.MaxBatchBytes })
}

func sendBatch(c *call) error {
	var q contentQuery
	if err := c.route.query.decodeQuery(c.r.URL.RawQuery, &q); err != nil {
		return err
	}
	if len(c.r.Header.Get(keyHeader)) > maxKey {
		return keyTooLong()
	}
	if err := c.readBody(); err != nil {
		if manage.Explain(err).Code == "payload_too_large" {
			return bodyTooLarge(manage.MaxBatchBytes) // max_payload is each item's limit, not the body's
		}
		return err
	}
	batch, ownKeys, err := c.decodeBatch()
	if err != nil {
		return err
	}
	if err := c.PublishBatch(c.ctx, batch); err != nil {
		if reused, ok := errors.AsType[*store.BatchError](err); ok && !ownKeys[reused.Index] {
			return store.ErrKeyReused // the header's
		}
		return err
	}
	answer, err := batchAnswer(&q, batch, len(c.body))
	if err == nil {
		c.write(store.Answer{Status: c.route.status, Body: answer})
	}
	return err
}

// decodeBatch reads the body, and tells which of its items have an idempotencyKey.
func (c *call) decodeBatch() (batch []*store.Publication, ownKeys []bool, err error) {
	items, err := splitBatch(bytes.TrimPrefix(c.body, byteOrderMark))
	if err != nil {
		return nil, nil, err
	}
	batch, ownKeys = make([]*store.Publication, len(items)), make([]bool, len(items))
	requestKey, withoutKey := c.messageKey(), 0
	for i, item := range items {
		in, err := c.decodeItem(item)
		if err != nil {
			return nil, nil, manage.InItem(i, err)
		}
		// The payload is copied, or one that waits in memory would keep the whole body there.
		p := &store.Publication{To: in.App.value, Message: outbound.Message{
			EventType: in.EventType.value, EventID: in.EventID.value, Content: outbound.Content{Payload: bytes.Clone(in.Payload.value)},
		}}
		if len(in.Channels.value) > 0 {
			p.Message.Channels = in.Channels.value
		}
		if batch[i], ownKeys[i] = p, in.Key.state == present; ownKeys[i] {
			p.IdempotencyKey = c.itemKey(p, in.Key.value)
		} else if requestKey.Hash != nil {
			// Each item without a key of its own gets one from the request's Idempotency-Key and its position among
			// such items. The line break keeps that from matching any key that a header can carry.
			p.IdempotencyKey = requestKey
			p.IdempotencyKey.Hash = c.scopedKeyHash(c.r.URL, c.r.Header.Get(keyHeader)+"\n"+strconv.Itoa(withoutKey))
			withoutKey++
		}
	}
	return batch, ownKeys, nil
}

func (c *call) decodeItem(item []byte) (in batchItemIn, err error) {
	if item[0] != '{' {
		return in, manage.Invalid("body", "must be an array of objects")
	}
	if err := c.route.body.decodeObject(item, &in); err != nil {
		return in, err
	}
	if key := in.Key.value; len(key) > maxKey || strings.ContainsFunc(key, unicode.IsControl) {
		return in, manage.Invalid("idempotencyKey", "must have at most %d bytes, and no control characters", maxKey)
	}
	return in, nil
}

// itemKey returns the idempotency key that the same caller would get by sending the item alone, to
// /send/{app}/{eventType}. That route takes no event id and no channels, so an item which has either counts
// as a different request.
func (c *call) itemKey(p *store.Publication, key string) store.IdempotencyKey {
	m := &p.Message
	body := m.Payload
	if m.EventID != "" || m.Channels != nil {
		body = fmt.Appendf(nil, "%q%q%s", m.EventID, m.Channels, m.Payload)
	}
	return c.messageKeyOf(&url.URL{Path: "/send/" + p.To + "/" + m.EventType}, key, body)
}

// splitBatch returns the items of a JSON array. It reads no further than the first item past the limit.
func splitBatch(body []byte) (items [][]byte, err error) {
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		return nil, manage.Invalid("body", "must be a JSON array of messages: a single payload goes to /send/{app}/{eventType}")
	}
	for item := range elements(body) {
		if items = append(items, item); len(items) > manage.MaxBatch {
			return nil, manage.ErrBatchTooLong
		}
	}
	// The array and the item add two levels of nesting around each payload.
	if err = checkJSON("body", body, jsonscan.MaxDepth+2); err == nil {
		return items, nil
	}
	if i := slices.IndexFunc(items, func(item []byte) bool { return checkJSON("body", item, jsonscan.MaxDepth+1) != nil }); i >= 0 {
		return nil, manage.InItem(i, err)
	}
	if brokeInsideItem(body) {
		return nil, manage.InItem(len(items), err)
	}
	return nil, err
}

// brokeInsideItem reports whether the first syntax error of a JSON array lies within an object or array in it.
func brokeInsideItem(array []byte) bool {
	decoder := jsonscan.NewDecoder(array)
	return decoder.SkipValue() != nil && decoder.StackDepth() > 1
}

func batchAnswer(q *contentQuery, batch []*store.Publication, requestSize int) ([]byte, error) {
	const perMessage = 160 // about what a message has beside its payload
	if !q.withContent() {
		requestSize = 0
	}
	answer := append(make([]byte, 0, requestSize+perMessage*len(batch)), '[')
	for i, p := range batch {
		payload := payloadLeftOut
		if q.withContent() {
			payload = p.Message.Payload
		}
		message, err := showMessage(&p.Message, payload).encode()
		if err != nil {
			return nil, err
		}
		if i > 0 {
			answer = append(answer, ',')
		}
		answer = append(answer, bytes.TrimSpace(message)...)
	}
	return append(answer, "]\n"...), nil
}
