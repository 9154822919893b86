package caddymodule

import (
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/caddymodule/leakcheck"
	"github.com/caddywebhooks/caddy-webhooks/inbound/gate"
)

func init() { caddy.RegisterModule(new(Queue)) }

// Queue is webhook_queue. It stores a verified webhook and answers 202, or the status that the provider
// requires. It then delivers the webhook to each of its destinations, and retries until that destination
// answers 2xx. It passes an unverified request to the next handler, and answers 404 if no later handler
// takes it.
type Queue struct {
	// The app's URL, without a path: each request keeps its own path. This makes a destination named default,
	// or named host:port if a source has several such queues. Takes {env.*} and {file.*} placeholders.
	// Required without To.
	Upstream string `json:"upstream,omitempty"`

	// The named destinations. Each one whose event types match a webhook gets its own copy. Required without
	// Upstream.
	To []*DestinationConfig `json:"to,omitempty"`

	// These settings apply to each destination that does not have its own.
	DeliveryConfig

	// How long a request is kept after its last delivery was made or discarded.
	// Default: that of webhook_dispatch or webhook_admin, or 30d.
	Retention caddy.Duration `json:"retention,omitempty"`

	app *App
	// routes has one entry for each destination. App.serviceConfig copies it for each source, and fills in the
	// defaults that come from other handlers.
	routes []declaredRoute
	block  gate.Block // set when the App starts
}

// DestinationConfig is one destination of a queue.
type DestinationConfig struct {
	// The destination's name, which must be unique for each source that reaches the queue. The backlog belongs
	// to the name, so it survives a change of address. Required.
	Name string `json:"name,omitempty"`

	// The app's URL, as for the queue itself. Required without Routes.
	Upstream string `json:"upstream,omitempty"`

	// The handlers that each attempt runs through, in place of a URL.
	Routes caddyhttp.RouteList `json:"routes,omitempty"`

	// The event types that the destination gets: names, or families such as invoice.*. Default: all webhooks.
	EventTypes []string `json:"event_types,omitempty"`

	DeliveryConfig

	// definition is the result of definitionOf, saved before provisioning changes Routes.
	definition string
}

// DeliveryConfig is how a queue delivers to a destination.
type DeliveryConfig struct {
	// How long the app may take over one request. Default: 30s.
	Timeout caddy.Duration `json:"timeout,omitempty"`

	// The waits between attempts, each with ±10% of jitter. The last one repeats. Default: 1s 5s 15s 30s 1m 2m
	// 5m 10m.
	RetrySchedule []caddy.Duration `json:"retry_schedule,omitempty"`

	// The most attempts in flight, over all nodes.
	// Default: the dispatcher's endpoint_concurrency, or 32.
	Concurrency int `json:"concurrency,omitempty"`

	// The most attempts in a second, over all nodes. Default: no limit.
	Rate float64 `json:"rate,omitempty"`

	// A webhook is abandoned once it has been failing for this long. Time during which the destination is
	// paused or held does not count. Default: never.
	GiveUpAfter caddy.Duration `json:"give_up_after,omitempty"`
}

// CaddyModule returns the Caddy module information.
func (*Queue) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.webhook_queue", New: func() caddy.Module { return new(Queue) }}
}

// Provision checks the settings, and asks the App for the store.
func (q *Queue) Provision(ctx caddy.Context) (err error) {
	if q.app, err = appFrom(ctx); err != nil {
		return err
	}
	if q.routes, err = q.resolveRoutes(ctx); err != nil {
		return err
	}
	q.app.queues = append(q.app.queues, q)
	return nil
}

// ServeHTTP queues a verified request. It returns a failure as a gate.Problem, which the webhook_verify in
// front of it logs and answers.
func (q *Queue) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if !gate.IsVerified(r) {
		return passOn(w, r, next)
	}
	if isOwnAttempt(r) {
		return gate.QueueLoop
	}
	if err := q.app.service().ReadyToQueue(); err != nil {
		return gate.StoreUnavailable(err)
	}
	return q.block.Enqueue(w, r)
}

var notVerified = gate.Problem{Status: http.StatusNotFound, Reason: "not_verified",
	Detail: "no webhook_verify guards this path, so webhook_queue has not stored the request"}

// passOn calls the next handler, and answers 404 if no handler takes r. Caddy would answer an empty 200,
// which would tell a sender with a wrong URL that its webhook had been stored.
func passOn(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	err := next.ServeHTTP(w, r)
	// If an intercept handler is holding back a response, leave that response alone.
	_, intercepted := placeholdersOf(r).Get("http.intercept.status_code")
	if err == nil && !intercepted && unhandled(r) {
		notVerified.Write(w)
	}
	return err
}

var (
	_ caddy.Provisioner           = (*Queue)(nil)
	_ caddyhttp.MiddlewareHandler = (*Queue)(nil)
	_ leakcheck.Queue             = (*Queue)(nil)
)
