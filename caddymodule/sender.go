package caddymodule

import (
	"context"
	"encoding/json"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/dispatch"
	"github.com/caddywebhooks/caddy-webhooks/outbound/service"
)

// useSender has Start open the sending side, for webhook_dispatch or webhook_queue.
func (a *App) useSender(ctx caddy.Context) error {
	events, err := ctx.App("events")
	if err == nil {
		a.events = events.(*caddyevents.App)
	}
	return err
}

// A sender is a store's one Service, which stops as soon as the process begins to exit.
type sender struct {
	*service.Service
	unwatch func() bool
}

func openSender(db *database.DB) (*sender, error) {
	s, err := service.New(db, dispatch.Host{
		Log: runningLog.Named("dispatch"), OwnPort: ownPort, Exiting: caddy.Exiting,
		Attempted: observeAttempt,
	})
	if err != nil {
		return nil, err
	}
	return &sender{s, context.AfterFunc(exitBegun, s.Stop)}, nil
}

func (s *sender) Close() error {
	s.unwatch()
	return s.Service.Close()
}

func (a *App) senderConfig() *service.Config {
	c := &service.Config{Settings: outbound.DefaultSettings(), EncryptionKeys: a.keys, Raise: a.raise, Applied: a.adoptQueueBacklog}
	if c.Settings.QueueOnly = a.dispatch == nil; a.dispatch != nil {
		c.Settings = a.dispatch.settings
	}
	return c
}

// raise emits an operational event in Caddy, with the fields that notify gets.
func (a *App) raise(e outbound.Event) {
	var data map[string]any // the type that Caddy asks for
	if text, err := json.Marshal(e.Data); err == nil && json.Unmarshal(text, &data) == nil {
		a.events.Emit(a.ctx, string(e.Type), data)
	}
}
