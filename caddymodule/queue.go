package caddymodule

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/service"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

const defaultQueueTimeout = 30 * time.Second

func init() {
	caddy.RegisterModule(new(Queue))
	registerHandler("webhook_queue", func() handler { return new(Queue) })
}

// Queue stores a verified webhook, answers 202, and has the dispatcher deliver
// it to the app until that answers 2xx. It passes any other request on, and
// answers 404 if no later handler takes it.
type Queue struct {
	// The app's URL, without a path: each request keeps its own. Takes {env.*}
	// and {file.*} placeholders. Required.
	Upstream string `json:"upstream,omitempty"`

	// How long the app may take over one request. Default: 30s.
	Timeout caddy.Duration `json:"timeout,omitempty"`

	// The gaps between attempts, each ±10%. The last repeats.
	// Default: 1s 5s 15s 30s 1m 2m 5m 10m.
	RetrySchedule []caddy.Duration `json:"retry_schedule,omitempty"`

	app       *App
	upstream  *url.URL
	options   outbound.QueueOptions
	endpoints sync.Map // by source
}

// CaddyModule returns the Caddy module information.
func (*Queue) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.webhook_queue", New: func() caddy.Module { return new(Queue) }}
}

// UnmarshalCaddyfile reads the directive:
//
//	webhook_queue [<matcher>] <upstream url> {
//		timeout <duration>
//		retry_schedule <duration>…
//	}
func (q *Queue) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if !d.AllArgs(&q.Upstream) {
		return d.Err("webhook_queue needs one upstream URL, as in webhook_queue http://app:3000")
	}
	return parseBlock(d, "webhook_queue", []option{durationOption("timeout", &q.Timeout), scheduleOption(&q.RetrySchedule)})
}

// Provision checks the settings, and asks the App for the dispatcher.
func (q *Queue) Provision(ctx caddy.Context) (err error) {
	q.options = outbound.QueueOptions{Timeout: defaultQueueTimeout, Schedule: outbound.DefaultQueueSchedule}
	err = errors.Join(
		setDuration("timeout", &q.options.Timeout, q.Timeout),
		setSchedule(&q.options.Schedule, q.RetrySchedule),
		required("upstream", q.Upstream, func(text string) error {
			u, err := outbound.ParseURL(text)
			if err != nil {
				return err
			}
			if u.RequestURI() != "/" {
				return errors.New("it takes no path or query, as each request keeps its own: use rewrite to change them")
			}
			q.upstream = &url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host}
			return nil
		}))
	if err != nil {
		return err
	}
	if q.app, err = appFrom(ctx); err != nil {
		return err
	}
	if err := q.app.verifiers.checkRoutes(ctx); err != nil {
		return err
	}
	q.app.queues = append(q.app.queues, q)
	return q.app.useSender(ctx)
}

// ServeHTTP leaves a problem to webhook_verify, which logs and answers it.
func (q *Queue) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	v := verifiedFrom(r.Context())
	if v == nil {
		return passOn(w, r, next)
	}
	repeat, err := q.enqueue(r, v)
	switch {
	case errors.Is(err, store.ErrKeyReused):
		return otherURL
	case err != nil:
		return storeUnavailable(err)
	case repeat:
		w.Header().Set("Webhook-Duplicate", "true")
	}
	w.WriteHeader(http.StatusAccepted)
	return nil
}

var notVerified = problem{status: http.StatusNotFound, reason: "not_verified",
	detail: "no webhook_verify guards this path, so webhook_queue has not stored the request"}

// passOn answers 404 if no later handler takes r. Caddy's empty 200 would tell
// a sender with the wrong URL that its webhook had been stored.
func passOn(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	err := next.ServeHTTP(w, r)
	// Inside an intercept, the answer that it has held back stands.
	_, intercepted := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).Get("http.intercept.status_code")
	if err == nil && !intercepted && caddyhttp.GetVar(r.Context(), "unhandled") != nil {
		notVerified.write(w)
	}
	return err
}

func (q *Queue) enqueue(r *http.Request, v *verified) (repeat bool, err error) {
	node, err := q.app.node.enter(r.Context())
	if err != nil {
		return false, err
	}
	defer node.leave()
	sender := node.sender
	if err := sender.Ready(); err != nil {
		return false, err
	}
	endpoint, err := q.endpoint(r.Context(), sender, v.Source)
	if err != nil {
		return false, err
	}
	head, err := queuedHead(r)
	if err != nil {
		return false, err
	}
	body, release, err := v.Body.Load(r.Context())
	if err != nil {
		return false, err
	}
	defer release()
	_, repeat, err = sender.Store().Enqueue(r.Context(), store.QueuedRequest{
		Endpoint: endpoint, Source: v.Source, ID: v.ID, BodyDigest: v.BodyDigest, URL: v.URL, Window: v.Window,
		Content: outbound.Content{Payload: body, ContentType: queuedContentType(r), Head: head},
	})
	return repeat, err
}

// endpoint is made on first use: only a request tells which sources reach this queue.
func (q *Queue) endpoint(ctx context.Context, sender *service.Service, source string) (outbound.ID, error) {
	if id, ok := q.endpoints.Load(source); ok {
		return id.(outbound.ID), nil
	}
	var configured []*url.URL
	for _, other := range q.app.queues {
		configured = append(configured, other.upstream)
	}
	options := q.options
	options.Source = source
	id, err := sender.Store().QueueEndpoint(ctx, q.upstream, options, configured)
	if err == nil {
		q.endpoints.Store(source, id)
	}
	return id, err
}

// adoptQueueBacklog applies a new address or schedule to the backlog at once,
// where the config leaves no doubt whose it is.
func (a *App) adoptQueueBacklog(ctx context.Context, sender *service.Service) error {
	for _, q := range a.queues {
		sources, err := sender.Store().QueueSources(ctx, q.upstream)
		if err != nil {
			return err
		}
		if len(a.queues) == 1 && len(a.verifiers.bySource) == 1 {
			sources = slices.Collect(maps.Keys(a.verifiers.bySource))
		}
		for _, source := range sources {
			if _, err := q.endpoint(ctx, sender, source); err != nil {
				return err
			}
		}
	}
	return nil
}

var (
	_ caddy.Provisioner           = (*Queue)(nil)
	_ caddyhttp.MiddlewareHandler = (*Queue)(nil)
)
