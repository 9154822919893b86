package console

import (
	"slices"
	"strconv"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// A badge is a short label for a state. Tone is the CSS class that colours it.
type badge struct{ Tone, Text string }

var causes = map[httpresult.Cause]string{
	httpresult.CauseTimeout:    "Timed out",
	httpresult.CauseDNS:        "DNS error",
	httpresult.CauseTLS:        "TLS error",
	httpresult.CauseConnection: "No connection",
	httpresult.CauseBlocked:    "Blocked",
	httpresult.CauseOAuth:      "No OAuth token",
	httpresult.CauseUnanswered: "Unanswered",
	httpresult.CauseDeleted:    "No payload",
}

// resultBadge shows an attempt's HTTP status, or the reason why it got no response.
func resultBadge(r httpresult.Result) badge {
	switch {
	case r.Status == 0:
		return badge{"bad", causes[r.Cause]}
	case r.Succeeded():
		return badge{"good", "HTTP " + strconv.Itoa(r.Status)}
	}
	return badge{"bad", "HTTP " + strconv.Itoa(r.Status)}
}

var stateBadges = map[outbound.State]badge{
	outbound.Delivered: {"good", "Delivered"},
	outbound.Pending:   {"info", "Pending"},
	outbound.Abandoned: {"bad", "Abandoned"},
	outbound.Held:      {"warn", "Held"},
}

// statusBadges are keyed by the result of manage.Delivery.Status.
var statusBadges = map[string]badge{
	"delivered": {"good", "Delivered"},
	"pending":   {"info", "Pending"},
	"held":      {"warn", "Held"},
	"abandoned": {"bad", "Abandoned"},
	"discarded": {"idle", "Discarded"},
}

var outcomeBadges = map[inbound.Outcome]badge{
	inbound.Delivered: {"good", "Delivered"},
	inbound.Duplicate: {"idle", "Duplicate"},
	inbound.Failed:    {"bad", "Failed"},
	inbound.Queued:    {"idle", "Queued"},
	inbound.Unmatched: {"warn", "Unmatched"},
}

// outcomeBadge shows what became of a request. For a queued one, that is the worst status among its
// deliveries.
func outcomeBadge(r *manage.Receipt) badge {
	for _, status := range []string{"abandoned", "held", "pending", "discarded", "delivered"} {
		if slices.ContainsFunc(r.Deliveries, func(d manage.Delivery) bool { return d.Status() == status }) {
			return statusBadges[status]
		}
	}
	return outcomeBadges[r.Outcome]
}
