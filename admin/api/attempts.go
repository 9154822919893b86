package api

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

type attemptsQuery struct {
	deliveriesQuery
	StatusClass opt[int]  `in:"status_code_class" limit:"statusClass"`
	WithMessage opt[bool] `in:"with_msg"`
}

// filter converts the query for the store. An attempt is recorded only once it has ended, so the only statuses
// that match any are "success" and "fail".
func (q *attemptsQuery) filter() store.AttemptFilter {
	only := q.Status.given()
	return store.AttemptFilter{
		MessageFilter: q.messagesQuery.filter(), StatusClass: q.StatusClass.given(),
		SkipSucceeded: only != nil && *only != int(outbound.Delivered),
		SkipFailed:    only != nil && *only != int(outbound.Abandoned),
	}
}

type attemptOut struct {
	ID         string    `json:"id"`
	MessageID  string    `json:"msgId"`
	EndpointID string    `json:"endpointId"`
	URL        string    `json:"url"`
	Timestamp  time.Time `json:"timestamp"`
	statusOut
	resultOut
	Message *messageOut `json:"msg,omitempty"`
}

// resultOut has the fields that attempts to endpoints and attempts to destinations share.
type resultOut struct {
	TriggerType int               `json:"triggerType" limit:"triggerType"`
	StatusCode  int               `json:"responseStatusCode"`
	Duration    int64             `json:"responseDurationMs"`
	Response    string            `json:"response"`
	Cause       *httpresult.Cause `json:"cause"`
	Location    string            `json:"responseLocation,omitempty"`
	// Hidden is set if Response was left out because the caller lacks ViewEndpointSecret.
	Hidden bool `json:"responseHidden,omitempty"`
}

func showResult(r httpresult.Result, manual bool) resultOut {
	out := resultOut{StatusCode: r.Status, Duration: r.Duration.Milliseconds(), Response: string(r.Response), Cause: orNull(r.Cause),
		Location: r.Location, Hidden: r.ResponseHidden}
	if manual {
		out.TriggerType = 1
	}
	return out
}

func showAttempt(a *store.AttemptRecord) attemptOut {
	state := outbound.Abandoned
	if a.Succeeded() {
		state = outbound.Delivered
	}
	return attemptOut{
		ID: outbound.AttemptIDs.Format(a.ID), MessageID: outbound.MessageIDs.Format(a.Message), EndpointID: outbound.EndpointIDs.Format(a.Endpoint),
		URL: a.URL, Timestamp: a.ID.Time(), statusOut: showStatus(int(state), a.Message, a.Endpoint),
		resultOut: showResult(a.Result, a.Manual),
	}
}

func (q *attemptsQuery) showAttempt(a *store.AttemptRecord) attemptOut {
	out := showAttempt(a)
	if q.WithMessage.value {
		out.Message = showMessage(&a.Of.Message, payloadLeftOut)
	}
	return out
}

func listEndpointAttempts(c *call, q *attemptsQuery, _ *none) (out listOut[attemptOut], err error) {
	if err := q.check(); err != nil {
		return out, err
	}
	list, err := c.EndpointAttempts(c.ctx, c.path.app, c.path.endpoint, q.filter(), q.page())
	return showList(list, q.showAttempt), err
}

type messageAttemptsQuery struct {
	attemptsQuery
	Endpoint opt[string] `in:"endpoint_id"`
}

func listMessageAttempts(c *call, q *messageAttemptsQuery, _ *none) (out listOut[attemptOut], err error) {
	if err := q.check(); err != nil {
		return out, err
	}
	list, err := c.MessageAttempts(c.ctx, c.path.app, c.path.message, q.Endpoint.value, q.filter(), q.page())
	return showList(list, q.showAttempt), err
}

func getAttempt(c *call, q *statusesQuery, _ *none) (out attemptOut, err error) {
	if err := q.check(); err != nil {
		return out, err
	}
	return shown(showAttempt)(c.Attempt(c.ctx, c.path.app, c.path.message, c.path.attempt))
}
