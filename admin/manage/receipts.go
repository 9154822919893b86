package manage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
)

// MaxAttemptsShown is how many of a delivery's newest attempts the API and the console show with a receipt.
const MaxAttemptsShown = 50

// A Receipt is a verified request, and what became of it.
type Receipt struct {
	inbound.Receipt
	// HasRequest is set while its request is stored, and so can be shown and sent again.
	HasRequest bool
	Deliveries []Delivery
}

// A Delivery is a queued webhook on its way to one destination.
type Delivery struct {
	inbound.Delivery
	To *queue.Standing
	// NextAttempt is a wall-clock time. It is zero unless the delivery is pending and its destination is neither
	// paused nor held.
	NextAttempt time.Time
	// Attempts are newest first. LoadAttempts fills them in.
	Attempts []inbound.Attempt
}

// Status returns the name of the delivery's state, or "held" if it is pending for a destination that no
// running config has.
func (d Delivery) Status() string {
	if d.State == inbound.Pending && !d.To.Live {
		return "held"
	}
	return d.State.String()
}

// A ReceiptFilter narrows a list of a source's receipts. Each field may be empty.
type ReceiptFilter struct {
	WebhookID, Tenant string
	EventTypes        []string
	// Outcomes are among inbound.Outcomes.
	Outcomes []string
	paging.Window
	// Destination limits the list to receipts with a pending or held delivery to that destination. If Abandoned is
	// set, it limits the list to receipts with an abandoned delivery to it.
	Destination string
	Abandoned   bool
}

// CheckInboundTypes validates a filter on the event types of received webhooks. Each entry is a type or a
// family of types.
func CheckInboundTypes(field string, filters []string) error {
	return checkList(field, filters, MaxEventTypes, inbound.ValidFilter, "an event type, or a family such as invoice.* or orders/*")
}

func checkTenantFilter(tenant string) error {
	if tenant != "" && !inbound.ValidTenant(tenant) {
		return Invalid("tenant", "must be %s", inbound.TenantRule)
	}
	return nil
}

// Receipts lists a source's receipts, newest first, without their attempts.
func (s *Session) Receipts(ctx context.Context, source string, f ReceiptFilter, p paging.Page) (list paging.List[*Receipt], err error) {
	if err := cmp.Or(s.checkSource(ctx, source), checkPage(&p), checkTenantFilter(f.Tenant), CheckInboundTypes("event_types", f.EventTypes)); err != nil {
		return list, err
	}
	filter := store.Filter{Source: source, WebhookID: f.WebhookID, Tenant: f.Tenant, EventTypes: f.EventTypes, Window: f.Window}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(f.Outcomes))) {
		i := slices.Index(inbound.Outcomes, name)
		if i < 0 {
			return list, Invalid("outcome", "must be one of %s", strings.Join(inbound.Outcomes, ", "))
		}
		filter.Outcomes = append(filter.Outcomes, inbound.Outcome(i))
	}
	if f.Destination != "" {
		to, _, err := s.destination(ctx, source, f.Destination)
		if err != nil {
			return list, err
		}
		if filter.Destination, filter.State = to.ID, inbound.Pending; f.Abandoned {
			filter.State = inbound.Abandoned
		}
	}
	page, err := s.inboundStore().Receipts(ctx, filter, p)
	if err != nil {
		return list, err
	}
	list = paging.List[*Receipt]{Next: page.Next, Previous: page.Previous, Done: page.Done}
	list.Items, err = s.withDestinations(ctx, source, page.Items...)
	return list, err
}

// Receipt finds a source's receipt by its own id, or by the sender's id for the webhook. The sender's id finds
// the newest receipt that is not a duplicate.
func (s *Session) Receipt(ctx context.Context, source, ref string) (*Receipt, error) {
	return s.ReceiptOfTenant(ctx, source, "", ref)
}

// ReceiptOfTenant is like Receipt, but searches only one tenant's receipts. An empty tenant searches all.
func (s *Session) ReceiptOfTenant(ctx context.Context, source, tenant, ref string) (*Receipt, error) {
	if err := cmp.Or(s.checkSource(ctx, source), checkTenantFilter(tenant)); err != nil {
		return nil, err
	}
	record, err := s.inboundStore().Receipt(ctx, source, tenant, ref)
	if err != nil {
		return nil, orMissing(err, "receipt")
	}
	found, err := s.withDestinations(ctx, source, record)
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// FindReceipts looks an id up in every source, as Receipt does in one.
func (s *Session) FindReceipts(ctx context.Context, ref string) (found []*Receipt, err error) {
	names, err := s.SourceNames(ctx)
	if err != nil {
		return nil, err
	}
	for _, source := range names {
		record, err := s.inboundStore().Receipt(ctx, source, "", ref)
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		one, err := s.withDestinations(ctx, source, record)
		if err != nil {
			return nil, err
		}
		found = append(found, one...)
	}
	return found, nil
}

// withDestinations converts stored records to Receipts, adding the current state of each delivery's
// destination.
func (s *Session) withDestinations(ctx context.Context, source string, records ...*store.Record) (receipts []*Receipt, err error) {
	var standings []queue.Standing
	if slices.ContainsFunc(records, func(r *store.Record) bool { return len(r.Deliveries) > 0 }) {
		if standings, err = s.service.Queue.Standings(ctx, source); err != nil {
			return nil, err
		}
	}
	for _, record := range records {
		r := &Receipt{Receipt: record.Receipt, HasRequest: record.HasRequest}
		for _, stored := range record.Deliveries {
			// IndexFunc always finds the destination, because destinations are never deleted from the store.
			d := Delivery{Delivery: stored, To: &standings[slices.IndexFunc(standings, func(to queue.Standing) bool { return to.ID == stored.Destination })]}
			if db := s.store.DB(); d.State == inbound.Pending && d.To.Live && !d.To.Paused {
				d.NextAttempt = db.Wall(slices.MaxFunc([]time.Time{d.Due, db.Now()}, time.Time.Compare))
			}
			r.Deliveries = append(r.Deliveries, d)
		}
		slices.SortFunc(r.Deliveries, func(a, b Delivery) int { return cmp.Compare(a.To.Name, b.To.Name) })
		receipts = append(receipts, r)
	}
	return receipts, nil
}

// LoadAttempts gives each of a receipt's deliveries its last n attempts.
func (s *Session) LoadAttempts(ctx context.Context, r *Receipt, n int) (err error) {
	for i := range r.Deliveries {
		if r.Deliveries[i].Attempts, err = s.inboundStore().Attempts(ctx, r.Deliveries[i].Delivery, n); err != nil {
			return err
		}
		for j := range r.Deliveries[i].Attempts {
			s.redactResult(&r.Deliveries[i].Attempts[j].Result)
		}
	}
	return nil
}

// Request returns a receipt's request with its credentials hidden, or nil if none is stored.
func (s *Session) Request(ctx context.Context, r *Receipt) (*inbound.ShownRequest, error) {
	if !r.HasRequest {
		return nil, nil
	}
	webhook, err := s.inboundStore().Webhook(ctx, r.ID)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil // erased meanwhile
	} else if err != nil {
		return nil, err
	}
	return webhook.Shown()
}
