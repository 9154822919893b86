package manage

import (
	"context"
	"errors"
	"slices"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
)

// queuedReceipt finds the receipt to resend, discard or erase, for a caller with Operate. Given the sender's
// id, it finds the copy that was queued, even if a later copy of the webhook failed.
func (s *Session) queuedReceipt(ctx context.Context, source, ref string) (*Receipt, error) {
	if err := s.Require(Operate); err != nil {
		return nil, err
	}
	r, err := s.Receipt(ctx, source, ref)
	if err != nil || r.Outcome != inbound.Failed || inbound.ReceiptIDs.Format(r.ID) == ref {
		return r, err
	}
	filter := ReceiptFilter{WebhookID: ref, Tenant: r.Tenant, Outcomes: []string{inbound.Queued.String(), inbound.Unmatched.String()}}
	queued, err := s.Receipts(ctx, source, filter, paging.Page{Limit: 1})
	if len(queued.Items) > 0 {
		r = queued.Items[0]
	}
	return r, err
}

// ResendWebhook sends a stored webhook to one of its source's destinations, ahead of any backlog.
func (s *Session) ResendWebhook(ctx context.Context, source, receipt, destination string) error {
	r, err := s.queuedReceipt(ctx, source, receipt)
	if err != nil {
		return err
	}
	to, _, err := s.destination(ctx, source, destination)
	switch {
	case err != nil:
		return err
	case !to.Live:
		return errHeld
	case to.Paused:
		return conflict("destination_paused", "", "the destination is paused: resume it first")
	}
	if err = s.inboundStore().Resend(s.withAudit(ctx, receiptEntry("webhook.resend", r, "to "+to.Name)), r.ID, to.ID); errors.Is(err, store.ErrErased) {
		return conflict("request_not_stored", "", "the request is not stored: it was proxied, erased, or has outlived its retention")
	}
	return orMissing(err, "receipt")
}

// Discard gives up a webhook's delivery to one destination.
func (s *Session) Discard(ctx context.Context, source, receipt, destination string) error {
	r, err := s.queuedReceipt(ctx, source, receipt)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(r.Deliveries, func(d Delivery) bool { return d.To.Name == destination })
	switch {
	case i < 0:
		return orMissing(store.ErrNotFound, "delivery: the webhook was not queued for this destination")
	case r.Deliveries[i].State == inbound.Made:
		return conflict("already_delivered", "", "the webhook has been delivered to this destination")
	}
	return orMissing(s.inboundStore().Discard(s.withAudit(ctx, receiptEntry("webhook.discard", r, "for "+destination)), r.ID, r.Deliveries[i].Destination), "delivery")
}

// EraseRequest erases a receipt's request, and discards its unsent deliveries. The receipt stays.
func (s *Session) EraseRequest(ctx context.Context, source, receipt string) error {
	r, err := s.queuedReceipt(ctx, source, receipt)
	if err != nil {
		return err
	}
	return orMissing(s.inboundStore().Erase(s.withAudit(ctx, receiptEntry("payload.erase", r)), &r.Receipt), "receipt")
}
