package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// public is the capability of a route that needs no token.
const public manage.Capability = 0

// none is the type of the query, the body or the response of an operation that has none.
type none struct{}

// A route is one operation of the API.
type route struct {
	id, method, path string
	segments         []string
	needs            manage.Capability
	status           int
	summary          string

	query, body *form
	answer      reflect.Type
	serve       func(*call) error

	// sends is set if the route exists only on a gateway with webhook_dispatch.
	sends bool
	// mayCreate is set if the status becomes 201 when the call has created something.
	mayCreate bool
	// makesMessage is set if the route publishes a message. Its Idempotency-Key is then stored with the message,
	// and no response is stored.
	makesMessage bool
	// inSteps is set if the work takes several transactions. It cannot commit together with its Idempotency-Key,
	// so it must be harmless to repeat.
	inSteps bool
	// largeBody, if set, replaces maxBody as the limit on the body's size.
	largeBody int64
	// bodyLimit, if set, computes the limit on the body's size from max_payload.
	bodyLimit func(maxPayload int64) int64
}

// op builds a route from a handler. The handler's types say how the query and the body are decoded and the
// response is encoded, and describe all three in the OpenAPI document.
func op[Query, Body, Answer any](id, pattern string, needs manage.Capability, status int, run func(*call, *Query, *Body) (Answer, error), summary string) *route {
	r := &route{id: id, needs: needs, status: status, summary: summary,
		query: formOf(reflect.TypeFor[Query]()), body: formOf(reflect.TypeFor[Body]()), answer: reflect.TypeFor[Answer]()}
	r.method, r.path, _ = strings.Cut(pattern, " ")
	r.segments = strings.Split(r.path[1:], "/")
	_, isList := any(*new(Answer)).(streamed)
	r.serve = func(c *call) error {
		var in struct {
			query Query
			body  Body
		}
		if err := c.decode(&in.query, &in.body); err != nil {
			return err
		}
		if isList {
			list, err := run(c, &in.query, &in.body)
			if err != nil {
				return err
			}
			return any(list).(streamed).send(c)
		}
		return c.once(func(ctx context.Context) (store.Answer, error) {
			c.ctx = ctx
			out, err := run(c, &in.query, &in.body)
			if err != nil {
				return store.Answer{}, err
			}
			return c.encode(out)
		})
	}
	return r
}

func (r *route) orCreated() *route {
	r.mayCreate = true
	return r
}

func (r *route) makingMessage(bodyLimit func(maxPayload int64) int64) *route {
	r.makesMessage, r.bodyLimit = true, bodyLimit
	return r
}

func (r *route) inSeveralTransactions() *route {
	r.inSteps = true
	return r
}

func (r *route) withBodyUpTo(bytes int64) *route {
	r.largeBody = bytes
	return r
}

// hasBody reports whether the route reads a request body.
func (r *route) hasBody() bool { return len(r.body.fields) > 0 || r.bodyLimit != nil }

func (c *call) decode(query, body any) error {
	if c.route.needs == public {
		return nil // any query is ignored, since a health check may add one to bypass a cache
	}
	if err := c.route.query.decodeQuery(c.r.URL.RawQuery, query); err != nil || !c.route.hasBody() {
		return err
	}
	if err := c.readBody(); err != nil || len(c.route.body.fields) == 0 {
		return err
	}
	return c.route.body.decodeBody(c.body, body)
}

// pathValues are the path parameters of a request, such as {app}.
type pathValues struct{ app, endpoint, message, attempt, eventType, task, source, destination, receipt, tenant string }

func (p *pathValues) named(segment string) *string {
	switch segment {
	case "{app}":
		return &p.app
	case "{endpoint}":
		return &p.endpoint
	case "{message}":
		return &p.message
	case "{attempt}":
		return &p.attempt
	case "{eventType}":
		return &p.eventType
	case "{task}":
		return &p.task
	case "{source}":
		return &p.source
	case "{destination}":
		return &p.destination
	case "{receipt}":
		return &p.receipt
	case "{tenant}":
		return &p.tenant
	}
	return nil
}

func (r *route) matches(segments []string) bool {
	return slices.EqualFunc(r.segments, segments, func(want, got string) bool { return want == got || want[0] == '{' && got != "" })
}

// findRoute sets the call's route and path parameters. It splits the path before it unescapes it, so that an
// id with an escaped slash cannot select another route. http.ServeMux is not used, because it redirects some
// paths.
func (c *call) findRoute() error {
	// Older SDKs end each path with a slash.
	path := strings.TrimSuffix(strings.TrimPrefix(c.r.URL.EscapedPath(), "/"), "/")
	segments := strings.SplitN(path, "/", 12)
	var allowed []string
	for _, r := range routes {
		if !r.matches(segments) {
			continue
		}
		if r.method != c.r.Method && (r.method != http.MethodGet || c.r.Method != http.MethodHead) {
			allowed = append(allowed, r.method)
			continue
		}
		c.route = r
		for i, segment := range r.segments {
			if value := c.path.named(segment); value != nil {
				*value, _ = url.PathUnescape(segments[i]) // EscapedPath is well formed
			}
		}
		return nil
	}
	if allowed == nil {
		return &manage.Problem{Status: http.StatusNotFound, Code: "unknown_path", Detail: "there is no such operation: GET " + openAPIPath + " lists them"}
	}
	c.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return &manage.Problem{Status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Detail: fmt.Sprintf("this path takes %s", strings.Join(allowed, ", "))}
}
