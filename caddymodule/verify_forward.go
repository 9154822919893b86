package caddymodule

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/internal/sources"
)

// runOn is how long the app may go on with a request whose sender has hung up.
const runOn = 5 * time.Minute

// An exchange is one guarded request. It is also the ResponseWriter of the
// handlers that follow, so that an id is recorded before its 2xx leaves.
type exchange struct {
	http.ResponseWriter
	v *Verify
	r *http.Request

	bodyRead bool
	verified verified
	claim    *dedupe.Claim // nil if the id is not to be remembered
	detached context.Context

	answered bool
	// replaced is set when the sender got our answer, and not the app's.
	replaced bool
}

// detach returns a context that outlives the sender's connection by runOn, and
// the start of an exit by exitGrace.
func detach(sender context.Context) (ctx context.Context, done func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(sender))
	stopExit := context.AfterFunc(exitDue, cancel)
	stopSender := context.AfterFunc(sender, func() {
		select {
		case <-time.After(runOn):
			cancel()
		case <-ctx.Done():
		}
	})
	return ctx, func() {
		stopExit()
		stopSender()
		cancel()
	}
}

// claimID reports whether this copy is the one for the app. If it is not, the
// sender has its answer.
func (x *exchange) claimID(ctx context.Context, ids *dedupe.Deduper) bool {
	var err error
	x.claim, err = ids.Claim(ctx, x.verified.Webhook)
	switch {
	case err == nil:
		return true
	case errors.Is(err, dedupe.ErrDuplicate):
		x.v.stats.Record(sources.Duplicate, time.Now())
		x.v.log.Info("webhook already handled", zap.String("reason", "duplicate"), zap.String("id", x.verified.ID))
		x.Header().Set("Webhook-Duplicate", "true")
		x.answer(http.StatusOK)
	case errors.Is(err, dedupe.ErrOtherURL):
		x.refuse(otherURL)
	case errors.Is(err, dedupe.ErrInFlight):
		x.refuse(problem{status: http.StatusServiceUnavailable, reason: "in_flight", detail: err.Error()})
	default:
		x.refuse(storeUnavailable(err))
	}
	return false
}

// forward runs the rest of the route, and answers if that does not.
func (x *exchange) forward(r *http.Request, next caddyhttp.Handler) {
	x.detached = r.Context()
	err := next.ServeHTTP(x, r)
	switch {
	case x.answered:
		if err != nil {
			x.v.log.Warn("answer cut short", zap.String("reason", "answer_incomplete"), zap.String("id", x.verified.ID), zap.Error(err))
		}
	case x.detached.Err() != nil:
		x.fail(interrupted)
	case err == nil:
		x.fail(noHandler)
	default:
		x.fail(handlerFailure(err))
	}
}

var (
	interrupted = problem{status: http.StatusServiceUnavailable, reason: "interrupted", detail: "the request was ended before the app had answered"}
	noHandler   = problem{status: http.StatusInternalServerError, reason: "no_handler",
		detail: "no handler took this webhook: add reverse_proxy or webhook_queue after webhook_verify"}
)

func handlerFailure(err error) problem {
	if p, ok := errors.AsType[problem](err); ok {
		return p
	}
	p := problem{status: http.StatusInternalServerError, reason: "handler_error", detail: "a handler after webhook_verify failed", err: err}
	if failure, ok := errors.AsType[caddyhttp.HandlerError](err); ok && failure.StatusCode >= http.StatusBadRequest {
		p.status, p.err = failure.StatusCode, failure.Err
	}
	switch p.status {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		p.reason, p.detail = "app_unreachable", "the app could not be reached, or did not answer"
	}
	return p
}

// WriteHeader settles the id on the first final status.
func (x *exchange) WriteHeader(status int) {
	switch {
	case x.answered:
	case caddyhttp.GetVar(x.r.Context(), "unhandled") != nil:
		// A handler that buffers, such as templates, makes a 200 of no answer.
		x.fail(noHandler)
	case status < http.StatusOK:
		x.ResponseWriter.WriteHeader(status)
	case status < http.StatusMultipleChoices:
		x.accept(status)
	case x.detached.Err() != nil:
		x.fail(interrupted)
	default:
		x.report(sources.Failed, problem{status: status, reason: "app_refused", detail: fmt.Sprintf("the app answered %d", status)})
		x.answer(status)
	}
}

func (x *exchange) accept(status int) {
	if x.claim != nil {
		// The app has done the work, so no deadline is a reason to forget it.
		if err := x.claim.Commit(context.Background()); err != nil {
			clear(x.Header())
			x.fail(storeUnavailable(err))
			return
		}
	}
	x.v.stats.Record(sources.Accepted, time.Now())
	x.answer(status)
}

func (x *exchange) Write(p []byte) (int, error) {
	if x.WriteHeader(http.StatusOK); x.replaced {
		return len(p), nil
	}
	return x.ResponseWriter.Write(p)
}

// FlushError keeps a flush from sending a 200 behind WriteHeader's back.
func (x *exchange) FlushError() error {
	x.WriteHeader(http.StatusOK)
	return http.NewResponseController(x.ResponseWriter).Flush()
}

// Unwrap is for http.ResponseController.
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }
