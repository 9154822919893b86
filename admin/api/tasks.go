package api

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	inboundstore "github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

type taskOut struct {
	ID        string           `json:"id"`
	Status    store.TaskStatus `json:"status"`
	Task      store.TaskKind   `json:"task"`
	UpdatedAt time.Time        `json:"updatedAt"`
	Data      taskProgressOut  `json:"data"`
}

type taskProgressOut struct {
	// MessagesSent counts the deliveries that the task has rescheduled so far.
	MessagesSent *int64 `json:"messagesSent,omitempty"`
	// MessagesPurged counts the payloads erased so far. An erase task has it in place of MessagesSent.
	MessagesPurged *int64 `json:"messagesPurged,omitempty"`
}

func showTask(t store.Task) taskOut {
	progress := taskProgressOut{MessagesSent: &t.Done}
	if t.Kind == store.PurgeContent {
		progress = taskProgressOut{MessagesPurged: &t.Done}
	}
	return taskOut{outbound.TaskIDs.Format(t.ID), t.Status, t.Kind, t.Updated, progress}
}

func getTask(c *call, _, _ *none) (taskOut, error) {
	if t, err := c.QueueTask(c.ctx, c.path.task); !manage.IsNotFound(err) {
		return showQueueTask(t), err
	}
	return shown(showTask)(c.Task(c.ctx, c.path.task))
}

func showQueueTask(t inboundstore.Task) taskOut {
	return taskOut{inbound.TaskIDs.Format(t.ID), store.TaskStatus(t.Status()), store.TaskKind(t.Kind), t.Updated, taskProgressOut{MessagesSent: &t.Done}}
}
