package gate

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/sources"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// A Problem is why a webhook did not get a 2xx.
type Problem struct {
	Status int
	// Reason is one of a fixed set. It and Detail go to the sender, the log and the console.
	Reason, Detail string
	// Err goes to the log alone: it may name hosts and files.
	Err error
}

// Error lets a later handler return a Problem, for the gate to answer with.
func (p Problem) Error() string { return p.Detail }

var otherURL = Problem{Status: http.StatusConflict, Reason: "id_used_at_other_url",
	Detail: "this id was handled at another URL: give each endpoint its own source in webhook_verify"}

// QueueLoop is the answer to a queue's attempt that has come back to the gateway.
var QueueLoop = Problem{Status: http.StatusLoopDetected, Reason: "queue_loop",
	Detail: "this is the queue's own attempt, which has come back to the gateway: give the queue the app's own address"}

// undecided is the answer when the verifier could not judge a request. Some senders never retry after a 4xx.
func undecided(err error) Problem {
	switch {
	case errors.Is(err, verifier.ErrProviderUnavailable):
		return Problem{Status: http.StatusServiceUnavailable, Reason: string(verifier.ProviderUnavailable), Detail: verifier.ErrProviderUnavailable.Error(), Err: err}
	case errors.Is(err, context.Canceled):
		return Problem{Status: http.StatusServiceUnavailable, Reason: "overloaded", Detail: "the sender hung up while its body waited to be verified"}
	default:
		return spoolUnavailable(err)
	}
}

// StoreUnavailable is the answer while a store cannot be used.
func StoreUnavailable(err error) Problem {
	return Problem{Status: http.StatusServiceUnavailable, Reason: "store_unavailable", Detail: "the store is unavailable", Err: err}
}

// refuse answers a request that is not passed on.
func (x *exchange) refuse(p Problem) {
	x.report(sources.Refused, p)
	x.answerProblem(p)
}

func (x *exchange) refuseUnverified(refusal *verifier.Refusal) {
	status, authenticate := x.gate.Verifier.RefusalStatus(refusal)
	if authenticate != "" {
		x.Header().Set("WWW-Authenticate", authenticate)
	}
	p := Problem{Status: status, Reason: string(refusal.Reason), Detail: refusal.Detail}
	if !x.gate.Verifier.WantsEmptyRefusals() {
		x.refuse(p)
		return
	}
	x.report(sources.Refused, p)
	x.answer(status)
}

// fail answers a request that was passed on, in place of the app.
func (x *exchange) fail(p Problem) {
	x.report(sources.Failed, p)
	x.answerProblem(p)
}

func (x *exchange) report(outcome sources.Outcome, p Problem) {
	if x.unknownTenant && p.Status == http.StatusUnauthorized { // which only the operator is told
		p.Reason, p.Detail = "unknown_tenant", "no secret is stored for this tenant"
	}
	x.gate.Stats.RecordProblem(sources.Problem{
		Outcome: outcome, Reason: p.Reason, Detail: p.Detail, Status: p.Status,
		Tenant: x.tenant, ClientIP: x.origin.ClientIP, UserAgent: x.r.UserAgent(),
	})
	x.noteReceipt(inbound.Failed, p.Status)
	level := zap.WarnLevel
	if p.Status >= http.StatusInternalServerError {
		level = zap.ErrorLevel
	}
	fields := []zap.Field{
		zap.String("reason", p.Reason), zap.String("detail", p.Detail), zap.Int("status", p.Status),
		zap.String("client_ip", x.origin.ClientIP), zap.String("path", x.r.URL.Path), zap.Error(p.Err),
	}
	if x.receipt.WebhookID != "" {
		fields = append(fields, zap.String("id", x.receipt.WebhookID))
	}
	x.gate.Log.Log(level, "webhook "+string(outcome), fields...)
}

func (x *exchange) answerProblem(p Problem) {
	body := p.encode(x.Header())
	x.answer(p.Status)
	x.replaced = true
	_, _ = x.ResponseWriter.Write(body)
}

// Write answers a request that no gate guards.
func (p Problem) Write(w http.ResponseWriter) {
	body := p.encode(w.Header())
	w.WriteHeader(p.Status)
	_, _ = w.Write(body)
}

// encode returns the body of the answer, and sets its headers.
func (p Problem) encode(header http.Header) []byte {
	body, _ := json.Marshal(struct { // strings always encode
		Code   string `json:"code"`
		Detail string `json:"detail"`
	}{p.Reason, p.Detail})
	body = append(body, '\n')
	header.Del("Content-Encoding")
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(len(body)))
	if p.Status == http.StatusServiceUnavailable {
		header.Set("Retry-After", "5")
	}
	return body
}

// answer sends the final status. The id is freed first, if it was not
// committed, so that a prompt retry does not find it in flight.
func (x *exchange) answer(status int) {
	if status < http.StatusMultipleChoices {
		x.commitContent()
	}
	x.releaseClaims()
	if x.body == nil && x.r.ProtoMajor == 1 && x.r.ContentLength != 0 {
		// Without this, net/http would hold the answer back until the unread body had arrived.
		x.Header().Set("Connection", "close")
	}
	x.answered = true
	x.ResponseWriter.WriteHeader(status)
}
