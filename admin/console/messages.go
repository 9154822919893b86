package console

import (
	"net/http"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// shownBytes is how much of a payload the page of a message or a receipt shows.
const shownBytes = 64 << 10

type messageRow struct {
	*store.MessageRecord
	outbound.Counts
	// App is set where a list spans applications.
	App *outbound.Application
}

// Badge shows the worst state among the message's deliveries.
func (m messageRow) Badge() badge {
	for _, state := range []outbound.State{outbound.Abandoned, outbound.Held, outbound.Pending, outbound.Delivered} {
		if *m.Of(state) > 0 {
			return stateBadges[state]
		}
	}
	return badge{"idle", "No endpoint"}
}

// Deliveries counts the message's deliveries in all states.
func (m messageRow) Deliveries() int64 { return m.Delivered + m.Pending + m.Abandoned + m.Held }

type messagesView struct {
	// Type and State are the filter as it was typed. Problem says what is wrong with it.
	Type, State string
	Problem     *manage.Problem
	Rows        []messageRow
	Pager       pager
}

func (v *visit) messages() error {
	view := messagesView{Type: v.r.FormValue("type"), State: v.r.FormValue("state")}
	p := page{Name: "messages", Title: "Messages", Tab: "messages", Refresh: 10}
	list, err := v.listMessages(view.State, store.MessageFilter{EventTypes: splitList(view.Type)})
	if view.Problem = v.formProblem(err); view.Problem != nil {
		p.status, p.Refresh = view.Problem.Status, 0
		return v.render(p, view)
	} else if err != nil {
		return err
	}
	if view.Rows, err = v.messageRows(list.Items); err != nil {
		return err
	}
	view.Pager = newPager(v, list)
	return v.render(p, view)
}

func (v *visit) listMessages(stateName string, f store.MessageFilter) (list paging.List[*store.MessageRecord], err error) {
	if stateName == "" {
		return v.session.Messages(v.r.Context(), v.appRef(), f, v.listPage())
	}
	state, err := stateNamed("state", stateName)
	if err != nil {
		return list, err
	}
	return v.session.MessagesInState(v.r.Context(), v.appRef(), state, f, v.listPage())
}

func (v *visit) messageRows(messages []*store.MessageRecord) ([]messageRow, error) {
	ids, rows := make([]outbound.ID, len(messages)), make([]messageRow, len(messages))
	for i, m := range messages {
		ids[i] = m.ID
	}
	counts, err := v.store.MessageCounts(v.r.Context(), ids)
	for i, m := range messages {
		rows[i] = messageRow{MessageRecord: m, Counts: counts[m.ID]}
	}
	return rows, err
}

type messageView struct {
	*store.MessageRecord
	Body       body
	Deliveries []deliveryView
	// Earlier is set if there are more attempts than are shown.
	Earlier bool
}

// A deliveryView is one delivery on a message's page. Its To is nil if the endpoint has been deleted.
type deliveryView struct {
	*store.DeliveryRecord
	Attempts           []attemptView
	CanResend, CanSkip bool
}

type attemptView struct {
	*store.AttemptRecord
	// OtherURL is set if the attempt went to a URL that the endpoint no longer has, or the endpoint has been deleted.
	OtherURL bool
}

func (v *visit) message() error {
	ctx, app, ref := v.r.Context(), v.appRef(), v.r.PathValue("message")
	m, err := v.session.Message(ctx, app, ref, false)
	if err != nil {
		return err
	}
	starts, err := v.store.PayloadStarts(ctx, []*store.MessageRecord{m}, shownBytes+1)
	if err != nil {
		return err
	}
	deliveries, err := allPages(func(p paging.Page) (paging.List[*store.DeliveryRecord], error) {
		list, err := v.session.MessageDeliveries(ctx, app, ref, p)
		for _, d := range list.Items {
			d.To.Metadata, d.To.EventTypes = nil, nil // can be large, and are not shown
		}
		return list, err
	})
	if err != nil {
		return err
	}
	toDeleted, err := v.store.DeliveriesToDeleted(ctx, m.ID)
	if err != nil {
		return err
	}
	filter := store.AttemptFilter{MessageFilter: store.MessageFilter{WithContent: true}}
	attempts, err := v.session.MessageAttempts(ctx, app, ref, "", filter, paging.Page{Limit: manage.MaxLimit})
	if err != nil {
		return err
	}
	view := messageView{MessageRecord: m, Body: newBody(starts[m.ID], shownBytes), Earlier: !attempts.Done}
	for _, d := range append(deliveries, toDeleted...) {
		var own []attemptView
		for _, a := range attempts.Items {
			if a.Endpoint == d.Endpoint {
				own = append(own, attemptView{a, d.To == nil || a.URL != d.To.URL})
			}
		}
		resend, skip := deliveryActions(v.permissions().Send && d.To != nil, d.To, m, d)
		view.Deliveries = append(view.Deliveries, deliveryView{d, own, resend, skip})
	}
	return v.render(page{Name: "message", Title: m.EventType, Tab: "messages", Refresh: 5}, view)
}

func (v *visit) download() error {
	m, err := v.session.Message(v.r.Context(), v.appRef(), v.r.PathValue("message"), true)
	if err != nil {
		return err
	}
	if m.Deleted {
		return &manage.Problem{Status: http.StatusNotFound, Detail: "the payload was deleted"}
	}
	name := outbound.MessageIDs.Format(m.ID)
	if m.ContentType == "" {
		name += ".json"
	}
	return v.sendFile(name, m.Payload)
}
