package manage

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/sources"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
)

// A Source is a sender of webhooks: one in this node's config, or one that the store has receipts of.
type Source struct {
	// Stats.Name is always set. The other Stats are counted by this process, and are empty unless InConfig is set.
	sources.Stats
	InConfig, HasTenants bool
	// Day counts the receipts of the last 24 hours.
	Day store.Counts
}

// Sends reports whether the gateway has webhook_dispatch.
func (s *Session) Sends() bool { return s.service.Sends() }

func (s *Session) inboundStore() *store.Store { return s.service.Queue.Store() }

// Receives reports whether the console should have its pages about received webhooks.
func (s *Session) Receives(ctx context.Context) (bool, error) {
	if !s.Sends() || len(sources.Snapshot()) > 0 {
		return true, s.Require(ViewAll)
	}
	names, err := s.SourceNames(ctx)
	return len(names) > 0, err
}

// SourceNames returns the names of all sources, sorted.
func (s *Session) SourceNames(ctx context.Context) ([]string, error) {
	if err := s.Require(ViewAll); err != nil {
		return nil, err
	}
	names, err := s.inboundStore().Sources(ctx)
	if err != nil {
		return nil, err
	}
	// In a cluster, another node's config may have a source with no receipts yet. Its destinations reveal it.
	standings, err := s.service.Queue.Standings(ctx, "")
	for _, d := range standings {
		if d.Listed() {
			names = append(names, d.Source)
		}
	}
	for _, stats := range sources.Snapshot() {
		names = append(names, stats.Name)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// Sources lists the sources, by name.
func (s *Session) Sources(ctx context.Context, p paging.Page) (list paging.List[*Source], err error) {
	names, err := s.SourceNames(ctx)
	if err := cmp.Or(err, checkPageOfNames(&p)); err != nil {
		return list, err
	}
	all := make([]*Source, len(names))
	for i, name := range names {
		all[i] = &Source{Stats: sources.Stats{Name: name}}
	}
	list, err = paging.InMemory(all, paging.Ascending, func(source *Source) string { return source.Name }).Walk(p)
	for _, source := range list.Items {
		err = cmp.Or(err, s.loadSourceStats(ctx, source))
	}
	return list, err
}

// checkPageOfNames is checkPage for a list whose iterators are the names of sources or destinations.
func checkPageOfNames(p *paging.Page) error {
	if strings.ContainsFunc(p.Iterator, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }) {
		return paging.ErrIterator
	}
	return checkPage(p)
}

// Source finds a source by its name.
func (s *Session) Source(ctx context.Context, name string) (*Source, error) {
	if err := s.checkSource(ctx, name); err != nil {
		return nil, err
	}
	source := &Source{Stats: sources.Stats{Name: name}}
	return source, s.loadSourceStats(ctx, source)
}

// checkSource checks that the caller has ViewAll, and that the source exists.
func (s *Session) checkSource(ctx context.Context, name string) error {
	if _, inConfig := sources.Find(name); inConfig {
		return s.Require(ViewAll)
	}
	names, err := s.SourceNames(ctx)
	if err == nil && !slices.Contains(names, name) {
		return orMissing(store.ErrNotFound, "source")
	}
	return err
}

func (s *Session) loadSourceStats(ctx context.Context, source *Source) error {
	if stats, inConfig := sources.Find(source.Name); inConfig {
		source.Stats, source.InConfig, source.HasTenants = stats, true, s.service.SecretCheckOf(source.Name) != nil
	}
	hours, err := s.SourceActivity(ctx, source, 24)
	if err != nil {
		return err
	}
	source.Day = store.Total(hours)
	stored, err := s.inboundStore().LastAccepted(ctx, source.Name)
	if stored.After(source.LastAccepted) {
		source.LastAccepted = stored
	}
	return err
}

// SourceActivity counts a source's receipts in each of the last n hours, oldest first.
func (s *Session) SourceActivity(ctx context.Context, source *Source, n int) ([]store.Hour, error) {
	return s.inboundStore().Activity(ctx, source.Name, n)
}

// Refusals lists the latest requests that this node has refused for a source, newest first.
func (s *Session) Refusals(ctx context.Context, source string, p paging.Page) (list paging.List[sources.Problem], err error) {
	if err := cmp.Or(s.checkSource(ctx, source), checkPage(&p)); err != nil {
		return list, err
	}
	if past := strings.TrimPrefix(p.Iterator, "~"); past != "" && inbound.RefusalIDs.Parse(past) == 0 {
		return list, paging.ErrIterator
	}
	stats, _ := sources.Find(source)
	return paging.InMemory(stats.Refusals, paging.Descending, func(r sources.Problem) string { return inbound.RefusalIDs.Format(r.ID) }).Walk(p)
}

// CountOffers returns how many secrets Offers would return. It reveals none, so it needs no ViewEndpointSecret
// and is not audited.
func (s *Session) CountOffers(ctx context.Context, source string) (int, error) {
	return len(sources.Offers(source)), s.checkSource(ctx, source)
}

// Offers returns the unverified secrets that handshakes, such as Notion's, have recently posted to this node
// for a source, newest first. One of them may be the source's real secret, so the caller needs
// ViewEndpointSecret.
func (s *Session) Offers(ctx context.Context, source string) ([]sources.Offer, error) {
	if err := cmp.Or(s.checkSource(ctx, source), s.Require(ViewEndpointSecret)); err != nil {
		return nil, err
	}
	offers := sources.Offers(source)
	if len(offers) == 0 {
		return nil, nil
	}
	if err := s.auditSecretRead(ctx, sourceEntry("secret.read", source, "handshake")); err != nil {
		return nil, err
	}
	return offers, nil
}
