package console

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

type searchView struct {
	Receipts                       []*manage.Receipt
	Messages                       []messageRow
	Applications                   []applicationRow
	MessagePager, ApplicationPager pager
	endpoint                       *outbound.Endpoint
}

// search shows what matches the query. If exactly one thing does, it redirects to that.
func (v *visit) search() (err error) {
	text := strings.TrimSpace(v.r.FormValue("q"))
	var found searchView
	switch {
	case text == "" || !utf8.ValidString(text) || len(text) > inbound.MaxWebhookID || strings.ContainsFunc(text, unicode.IsControl):
		// No id or name can match this text.
	case v.portal:
		found, err = v.searchApplication(text)
	default:
		found, err = v.searchEverywhere(text)
	}
	switch {
	case err != nil:
		return err
	case found.endpoint != nil:
		return v.redirect(endpointPath(found.endpoint.Application, found.endpoint.ID), "")
	case len(found.Receipts)+len(found.Messages)+len(found.Applications) != 1, found.MessagePager != pager{}, found.ApplicationPager != pager{}:
	case len(found.Receipts) == 1:
		return v.redirect(receiptPath(found.Receipts[0].Source, found.Receipts[0].ID), "")
	case len(found.Messages) == 1:
		return v.redirect(messagePath(found.Messages[0].Application, found.Messages[0].ID), "")
	default:
		return v.redirect(appPath(found.Applications[0].ID), "")
	}
	return v.render(page{Name: "search", Title: "Search", Query: text}, found)
}

func (v *visit) searchApplication(text string) (found searchView, err error) {
	m, err := v.store.FindMessage(v.r.Context(), v.app.ID, text)
	if err == nil {
		found.Messages = []messageRow{{MessageRecord: m}}
	} else if errors.Is(err, store.ErrNotFound) {
		found.endpoint, err = nilIfNotFound(v.store.Endpoint(v.r.Context(), v.app.ID, text))
	}
	return found, err
}

func (v *visit) searchEverywhere(text string) (found searchView, err error) {
	ctx := v.r.Context()
	if found.Receipts, err = v.session.FindReceipts(ctx, text); err != nil || !v.sends() {
		return found, err
	}
	if found.endpoint, err = nilIfNotFound(v.store.EndpointByID(ctx, outbound.EndpointIDs.Parse(text))); err != nil {
		return found, err
	}
	apps, err := v.store.SearchApplications(ctx, text, v.pageAt("after"))
	if err != nil {
		return found, err
	}
	if found.Applications, err = v.applicationRows(apps.Items); err != nil {
		return found, err
	}
	messages, err := v.store.SearchMessages(ctx, text, v.pageAt("messages_after"))
	if err != nil {
		return found, err
	}
	found.ApplicationPager, found.MessagePager = pagerAt(v, "after", apps), pagerAt(v, "messages_after", messages)
	rows, err := v.messageRows(messages.Items)
	if err != nil {
		return found, err
	}
	for _, row := range rows {
		if row.App, err = nilIfNotFound(v.store.Application(ctx, outbound.ApplicationIDs.Format(row.Application))); err != nil {
			return found, err
		}
		if row.App != nil { // nil if the application was deleted and its messages have not been removed yet
			found.Messages = append(found.Messages, row)
		}
	}
	return found, nil
}

// nilIfNotFound turns store.ErrNotFound into a nil result without an error.
func nilIfNotFound[T any](found *T, err error) (*T, error) {
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return found, err
}
