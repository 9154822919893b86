package console

import (
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// previewBytes is how much of each payload a list shows.
const previewBytes = 2 << 10

// A historyTab is one of the lists on an endpoint's page. Empty is its text when it has no rows.
type historyTab struct {
	Name, Label, Empty string
	// states are the states of the deliveries to list. It is nil for a tab that lists attempts.
	states []outbound.State
}

var historyTabs = []historyTab{
	{"all", "Attempts", "No attempts yet", nil},
	{"failed", "Failed", "No attempt has failed", nil},
	{"pending", "Pending", "Nothing is waiting to be sent", []outbound.State{outbound.Pending}},
	{"held", "Held", "Nothing is held", []outbound.State{outbound.Held}},
	{"abandoned", "Abandoned", "Nothing was abandoned", []outbound.State{outbound.Abandoned}},
}

// A history is a page of an endpoint's attempts or deliveries.
type history struct {
	HistoryTab  historyTab
	HistoryTabs []historyTab
	Entries     []historyRow
	Pager       pager
}

// A historyRow is a delivery. In a list of attempts, it also has one Attempt of that delivery.
type historyRow struct {
	Of      *store.MessageRecord
	Attempt *outbound.Attempt
	// Delivery is nil if retention has just removed it.
	Delivery *store.DeliveryRecord
	Payload  body
	// CanSkip is set for a pending delivery to an ordered endpoint.
	CanResend, CanSkip bool
}

func (v *visit) history(e *outbound.Endpoint, canSend bool) (h history, err error) {
	asked := slices.IndexFunc(historyTabs, func(l historyTab) bool { return l.Name == v.r.FormValue("show") })
	h.HistoryTab, h.HistoryTabs = historyTabs[max(asked, 0)], historyTabs
	if h.HistoryTab.states == nil {
		err = v.listAttempts(&h, e)
	} else {
		err = v.listDeliveries(&h)
	}
	if err != nil {
		return h, err
	}
	var messages []*store.MessageRecord
	for _, e := range h.Entries {
		messages = append(messages, e.Of)
	}
	starts, err := v.store.PayloadStarts(v.r.Context(), messages, previewBytes+1)
	for i := range h.Entries {
		row := &h.Entries[i]
		row.Payload = newBody(starts[row.Of.ID], previewBytes)
		row.CanResend, row.CanSkip = deliveryActions(canSend, e, row.Of, row.Delivery)
	}
	return h, err
}

// deliveryActions reports whether to offer Resend and Skip for a delivery. d may be nil.
func deliveryActions(canSend bool, to *outbound.Endpoint, m *store.MessageRecord, d *store.DeliveryRecord) (resend, skip bool) {
	if !canSend || d == nil || to.Disabled != outbound.Enabled {
		return false, false
	}
	return !m.Deleted && time.Now().After(m.DeliverAt), to.Ordered && d.State == outbound.Pending && !d.Scheduled
}

func (h *history) messages() (ids []outbound.ID) {
	for _, e := range h.Entries {
		ids = append(ids, e.Of.ID)
	}
	return ids
}

func (v *visit) listAttempts(h *history, e *outbound.Endpoint) error {
	filter := store.AttemptFilter{MessageFilter: store.MessageFilter{WithContent: true}, SkipSucceeded: h.HistoryTab.Name == "failed"}
	list, err := v.session.EndpointAttempts(v.r.Context(), v.appRef(), v.endpointRef(), filter, v.listPage())
	if err != nil {
		return err
	}
	h.Pager = newPager(v, list)
	for _, a := range list.Items {
		h.Entries = append(h.Entries, historyRow{Of: a.Of, Attempt: &a.Attempt})
	}
	deliveries, err := v.store.DeliveriesOf(v.r.Context(), e.ID, h.messages()...)
	for _, d := range deliveries {
		for i := range h.Entries {
			if h.Entries[i].Of.ID == d.Message {
				h.Entries[i].Delivery = d
			}
		}
	}
	return err
}

func (v *visit) listDeliveries(h *history) error {
	filter := manage.DeliveryFilter{States: h.HistoryTab.states}
	list, err := v.session.EndpointDeliveries(v.r.Context(), v.appRef(), v.endpointRef(), filter, v.listPage())
	h.Pager = newPager(v, list)
	for _, d := range list.Items {
		h.Entries = append(h.Entries, historyRow{Of: d.Of, Delivery: d})
	}
	return err
}
