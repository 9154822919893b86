package console

import (
	"cmp"
	"slices"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// deliveryStats are the totals and the chart for one application, or for all of them.
type deliveryStats struct {
	store.Summary
	Chart chart
}

var deliveryLabels = chartLabels{
	Title: "Deliveries over time", Succeeded: "delivered", OneFailed: "failed attempt", Failed: "failed attempts",
	Icon: "send", Empty: "Nothing was sent in the last", Hint: "To see a delivery here, open an endpoint and send it a test.",
}

// An endpointHealth is an endpoint with the state of its backlog and its current outage.
type endpointHealth struct {
	store.Standing
	To     *outbound.Endpoint
	Outage outbound.Outage
}

// Badge names the endpoint's state.
func (h endpointHealth) Badge() badge {
	switch {
	case h.Broken():
		return badge{"bad", "Disabled"}
	case h.Disabled != outbound.Enabled:
		return badge{"idle", "Disabled"}
	case h.Failing():
		return badge{"warn", "Failing"}
	case h.Retrying:
		return badge{"warn", "Retrying"}
	case late(h.Standing):
		return badge{"info", "Behind"}
	case h.Recoverable:
		return badge{"warn", "Missed some"}
	}
	return badge{"good", "Active"}
}

// Undelivered counts the deliveries that a recovery would send.
func (h endpointHealth) Undelivered() int64 { return h.Held + h.Abandoned }

// Waiting counts the pending and the held deliveries. A disabled endpoint's pending deliveries are about to be
// held, so its page counts them together.
func (h endpointHealth) Waiting() int64 { return h.Pending + h.Held }

// Outstanding counts every delivery that has not been delivered.
func (h endpointHealth) Outstanding() int64 { return h.Pending + h.Undelivered() }

// Path returns the path of the endpoint's page.
func (h endpointHealth) Path() string { return endpointPath(h.Application, h.Endpoint) }

// deliveryStats sums up an application's endpoints, or all endpoints for store.Everyone. It also returns the
// Standing of each, the most urgent first.
func (v *visit) deliveryStats(application outbound.ID) (f deliveryStats, standings []store.Standing, err error) {
	hours, err := v.store.Activity(v.r.Context(), application, periodOf(v.r).hours)
	if err != nil {
		return f, nil, err
	}
	tallies := make([]tally, len(hours))
	for i, hour := range hours {
		tallies[i] = tally(hour)
	}
	f.Chart = v.chart(deliveryLabels, tallies)
	standings, err = v.store.Standings(v.r.Context(), application)
	for _, s := range standings {
		f.Add(s)
	}
	slices.SortStableFunc(standings, func(a, b store.Standing) int {
		if urgency(a) != urgency(b) || urgency(a) == 0 {
			return urgency(b) - urgency(a)
		}
		return cmp.Compare(b.Pending+b.Held+b.Abandoned, a.Pending+a.Held+a.Abandoned)
	})
	return f, standings, err
}

// urgency ranks how badly an endpoint needs attention. It is 0 for a healthy one.
func urgency(s store.Standing) int {
	switch {
	case s.Failing() && s.Kind.Internal():
		return 4
	case s.Broken():
		return 3
	case s.Failing():
		return 2
	case late(s), s.Disabled == outbound.Enabled && (s.Retrying || s.Recoverable):
		return 1
	}
	return 0
}

func late(s store.Standing) bool { return s.Disabled == outbound.Enabled && s.Overdue > lateAfter }
