package api

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// statusSending is the status of a delivery that is in flight. Every other status is the number of an
// outbound.State.
const statusSending = 3

var statusTexts = []string{"success", "pending", "fail", "sending", "canceled"}

type statusOut struct {
	Status     int    `json:"status" limit:"status"`
	StatusText string `json:"statusText" limit:"statusText"`
	WebhookID  string `json:"webhookId"`
}

func showStatus(status int, message, endpoint outbound.ID) statusOut {
	return statusOut{status, statusTexts[status], outbound.WebhookID(message, endpoint)}
}

type deliveryOut struct {
	statusOut
	NextAttempt *time.Time `json:"nextAttempt"`
}

func (c *call) showDelivery(d *store.DeliveryRecord) deliveryOut {
	status := int(d.State)
	if d.Sending {
		status = statusSending
	} else if d.State == outbound.Held {
		status = int(c.heldAs())
	}
	return deliveryOut{showStatus(status, d.Message, d.Endpoint), orNull(d.NextAttempt)}
}

// statesShownAs returns the delivery states that this caller is shown as the given status. An older SDK is
// shown both abandoned and held deliveries as "fail".
func (c *call) statesShownAs(status int) []outbound.State {
	if state := outbound.State(status); state != outbound.Abandoned || c.heldAs() != state {
		return []outbound.State{state}
	}
	return []outbound.State{outbound.Abandoned, outbound.Held}
}

type endpointMessageOut struct {
	messageOut
	deliveryOut
}

func listEndpointDeliveries(c *call, q *deliveriesQuery, _ *none) (out listOut[endpointMessageOut], err error) {
	if err := q.check(); err != nil {
		return out, err
	}
	f := manage.DeliveryFilter{MessageFilter: q.filter()}
	if status := q.Status.given(); status != nil {
		if f.Sending = new(*status == statusSending); !*f.Sending {
			f.States = c.statesShownAs(*status)
		}
	}
	list, err := c.EndpointDeliveries(c.ctx, c.path.app, c.path.endpoint, f, q.page())
	return showListWithPayloads(list, func(d *store.DeliveryRecord) endpointMessageOut {
		return endpointMessageOut{*q.show(c, d.Of), c.showDelivery(d)}
	}, func(d *store.DeliveryRecord) *store.MessageRecord { return q.wanted(d.Of) }), err
}

type messageEndpointOut struct {
	endpointOut
	deliveryOut
}

func listMessageDeliveries(c *call, q *pageQuery, _ *none) (listOut[messageEndpointOut], error) {
	list, err := c.MessageDeliveries(c.ctx, c.path.app, c.path.message, q.page())
	return showList(list, func(d *store.DeliveryRecord) messageEndpointOut {
		return messageEndpointOut{showEndpoint(d.To), c.showDelivery(d)}
	}), err
}

type statsQuery struct {
	Since opt[time.Time] `in:"since"`
	Until opt[time.Time] `in:"until"`
}

type statsOut struct {
	Success  int64 `json:"success"`
	Pending  int64 `json:"pending"`
	Sending  int64 `json:"sending"`
	Fail     int64 `json:"fail"`
	Canceled int64 `json:"canceled"`
}

func getStats(c *call, q *statsQuery, _ *none) (statsOut, error) {
	var w paging.Window // a Window excludes its ends, but since and until are inclusive
	if q.Since.state == present {
		w.After = q.Since.value.Add(-time.Millisecond)
	}
	if q.Until.state == present {
		w.Before = q.Until.value.Add(time.Millisecond)
	}
	s, err := c.Stats(c.ctx, c.path.app, c.path.endpoint, w)
	if c.heldAs() == outbound.Abandoned {
		s.Abandoned, s.Held = s.Abandoned+s.Held, 0
	}
	return statsOut{s.Delivered, s.Pending, s.Sending, s.Abandoned, s.Held}, err
}
