package api

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

const healthTimeout = 2 * time.Second

type problemOut struct {
	Code   string `json:"code"`
	Detail string `json:"detail"`
}

type validationOut struct {
	Detail []faultOut `json:"detail"`
}

type faultOut struct {
	Loc  []string `json:"loc"`
	Msg  string   `json:"msg"`
	Type string   `json:"type"`
}

// shown returns a function that converts an operation's result with show, and passes its error through.
func shown[From, To any](show func(From) To) func(From, error) (To, error) {
	return func(value From, err error) (out To, _ error) {
		if err == nil {
			out = show(value)
		}
		return out, err
	}
}

func orNull[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

func orEmpty(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}

func (c *call) encode(out any) (a store.Answer, err error) {
	if a.Status = c.route.status; c.created {
		a.Status = http.StatusCreated
	}
	if c.sdk.needsNoContent(c.route) {
		a.Status = http.StatusNoContent
	}
	if m, ok := out.(*messageOut); ok {
		a.Body, err = m.encode()
	} else if a.Status != http.StatusNoContent {
		a.Body, err = marshal(out)
	}
	if err == nil && a.Body != nil {
		a.Body = c.fit(c.route.answer, a.Body)
	}
	return a, err
}

func marshal(value any) ([]byte, error) {
	var text bytes.Buffer
	err := newEncoder(&text).Encode(value)
	return text.Bytes(), err
}

// newEncoder returns an encoder that does not escape '<', '>' and '&', so that payloads are shown as they
// came.
func newEncoder(out *bytes.Buffer) *json.Encoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder
}

func (c *call) write(a store.Answer) {
	h := c.w.Header()
	if len(a.Body) > 0 {
		h["Content-Type"], h["Content-Length"] = []string{"application/json"}, []string{strconv.Itoa(len(a.Body))}
	}
	if c.r.Method != http.MethodPost {
		h["Cache-Control"], h["X-Content-Type-Options"] = []string{"no-store"}, []string{"nosniff"}
	}
	// Otherwise Go would wait for the rest of the body before it sends the answer.
	if !c.bodyRead && c.r.ContentLength != 0 && c.r.ProtoMajor == 1 && a.Status >= http.StatusBadRequest {
		h.Set("Connection", "close")
	}
	c.w.WriteHeader(a.Status)
	c.writeBody(a.Body)
}

func (h *Handler) refuse(c *call, err error) {
	p := manage.Explain(err)
	var out any = problemOut{p.Code, p.Detail}
	switch p.Status {
	case http.StatusUnprocessableEntity:
		out = validationOut{[]faultOut{{c.locate(p.Field), p.Detail, "value_error"}}}
	case http.StatusUnauthorized:
		c.w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		c.w.Header().Set("Retry-After", "5")
	}
	if p.Status >= http.StatusInternalServerError && c.r.Context().Err() == nil {
		h.log.Error("API request failed", zap.String("reason", p.Code), zap.String("operation", c.route.id), zap.Error(err))
	}
	if c.streaming {
		// The status has been sent, so only a broken connection can tell the caller that the page is not whole.
		panic(http.ErrAbortHandler)
	}
	body, _ := marshal(out) // it has only strings
	c.write(store.Answer{Status: p.Status, Body: body})
}

// locate says where in the request a field is.
func (c *call) locate(field string) []string {
	first, _, _ := strings.Cut(field, ".")
	query, _ := parseQuery(c.r.URL.RawQuery)
	switch {
	case field == "body", field == "query":
		return []string{field}
	case strings.EqualFold(field, keyHeader):
		return []string{"header", field}
	case c.route.body.field(first) != nil:
	case query.Has(field) || c.route.query.field(field) != nil:
		return []string{"query", field}
	case c.path.eventType != "" && (field == "eventType" || field == "name"):
		return []string{"path", "eventType"}
	case c.path.tenant != "" && field == "tenant":
		return []string{"path", field}
	}
	return append([]string{"body"}, strings.Split(field, ".")...)
}

func health(c *call, _, _ *none) (none, error) {
	if err := c.service.Ready(); err != nil {
		return none{}, err
	}
	ctx, cancel := context.WithTimeout(c.ctx, healthTimeout)
	defer cancel()
	return none{}, c.service.Store().DB().Ping(ctx)
}
