package manage

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// A DeliveryFilter narrows a list of an endpoint's deliveries.
type DeliveryFilter struct {
	store.MessageFilter
	// States limits the list to deliveries in these states. If it is empty, all states are listed.
	States []outbound.State
	// Sending is optional. True lists only the deliveries that this node has in flight, and false only the others.
	Sending *bool
}

// EndpointDeliveries lists an endpoint's deliveries, each with its message.
func (s *Session) EndpointDeliveries(ctx context.Context, app, endpoint string, f DeliveryFilter, p paging.Page) (list paging.List[*store.DeliveryRecord], err error) {
	_, e, err := s.endpoint(ctx, ViewBase, app, endpoint)
	if err := cmp.Or(err, checkFilter(f.MessageFilter, &p)); err != nil {
		return list, err
	}
	filter, sending := store.DeliveryFilter{MessageFilter: f.MessageFilter, States: f.States}, s.service.Sending(e.ID)
	if valueOrZero(f.Sending) {
		filter.Only = append([]outbound.ID{}, sending...)
	} else if f.Sending != nil {
		filter.Except = sending
	}
	list, err = s.store.ListEndpointDeliveries(ctx, e.ID, filter, p)
	for _, d := range list.Items {
		d.Sending = slices.Contains(sending, d.Message)
	}
	return list, err
}

// MessageDeliveries lists a message's deliveries, each with its endpoint.
func (s *Session) MessageDeliveries(ctx context.Context, app, message string, p paging.Page) (list paging.List[*store.DeliveryRecord], err error) {
	m, err := s.message(ctx, ViewBase, app, message)
	if err := cmp.Or(err, checkPage(&p)); err != nil {
		return list, err
	}
	list, err = s.store.ListMessageDeliveries(ctx, m, p)
	for _, d := range list.Items {
		s.redactEndpoint(d.To)
		d.Sending = slices.Contains(s.service.Sending(d.Endpoint), m.ID)
	}
	return list, err
}

// Stats count an endpoint's stored deliveries. A delivery that this node has in flight is counted in Sending,
// and not under its state.
type Stats struct {
	outbound.Counts
	Sending int64
}

// Stats counts an endpoint's deliveries of the messages that were published within w.
func (s *Session) Stats(ctx context.Context, app, endpoint string, w paging.Window) (stats Stats, err error) {
	_, e, err := s.endpoint(ctx, ViewBase, app, endpoint)
	if err != nil {
		return stats, err
	}
	if w == (paging.Window{}) {
		stats.Counts, err = s.store.Counts(ctx, e.ID)
	} else if stats.Counts, err = s.store.CountsWithin(ctx, e.ID, w); errors.Is(err, store.ErrTooMany) {
		err = Invalid("since", "and until take in over %d deliveries in one state: narrow them, or leave both out", store.MaxCounted)
	}
	if err != nil {
		return stats, err
	}
	sending, err := s.store.DeliveriesOf(ctx, e.ID, s.service.Sending(e.ID)...)
	for _, d := range sending {
		if n := stats.Of(d.State); *n > 0 && w.Has(d.Message) {
			*n--
			stats.Sending++
		}
	}
	return stats, err
}

func checkAttemptFilter(f store.AttemptFilter, p *paging.Page) error {
	return cmp.Or(checkStatusClass("status_code_class", f.StatusClass), checkFilter(f.MessageFilter, p))
}

// EndpointAttempts lists the attempts to reach an endpoint.
func (s *Session) EndpointAttempts(ctx context.Context, app, endpoint string, f store.AttemptFilter, p paging.Page) (list paging.List[*store.AttemptRecord], err error) {
	_, e, err := s.endpoint(ctx, ViewBase, app, endpoint)
	if err := cmp.Or(err, checkAttemptFilter(f, &p)); err != nil {
		return list, err
	}
	return s.redactedAttempts(s.store.ListEndpointAttempts(ctx, e.ID, f, p))
}

func (s *Session) redactedAttempts(list paging.List[*store.AttemptRecord], err error) (paging.List[*store.AttemptRecord], error) {
	for _, a := range list.Items {
		s.redactAttempt(&a.Attempt)
	}
	return list, err
}

// MessageAttempts lists a message's attempts to one endpoint, or to all if endpoint is empty.
func (s *Session) MessageAttempts(ctx context.Context, app, message, endpoint string, f store.AttemptFilter, p paging.Page) (list paging.List[*store.AttemptRecord], err error) {
	m, err := s.message(ctx, ViewBase, app, message)
	if err := cmp.Or(err, checkAttemptFilter(f, &p)); err != nil {
		return list, err
	}
	to := &outbound.Endpoint{}
	if endpoint != "" {
		if to, err = s.store.Endpoint(ctx, m.Application, endpoint); err != nil {
			return list, orMissing(err, "endpoint")
		}
	}
	return s.redactedAttempts(s.store.ListMessageAttempts(ctx, m, to.ID, f, p))
}

// Attempt finds one of a message's attempts.
func (s *Session) Attempt(ctx context.Context, app, message, attempt string) (*store.AttemptRecord, error) {
	m, err := s.message(ctx, ViewBase, app, message)
	if err != nil {
		return nil, err
	}
	a, err := s.store.FindAttempt(ctx, m, attempt)
	s.redactAttempt(&a.Attempt)
	return a, orMissing(err, "attempt")
}
