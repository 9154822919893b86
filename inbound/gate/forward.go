package gate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/sources"
)

// runOn is how long the app may go on with a request whose sender has hung up.
const runOn = 5 * time.Minute

// detach returns a context that outlives the sender's connection by runOn, and
// ends with exit.
func detach(sender, exit context.Context) (ctx context.Context, done func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(sender))
	stopExit := context.AfterFunc(exit, cancel)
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

// forward runs the rest of the route, and answers if that does not.
func (x *exchange) forward(r *http.Request, next Handler) {
	x.detached, x.forwarded = r.Context(), time.Now()
	err := next(x, r)
	switch {
	case x.answered:
		if err != nil {
			x.gate.Log.Warn("answer cut short", zap.String("reason", "answer_incomplete"), zap.String("id", x.receipt.WebhookID), zap.Error(err))
		}
	case x.detached.Err() != nil:
		x.fail(interrupted)
	case err == nil:
		x.fail(noHandler)
	case errors.Is(err, errDuplicate):
		x.answerDuplicate()
	default:
		x.fail(x.handlerFailure(err))
	}
}

var (
	interrupted = Problem{Status: http.StatusServiceUnavailable, Reason: "interrupted", Detail: "the request was ended before the app had answered"}
	noHandler   = Problem{Status: http.StatusInternalServerError, Reason: "no_handler",
		Detail: "no handler took this webhook: add reverse_proxy or webhook_queue after webhook_verify"}
)

func (x *exchange) handlerFailure(err error) Problem {
	if p, ok := errors.AsType[Problem](err); ok {
		return p
	}
	p := Problem{Status: http.StatusInternalServerError, Reason: "handler_error", Detail: "a handler after webhook_verify failed", Err: err}
	if status, cause := x.gate.Host.Failure(err); status >= http.StatusBadRequest {
		p.Status, p.Err = status, cause
	}
	switch p.Status {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		p.Reason, p.Detail = "app_unreachable", "the app could not be reached, or did not answer"
	}
	return p
}

// WriteHeader commits the webhook's id if the first final status is a 2xx, and otherwise releases it.
func (x *exchange) WriteHeader(status int) {
	switch {
	case x.answered:
	case x.gate.Host.Unhandled(x.r):
		// A handler that buffers, such as templates, makes a 200 of no answer.
		x.fail(noHandler)
	case status < http.StatusOK:
		x.ResponseWriter.WriteHeader(status)
	case status < http.StatusMultipleChoices:
		x.accept(status)
	case x.detached.Err() != nil:
		x.fail(interrupted)
	default:
		x.report(sources.Failed, Problem{Status: status, Reason: "app_refused", Detail: fmt.Sprintf("the app answered %d", status)})
		x.answer(status)
	}
}

func (x *exchange) accept(status int) {
	if x.claim != nil {
		if err := x.commit(status); err != nil {
			clear(x.Header())
			x.fail(StoreUnavailable(err))
			return
		}
	}
	x.noteReceipt(inbound.Delivered, status)
	x.gate.Stats.Record(sources.Accepted, time.Now())
	x.answer(status)
}

// commit remembers the id, and in the same commit writes the receipt if both are in the database.
func (x *exchange) commit(status int) error {
	var record dedupe.Record
	if x.stores.IDs.InDatabase() {
		record = x.stores.Queue.Store().RecordOf(x.finishReceipt(inbound.Delivered, status))
	}
	// The app has done the work, so no deadline is a reason to forget it.
	err := x.claim.Commit(context.Background(), record)
	x.recorded = record != nil && err == nil
	return err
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
