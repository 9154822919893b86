package console

import (
	"cmp"
	"slices"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/sources"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
)

// latestShown is how many receipts a source's summary page shows.
const latestShown = 10

var receiptLabels = chartLabels{
	Title: "Webhooks over time", Succeeded: "accepted", OneFailed: "failed", Failed: "failed",
	Icon: "endpoint", Empty: "Nothing was accepted in the last", Hint: "If the sender says that it has sent something, look among the refusals.",
}

// A source adds to a manage.Source the methods that templates need.
type source struct{ *manage.Source }

func wrapSources(all []*manage.Source) (wrapped []source) {
	for _, s := range all {
		wrapped = append(wrapped, source{s})
	}
	return wrapped
}

// Path returns the path of the source's summary page.
func (s source) Path() string { return sourcePath(s.Name) }

// Accepted counts the new webhooks that were answered 2xx in the last 24 hours.
func (s source) Accepted() int64 { return s.Day.Accepted() }

// Duplicates counts the duplicate webhooks in the last 24 hours.
func (s source) Duplicates() int64 { return s.Day[inbound.Duplicate] }

// Failed counts the verified requests that got no 2xx in the last 24 hours.
func (s source) Failed() int64 { return s.Day[inbound.Failed] }

// Refused counts the requests that this node has refused since it started.
func (s source) Refused() uint64 { return s.Total(sources.Refused) }

// Trouble returns the latest refused or failed request if the source's recent error rate is high, and
// otherwise nil.
func (s source) Trouble() (latest *sources.Problem) {
	for _, recent := range [][]sources.Problem{s.Refusals, s.Failures} {
		if s.Rate.Troubled() && len(recent) > 0 && (latest == nil || recent[0].ID > latest.ID) {
			latest = &recent[0]
		}
	}
	return latest
}

// A reason counts the refusals with one cause. Latest is the newest of them, or nil if it is no longer in
// memory.
type reason struct {
	sources.Count
	Latest *sources.Problem
}

// Reasons returns the causes of the source's refusals, the most frequent first.
func (s source) Reasons() (reasons []reason) {
	for _, count := range s.Counts {
		if count.Outcome != sources.Refused {
			continue
		}
		r := reason{Count: count}
		if i := slices.IndexFunc(s.Refusals, func(p sources.Problem) bool { return p.Reason == count.Reason }); i >= 0 {
			r.Latest = &s.Refusals[i]
		}
		reasons = append(reasons, r)
	}
	slices.SortStableFunc(reasons, func(a, b reason) int { return cmp.Compare(b.N, a.N) })
	return reasons
}

type sourcesView struct {
	Sources []source
	Pager   pager
}

func (v *visit) sources() error {
	list, err := v.session.Sources(v.r.Context(), v.listPage())
	if err != nil {
		return err
	}
	return v.render(page{Name: "sources", Title: "Sources", Tab: "sources", Refresh: 10}, sourcesView{wrapSources(list.Items), newPager(v, list)})
}

func (v *visit) sourceName() string { return v.r.PathValue("source") }

// A sourceHeading is the header that all of a source's pages share. Tab names the current page.
type sourceHeading struct {
	source
	Tab string
}

func (v *visit) sourceHeading(tab string) (sourceHeading, error) {
	s, err := v.session.Source(v.r.Context(), v.sourceName())
	return sourceHeading{source{s}, tab}, err
}

type sourceView struct {
	sourceHeading
	Chart        chart
	Destinations []destination
	Latest       []*manage.Receipt
	// Offers are the secrets that handshakes have posted. It is nil unless the visitor has asked to reveal them.
	// Offered is their number.
	Offers  []sources.Offer
	Offered int
}

func (v *visit) source() (err error) {
	ctx := v.r.Context()
	var view sourceView
	if view.sourceHeading, err = v.sourceHeading("summary"); err != nil {
		return err
	}
	hours, err := v.session.SourceActivity(ctx, view.Source, periodOf(v.r).hours)
	if err != nil {
		return err
	}
	tallies := make([]tally, len(hours))
	for i, hour := range hours {
		tallies[i] = tally{hour.Start, hour.Accepted(), hour.Counts[inbound.Failed]}
	}
	view.Chart = v.chart(receiptLabels, tallies)
	if view.Destinations, err = v.destinations(); err != nil {
		return err
	}
	latest, err := v.session.Receipts(ctx, view.Name, manage.ReceiptFilter{}, paging.Page{Limit: latestShown})
	if err != nil {
		return err
	}
	view.Latest = latest.Items
	if view.Offered, err = v.session.CountOffers(ctx, view.Name); err != nil {
		return err
	}
	if v.permissions().SeeSecret && v.r.FormValue("secret") == "shown" {
		if view.Offers, err = v.session.Offers(ctx, view.Name); err != nil {
			return err
		}
	}
	return v.render(page{Name: "source", Title: view.Name, Tab: "sources", Refresh: 5}, view)
}

type refusalsView struct {
	sourceHeading
	// Reason, if set, filters Listed.
	Reason string
	Listed []sources.Problem
}

func (v *visit) refusals() error {
	heading, err := v.sourceHeading("refusals")
	if err != nil {
		return err
	}
	view := refusalsView{heading, v.r.FormValue("reason"), slices.Clone(heading.Refusals)}
	view.Listed = slices.DeleteFunc(view.Listed, func(p sources.Problem) bool { return view.Reason != "" && p.Reason != view.Reason })
	return v.render(page{Name: "refusals", Title: "Refusals · " + view.Name, Tab: "sources", Refresh: 5}, view)
}
