package api

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

func skip(c *call, _, _ *none) (none, error) {
	return none{}, c.Skip(c.ctx, c.path.app, c.path.message, c.path.endpoint)
}

func resend(c *call, _, _ *none) (none, error) {
	return none{}, c.Resend(c.ctx, c.path.app, c.path.message, c.path.endpoint)
}

type replayIn struct {
	Since opt[time.Time] `in:"since,required"`
	Until opt[time.Time] `in:"until"`
}

func replay(kind store.TaskKind) func(*call, *none, *replayIn) (taskOut, error) {
	return func(c *call, _ *none, in *replayIn) (taskOut, error) {
		return shown(showTask)(c.Replay(c.ctx, c.path.app, c.path.endpoint, kind, in.Since.value, in.Until.value))
	}
}

func retryNow(c *call, _, _ *none) (taskOut, error) {
	return shown(showTask)(c.Replay(c.ctx, c.path.app, c.path.endpoint, store.RetryNow, time.Time{}, time.Time{}))
}

// bulkReplayFields have the same names in a body and in a query.
type bulkReplayFields struct {
	replayIn
	Channel opt[string] `in:"channel,nonempty" limit:"channel"`
	Tag     opt[string] `in:"tag,nonempty" limit:"tag"`
	Status  opt[int]    `in:"status" limit:"status"`
}

type bulkReplayIn struct {
	bulkReplayFields
	EventTypes  opt[[]string] `in:"eventTypes,nonempty" limit:"eventTypes"`
	StatusClass opt[int]      `in:"statusCodeClass" limit:"statusClass"`
}

type bulkReplayQuery struct {
	bulkReplayFields
	EventTypes  opt[[]string] `in:"event_types" limit:"eventTypes"`
	StatusClass opt[int]      `in:"status_code_class" limit:"statusClass"`
}

func (in *bulkReplayFields) filter(c *call, eventTypes []string, statusClass *int) (store.ReplayFilter, error) {
	f := store.ReplayFilter{Since: in.Since.value, Until: in.Until.value, EventTypes: eventTypes,
		Channel: in.Channel.value, Tag: in.Tag.value, StatusClass: statusClass}
	if in.Status.value == statusSending {
		f.States = []outbound.State{outbound.Pending}
	} else if in.Status.state == present {
		f.States = c.statesShownAs(in.Status.value)
	}
	return f, checkStatus(in.Status.value)
}

func bulkReplay(c *call, _ *none, in *bulkReplayIn) (taskOut, error) {
	f, err := in.filter(c, in.EventTypes.value, in.StatusClass.given())
	if err != nil {
		return taskOut{}, err
	}
	return shown(showTask)(c.StartBulkReplay(c.ctx, c.path.app, c.path.endpoint, f))
}

func countBulkReplay(c *call, q *bulkReplayQuery, _ *none) (out replayCountOut, err error) {
	q.Channel.value = channelInQuery(q.Channel.value)
	f, err := q.filter(c, q.EventTypes.value, q.StatusClass.given())
	if q.Since.state != present {
		err = manage.Invalid("since", "is required")
	}
	if err != nil {
		return out, err
	}
	out.Count, out.Exact, err = c.CountBulkReplay(c.ctx, c.path.app, c.path.endpoint, f)
	err = manage.RenameField(err, "eventTypes", "event_types")
	return out, manage.RenameField(err, "statusCodeClass", "status_code_class")
}

type exampleIn struct {
	EventType opt[string] `in:"eventType,required" limit:"name"`
	Index     opt[int]    `in:"exampleIndex" limit:"index"`
}

func sendExample(c *call, _ *none, in *exampleIn) (*messageOut, error) {
	example := manage.Example{EventType: in.EventType.value, Index: in.Index.value, IdempotencyKey: c.messageKey()}
	m, err := c.SendExample(c.ctx, c.path.app, c.path.endpoint, example)
	if err != nil {
		return nil, err
	}
	return new(contentQuery).show(c, m), nil
}
