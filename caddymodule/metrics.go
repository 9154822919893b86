package caddymodule

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/sources"
	inboundstore "github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// metricPrefix begins the name of every metric. Every label takes its values from the config or from a
// fixed set, so that no metric grows with the number of customers.
const metricPrefix = "caddy_webhooks_"

// queueKind is the kind under which the destinations of all queues are summed.
const queueKind outbound.Kind = "queue"

var endpointKinds = []outbound.Kind{outbound.Customer, outbound.Declared, queueKind, outbound.Notify}

// These collectors live as long as the process. Caddy gives each config a new registry, in which the same
// collectors are registered again.
var (
	attemptsTotal = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: metricPrefix + "attempts_total", Help: "Attempts to deliver, by the kind of endpoint and the outcome.",
	}, []string{"kind", "outcome"})
	attemptDuration = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: metricPrefix + "attempt_duration_seconds", Help: "How long attempts took.",
		Buckets: []float64{0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 30},
	}, []string{"kind"})
	deliveryLatency = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: metricPrefix + "delivery_latency_seconds", Help: "Time from publishing a message, or queueing a webhook, to its delivery, with any retries.",
		Buckets: []float64{0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 300, 3600, 6 * 3600, 24 * 3600},
	}, []string{"kind"})
	abandonedTotal = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: metricPrefix + "deliveries_abandoned_total", Help: "Deliveries whose last attempt failed.",
	}, []string{"kind"})
	destinationAttempts = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: metricPrefix + "destination_attempts_total", Help: "Attempts to deliver a queued webhook, by the outcome.",
	}, []string{"source", "destination", "outcome"})

	inboundRequests = describe("inbound_requests_total", "Requests to webhook_verify, by what became of them.", "source", "outcome", "reason")
	inboundAccepted = describe("inbound_last_accepted_timestamp_seconds", "When a source's latest request was accepted.", "source")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(metricPrefix+name, help, labels, nil)
}

func registerMetrics(registry prometheus.Registerer, h *storeHandle) (err error) {
	for _, kind := range endpointKinds {
		abandonedTotal.WithLabelValues(string(kind)) // start the series at 0, or PromQL's increase() would miss the first event
	}
	for _, c := range []prometheus.Collector{
		attemptsTotal, attemptDuration, deliveryLatency, abandonedTotal, destinationAttempts, inboundCollector{}, storeCollector{h}, outboxCollector{h},
	} {
		err = errors.Join(err, registry.Register(c))
	}
	return err
}

// observeSent updates the metrics after an attempt at an endpoint.
func observeSent(o *store.Outcome) {
	kind := string(o.Endpoint.Kind)
	observeAttempt(kind, o.Result)
	switch {
	case o.Removed:
	case o.Result.Succeeded() && o.Sent.Scheduled: // the publisher asked for the delay, so it is not latency
	case o.Result.Succeeded() && o.Sent.State != outbound.Delivered:
		observeLatency(kind, o.Sent.Message.Time(), o.Attempt.Time().Add(o.Result.Duration))
	case o.After.State == outbound.Abandoned && o.Sent.State == outbound.Pending:
		abandonedTotal.WithLabelValues(kind).Inc()
	}
}

// observeForwarded updates the metrics after an attempt at a queue's destination.
func observeForwarded(to *inbound.Destination, o *inboundstore.Outcome) {
	const kind = string(queueKind)
	observeAttempt(kind, o.Result)
	destinationAttempts.WithLabelValues(to.Source, to.Name, o.Result.Outcome()).Inc()
	switch {
	case o.Result.Succeeded() && !o.Sent.Manual:
		observeLatency(kind, o.Sent.Receipt.Time(), o.Attempt.Time().Add(o.Result.Duration))
	case o.Abandoned:
		abandonedTotal.WithLabelValues(kind).Inc()
	}
}

func observeAttempt(kind string, r httpresult.Result) {
	attemptsTotal.WithLabelValues(kind, r.Outcome()).Inc()
	attemptDuration.WithLabelValues(kind).Observe(r.Duration.Seconds())
}

func observeLatency(kind string, stored, delivered time.Time) {
	deliveryLatency.WithLabelValues(kind).Observe(max(delivered.Sub(stored), 0).Seconds())
}

// inboundCollector reports what package sources has counted.
type inboundCollector struct{}

func (inboundCollector) Describe(out chan<- *prometheus.Desc) {
	out <- inboundRequests
	out <- inboundAccepted
}

func (inboundCollector) Collect(out chan<- prometheus.Metric) {
	for _, source := range sources.Snapshot() {
		for _, c := range source.Counts {
			out <- prometheus.MustNewConstMetric(inboundRequests, prometheus.CounterValue, float64(c.N), source.Name, string(c.Outcome), c.Reason)
		}
		if at := source.LastAccepted; !at.IsZero() {
			out <- prometheus.MustNewConstMetric(inboundAccepted, prometheus.GaugeValue, float64(at.Unix()), source.Name)
		}
	}
}
