package queue

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
)

// ErrUnanswered is wrapped by a Handler's error when nothing took the request.
var ErrUnanswered = errors.New("no handler answered")

// send makes one attempt through a route, and returns by the route's timeout even if its handler does not.
func send(ctx context.Context, route *Route, r *http.Request, webhook *inbound.Webhook) httpresult.Result {
	ctx, cancel := context.WithTimeout(ctx, route.Timeout)
	defer cancel()
	began, w := time.Now(), &response{header: http.Header{}}
	var err error
	if r = r.WithContext(ctx); route.Cancellable {
		err = route.Handler(w, r, webhook)
	} else {
		err = runUntilDone(route.Handler, w, r, webhook)
	}
	result := w.result()
	switch {
	case errors.Is(err, ErrUnanswered):
		result = notAnswered(err)
	case result.Status != 0 && (ctx.Err() == nil || result.Status != statusCancelled):
		// The status decides, whatever became of the body.
	case ctx.Err() != nil:
		result = httpresult.Result{Cause: httpresult.CauseTimeout, Response: fmt.Appendf(nil, "Timeout: no answer within %s.", route.Timeout)}
	default:
		result = notAnswered(cmp.Or(err, ErrUnanswered))
	}
	result.Duration = time.Since(began)
	return result
}

// runUntilDone runs a handler on a goroutine of its own, and stops waiting for it when the request's context ends.
func runUntilDone(handler Handler, w http.ResponseWriter, r *http.Request, webhook *inbound.Webhook) error {
	ended := make(chan error, 1)
	go func() {
		// A proxy panics when the app cuts its answer short.
		defer func() {
			if p := recover(); p != nil {
				ended <- fmt.Errorf("the handler was aborted: %v", p)
			}
		}()
		ended <- handler(w, r, webhook)
	}()
	select {
	case err := <-ended:
		return err
	case <-r.Context().Done():
		return nil
	}
}

// statusCancelled is what Caddy's proxy writes when its request's context ends.
const statusCancelled = 499

// notAnswered is the result of an attempt that got no response. Only the operator
// reads it, so it has the error's own words.
func notAnswered(err error) httpresult.Result {
	cause := httpresult.CauseConnection
	_, isDNS := errors.AsType[*net.DNSError](err)
	_, isCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, isNotTLS := errors.AsType[tls.RecordHeaderError](err)
	network, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, ErrUnanswered), errors.Is(err, store.ErrUnreadable):
		cause = httpresult.CauseUnanswered
	case isDNS:
		cause = httpresult.CauseDNS
	case isCertificate, isNotTLS:
		cause = httpresult.CauseTLS
	case network != nil && network.Timeout():
		cause = httpresult.CauseTimeout
	}
	words := "No answer: " + err.Error() + "."
	return httpresult.Result{Cause: cause, Response: []byte(words[:min(len(words), httpresult.MaxResponse)])}
}

// A response is the ResponseWriter of an attempt. It keeps the start of the body.
type response struct {
	header http.Header

	// mu guards kept, which is read at the timeout while the handler may go on.
	mu   sync.Mutex
	kept httpresult.Result
}

func (w *response) Header() http.Header { return w.header }

func (w *response) WriteHeader(status int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.kept.Status == 0 && status >= http.StatusOK {
		w.kept = httpresult.Answered(status, w.header)
	}
}

func (w *response) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.kept.Response = append(w.kept.Response, p[:min(len(p), httpresult.MaxResponse-len(w.kept.Response))]...)
	return len(p), nil
}

// Flush implements http.Flusher, which a proxy asks for.
func (w *response) Flush() {}

func (w *response) result() httpresult.Result {
	w.mu.Lock()
	defer w.mu.Unlock()
	result := w.kept
	result.Response = slices.Clone(result.Response)
	return result
}
