package main

import (
	"context"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
	"github.com/caddywebhooks/caddy-webhooks/outbound/outbox"
)

// outbox measures from the app's INSERT to the arrival. The app commits each row by itself.
func (b *bench) outbox() {
	ctx, url := context.Background(), testrig.StartPostgres(b).Database(b)
	config, err := pgxpool.ParseConfig(url)
	b.must(err)
	config.MaxConns = int32(b.conns)
	app, err := pgxpool.NewWithConfig(ctx, config)
	b.must(err)
	b.Cleanup(app.Close)
	table, err := outbox.ParseTable(outbox.DefaultTable)
	b.must(err)
	_, err = app.Exec(ctx, table.Schema())
	b.must(err)

	product := b.product(b.binary, embedded, "outbox postgres "+url)
	l := b.fullSpeed(func(_ *http.Client, _ node, serial int, payloads []string) error {
		_, err := app.Exec(ctx, `INSERT INTO webhook_outbox (app, event_type, payload) VALUES ($1, 'bench.event', $2)`, healthyApp(serial), payloads[0])
		return err
	})
	results := b.alternate(b.under("base", b.ceiling(), b.fullSpeed(b.publish)), b.under("outbox", product, l))
	b.reportThroughput("outbox, from the app's INSERT to the arrival, against the ceiling", goal{}, results[0], results[1])
	b.profile("outbox", product, l)
}
