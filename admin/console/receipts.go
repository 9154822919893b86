package console

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
)

type receiptsView struct {
	sourceHeading
	// WebhookID, Tenant, Type and Outcome are the filter as it was typed. Problem says what is wrong with it.
	WebhookID, Tenant, Type, Outcome string
	Problem                          *manage.Problem
	Outcomes                         []string
	Receipts                         []*manage.Receipt
	Pager                            pager
}

func (v *visit) receipts() (err error) {
	view := receiptsView{
		WebhookID: strings.TrimSpace(v.r.FormValue("id")), Tenant: strings.TrimSpace(v.r.FormValue("tenant")),
		Type: v.r.FormValue("type"), Outcome: v.r.FormValue("outcome"), Outcomes: inbound.Outcomes,
	}
	if view.sourceHeading, err = v.sourceHeading("receipts"); err != nil {
		return err
	}
	p := page{Name: "receipts", Title: "Receipts · " + view.Name, Tab: "sources", Refresh: 10}
	filter := manage.ReceiptFilter{WebhookID: view.WebhookID, Tenant: view.Tenant, EventTypes: splitList(view.Type), Outcomes: splitList(view.Outcome)}
	list, err := v.session.Receipts(v.r.Context(), view.Name, filter, v.listPage())
	if err == nil {
		view.Receipts, view.Pager = list.Items, newPager(v, list)
	} else if view.Problem = v.formProblem(err); view.Problem != nil {
		p.status, p.Refresh = view.Problem.Status, 0
	} else {
		return err
	}
	return v.render(p, view)
}

type receiptView struct {
	*manage.Receipt
	Path string
	// Request is nil unless the request is stored. Head is its request line and its headers, as text.
	Request *inbound.ShownRequest
	Head    string
	Body    body
	// Others are the active destinations that the webhook was not queued for, and could be sent to.
	Others []destination
	// Copies are the latest other receipts with the same id from the sender, in any tenant.
	Copies     []*manage.Receipt
	CanOperate bool
}

func (v *visit) findReceipt() (*manage.Receipt, error) {
	return v.session.Receipt(v.r.Context(), v.sourceName(), v.r.PathValue("receipt"))
}

func (v *visit) receipt() error {
	ctx := v.r.Context()
	r, err := v.findReceipt()
	if err != nil {
		return err
	}
	if err := v.session.LoadAttempts(ctx, r, manage.MaxAttemptsShown); err != nil {
		return err
	}
	view := receiptView{Receipt: r, Path: receiptPath(r.Source, r.ID), CanOperate: v.permissions().Operate}
	if view.Request, err = v.session.Request(ctx, r); err != nil {
		return err
	}
	if view.Request != nil {
		view.Head, view.Body = requestHead(view.Request), newBody(view.Request.Body, shownBytes)
		if view.Others, err = v.destinations(); err != nil {
			return err
		}
		view.Others = slices.DeleteFunc(view.Others, func(to destination) bool {
			return !to.Live || to.Paused || slices.ContainsFunc(r.Deliveries, func(d manage.Delivery) bool { return d.Destination == to.ID })
		})
	}
	if r.WebhookID != "" {
		copies, err := v.session.Receipts(ctx, r.Source, manage.ReceiptFilter{WebhookID: r.WebhookID}, paging.Page{Limit: pageSize})
		if err != nil {
			return err
		}
		view.Copies = slices.DeleteFunc(copies.Items, func(other *manage.Receipt) bool { return other.ID == r.ID })
	}
	p := page{Name: "receipt", Title: "Receipt · " + r.Source, Tab: "sources"}
	// A refresh reads the whole stored request, so only a receipt with a pending delivery refreshes itself.
	if slices.ContainsFunc(r.Deliveries, func(d manage.Delivery) bool { return d.State == inbound.Pending }) {
		p.Refresh = 5
	}
	return v.render(p, view)
}

func requestHead(r *inbound.ShownRequest) string {
	lines := []string{r.Method + " " + r.Target, "Host: " + r.Host}
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		for _, value := range r.Header[name] {
			lines = append(lines, name+": "+value)
		}
	}
	return strings.ToValidUTF8(strings.Join(lines, "\n"), "\uFFFD")
}

func (v *visit) downloadRequest() error {
	r, err := v.findReceipt()
	if err != nil {
		return err
	}
	request, err := v.session.Request(v.r.Context(), r)
	if err != nil {
		return err
	}
	if request == nil {
		return &manage.Problem{Status: http.StatusNotFound, Detail: "the request is not stored"}
	}
	return v.sendFile(inbound.ReceiptIDs.Format(r.ID), request.Body)
}

// actOnReceipt calls act with the receipt's own id, since the path may have the sender's, and then redirects
// to the receipt's page.
func (v *visit) actOnReceipt(done string, act func(id string) error) error {
	r, err := v.findReceipt()
	if err != nil {
		return err
	}
	if err := act(inbound.ReceiptIDs.Format(r.ID)); err != nil {
		return err
	}
	return v.redirect(receiptPath(r.Source, r.ID), done)
}

func (v *visit) resendWebhook() error {
	return v.actOnReceipt("requeued", func(id string) error {
		return v.session.ResendWebhook(v.r.Context(), v.sourceName(), id, v.field("destination"))
	})
}

func (v *visit) discard() error {
	return v.actOnReceipt("discarded", func(id string) error {
		return v.session.Discard(v.r.Context(), v.sourceName(), id, v.field("destination"))
	})
}

func (v *visit) eraseRequest() error {
	return v.actOnReceipt("erased", func(id string) error { return v.session.EraseRequest(v.r.Context(), v.sourceName(), id) })
}
