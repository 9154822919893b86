package caddymodule

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	outboxUp      = describe("outbox_up", "Whether this node can publish from the outbox.")
	outboxLag     = describe("outbox_lag_seconds", "How long ago the first row that waits in the outbox was inserted.")
	outboxBadRows = describe("outbox_bad_rows", "Rows that stay in the outbox with an error.")
)

// outboxCollector reads its gauges from the outbox at each scrape.
type outboxCollector struct{ stores *storeHandle }

func (outboxCollector) Describe(out chan<- *prometheus.Desc) {
	out <- outboxUp
	out <- outboxLag
	out <- outboxBadRows
}

func (c outboxCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTime)
	defer cancel()
	h, err := c.stores.acquire(ctx)
	if err != nil {
		return
	}
	defer h.release()
	if h.config.Sending.Outbox.URL == "" {
		return
	}
	up := false
	if relay := h.service.Outbox(); relay != nil {
		if stats, err := relay.Stats(ctx); err == nil {
			up = relay.Working()
			out <- prometheus.MustNewConstMetric(outboxLag, prometheus.GaugeValue, stats.Lag.Seconds())
			out <- prometheus.MustNewConstMetric(outboxBadRows, prometheus.GaugeValue, float64(stats.BadRows))
		}
	}
	out <- prometheus.MustNewConstMetric(outboxUp, prometheus.GaugeValue, float64(oneIf(up)))
}
