package caddymodule

import (
	"cmp"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/outbox"
)

// OutboxConfig names a table in the app's own database, whose rows become messages.
type OutboxConfig struct {
	// The URL of the app's PostgreSQL database. Required.
	Postgres string `json:"postgres,omitempty"`
	// The table's name, which may begin with a schema and a dot. Default: webhook_outbox.
	Table string `json:"table,omitempty"`
}

func outboxOption(to **OutboxConfig) option {
	return option{name: "outbox", usage: "postgres <url> [<table>]", parse: func(args []string) error {
		if len(args) < 2 || len(args) > 3 || args[0] != "postgres" {
			return errUsage
		}
		if *to = (&OutboxConfig{Postgres: args[1]}); len(args) == 3 {
			(*to).Table = args[2]
		}
		return nil
	}}
}

func (c *OutboxConfig) resolve(s *outbound.Settings) error {
	if c == nil {
		return nil
	}
	return cmp.Or(
		resolveRequired("outbox postgres", c.Postgres, func(url string) error {
			s.Outbox.URL = url
			return outbox.CheckURL(url)
		}),
		resolveRequired("outbox table", cmp.Or(c.Table, outbox.DefaultTable), func(name string) error {
			s.Outbox.Table = name
			_, err := outbox.ParseTable(name)
			return err
		}),
	)
}
