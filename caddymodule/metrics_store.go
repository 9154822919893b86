package caddymodule

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
	"github.com/caddywebhooks/caddy-webhooks/service"
)

// scrapeTime limits the queries of one collector, so that a store that hangs does not block Caddy's other
// metrics for longer.
const scrapeTime = 3 * time.Second

var storeUp = describe("store_up", "Whether the store of deliveries works. While it is 0, the gauges read from it are absent.")

var storeGauges = []struct {
	desc *prometheus.Desc
	read func(store.Summary) float64
}{
	{describe("backlog_deliveries", "Deliveries that are pending.", "kind"),
		func(s store.Summary) float64 { return float64(s.Pending) }},
	{describe("backlog_oldest_age_seconds", "How long ago the oldest pending message was published.", "kind"),
		func(s store.Summary) float64 { return s.Age.Seconds() }},
	{describe("backlog_overdue_seconds", "The longest that a due attempt has waited, at an endpoint that is not failing.", "kind"),
		func(s store.Summary) float64 { return s.Overdue.Seconds() }},
	{describe("held_deliveries", "Deliveries held for an endpoint that is or was disabled.", "kind"),
		func(s store.Summary) float64 { return float64(s.Held) }},
	{describe("endpoints_failing", "Enabled endpoints whose last attempt failed.", "kind"),
		func(s store.Summary) float64 { return float64(s.Failing) }},
	{describe("endpoints_disabled", "Endpoints disabled by a 410 or by days of failure.", "kind"),
		func(s store.Summary) float64 { return float64(s.Broken) }},
}

var destinationGauges = []struct {
	desc *prometheus.Desc
	read func(*queue.Standing) float64
}{
	{describeDestination("pending", "Queued webhooks that wait for an attempt."), func(s *queue.Standing) float64 { return float64(s.Waiting()) }},
	{describeDestination("held", "Queued webhooks whose destination is in no running config."), func(s *queue.Standing) float64 { return float64(s.Held()) }},
	{describeDestination("abandoned", "Queued webhooks that give_up_after has ended, until they are resent or discarded."),
		func(s *queue.Standing) float64 { return float64(s.Abandoned) }},
	{describeDestination("oldest_age_seconds", "How long ago the oldest pending or held webhook arrived."),
		func(s *queue.Standing) float64 { return ageOf(s).Seconds() }},
	{describeDestination("failing_seconds", "The longest that one of the oldest pending webhooks has been failing, less pauses."),
		func(s *queue.Standing) float64 { return s.FailingFor.Seconds() }},
	{describeDestination("paused", "Whether the destination is paused."), func(s *queue.Standing) float64 { return float64(oneIf(s.Paused)) }},
}

func describeDestination(name, help string) *prometheus.Desc {
	return describe("destination_"+name, help, "source", "destination")
}

func ageOf(s *queue.Standing) time.Duration {
	if s.Oldest.IsZero() {
		return 0
	}
	return max(time.Since(s.Oldest), 0)
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// summaryOf adds up all destinations as if they were endpoints, for the gauges with kind="queue".
func summaryOf(destinations []queue.Standing) (sum store.Summary) {
	for i := range destinations {
		d := &destinations[i]
		sum.Pending, sum.Held = sum.Pending+d.Waiting(), sum.Held+d.Held()
		if d.Live {
			sum.Age = max(sum.Age, ageOf(d))
		}
		if d.Live && d.Worst.Tries > 0 {
			sum.Failing++
		} else {
			sum.Overdue = max(sum.Overdue, d.Overdue)
		}
	}
	return sum
}

// storeCollector reads its gauges from the store at each scrape.
type storeCollector struct{ stores *storeHandle }

func (storeCollector) Describe(out chan<- *prometheus.Desc) {
	out <- storeUp
	for _, g := range storeGauges {
		out <- g.desc
	}
	for _, g := range destinationGauges {
		out <- g.desc
	}
}

func (c storeCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTime)
	defer cancel()
	h, err := c.stores.acquire(ctx)
	if err != nil {
		return
	}
	defer h.release()
	if h.service == nil {
		return
	}
	standings, err := readStandings(ctx, h.service)
	var destinations []queue.Standing
	if err == nil {
		destinations, err = h.service.Queue.Standings(ctx, "")
	}
	if err != nil {
		out <- prometheus.MustNewConstMetric(storeUp, prometheus.GaugeValue, 0)
		return
	}
	out <- prometheus.MustNewConstMetric(storeUp, prometheus.GaugeValue, 1)
	for i := range destinations {
		for _, g := range destinationGauges {
			if d := &destinations[i]; d.Listed() {
				out <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, g.read(d), d.Source, d.Name)
			}
		}
	}
	byKind := map[outbound.Kind]store.Summary{queueKind: summaryOf(destinations)}
	for _, s := range standings {
		sum := byKind[s.Kind]
		sum.Add(s)
		byKind[s.Kind] = sum
	}
	for _, kind := range endpointKinds {
		for _, g := range storeGauges {
			out <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, g.read(byKind[kind]), string(kind))
		}
	}
}

func readStandings(ctx context.Context, s *service.Service) ([]store.Standing, error) {
	if err := s.Ready(); err != nil {
		return nil, err
	}
	if err := s.Store().DB().Ping(ctx); err != nil {
		return nil, err
	}
	return s.Store().Standings(ctx, store.Everyone)
}
