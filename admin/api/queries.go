package api

import (
	"cmp"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

type pageQuery struct {
	Limit    opt[int]    `in:"limit" limit:"limit"`
	Iterator opt[string] `in:"iterator"`
	Order    opt[string] `in:"order" limit:"order"`
}

func (q *pageQuery) page() paging.Page {
	p := paging.Page{Limit: q.Limit.value, Iterator: q.Iterator.value, Order: paging.Order(q.Order.value)}
	if q.Limit.state == present && p.Limit == 0 {
		p.Limit = -1 // so that limit=0 is refused: to package manage, 0 means the default
	}
	return p
}

type contentQuery struct {
	WithContent opt[bool] `in:"with_content"`
}

func (q *contentQuery) withContent() bool {
	return q.WithContent.state != present || q.WithContent.value
}

type messagesQuery struct {
	pageQuery
	contentQuery
	EventTypes opt[[]string]  `in:"event_types" limit:"eventTypes"`
	Channel    opt[string]    `in:"channel" limit:"channel"`
	Tag        opt[string]    `in:"tag" limit:"tag"`
	Before     opt[time.Time] `in:"before"`
	After      opt[time.Time] `in:"after"`
}

func (q *messagesQuery) filter() store.MessageFilter {
	return store.MessageFilter{
		Window:     paging.Window{After: q.After.value, Before: q.Before.value},
		EventTypes: q.EventTypes.value, Channel: channelInQuery(q.Channel.value), Tag: q.Tag.value, WithContent: q.withContent(),
	}
}

// channelInQuery restores any '+' in a channel's name. A caller that does not escape it has it decoded as a
// space, which no channel can contain.
func channelInQuery(text string) string { return strings.ReplaceAll(text, " ", "+") }

type statusesQuery struct {
	ExpandedStatuses opt[bool] `in:"expanded_statuses"`
}

func (q *statusesQuery) check() error {
	if q.ExpandedStatuses.state == present && !q.ExpandedStatuses.value {
		return manage.Invalid("expanded_statuses", "must be true: a held delivery is never shown as a success")
	}
	return nil
}

type deliveriesQuery struct {
	messagesQuery
	statusesQuery
	Status opt[int] `in:"status" limit:"status"`
}

func (q *deliveriesQuery) check() error {
	return cmp.Or(checkStatus(q.Status.value), q.statusesQuery.check())
}

func checkStatus(status int) error {
	if status < 0 || status >= len(statusTexts) {
		return manage.Invalid("status", "must be 0 (success), 1 (pending), 2 (fail), 3 (sending) or 4 (canceled)")
	}
	return nil
}
