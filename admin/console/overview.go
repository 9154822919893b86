package console

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

const (
	// lateAfter is how long a due attempt can wait before the pages call its endpoint or destination "Behind".
	lateAfter = time.Minute
	// unhealthyShown is how many unhealthy endpoints the overview lists, and maxUnhealthy how many after "Show
	// more".
	unhealthyShown, maxUnhealthy = 8, 250
	// sourcesShown is how many sources the overview lists.
	sourcesShown = 8
)

type overviewView struct {
	// Sending is nil if the gateway does not send, and Receiving is nil if it does not receive.
	Sending   *sendingOverview
	Receiving *receivingOverview
	// Notify is set if the notify URL is failing on a gateway that does not send. Such a gateway has no page for
	// that endpoint, so the overview reports it.
	Notify *outbound.Outage
}

// Tone returns the CSS class for the overview's banner, according to the worst problem.
func (o overviewView) Tone() string {
	s, r := cmp.Or(o.Sending, &sendingOverview{}), cmp.Or(o.Receiving, &receivingOverview{})
	switch {
	case s.Broken > 0:
		return "bad"
	case s.Failing+s.Retrying+s.Missing > 0 || s.Late || r.Troubled > 0 || len(r.Destinations) > 0 || o.Notify != nil:
		return "warn"
	}
	return "good"
}

func (v *visit) overview() (err error) {
	var view overviewView
	if v.sends() {
		view.Sending, err = v.sendingOverview()
	} else {
		view.Notify, err = v.notifyOutage()
	}
	if err == nil && v.receives {
		view.Receiving, err = v.receivingOverview()
	}
	if err != nil {
		return err
	}
	return v.render(page{Name: "overview", Title: "Overview", Tab: "overview", Refresh: 10}, view)
}

type receivingOverview struct {
	// Sources are the first few sources, the troubled ones first. Troubled counts all troubled sources, and
	// Unlisted the sources that are left out.
	Sources            []source
	Troubled, Unlisted int
	// Destinations are those that need attention.
	Destinations []destination
}

func (v *visit) receivingOverview() (*receivingOverview, error) {
	ctx := v.r.Context()
	all, err := allPages(func(p paging.Page) (paging.List[*manage.Source], error) { return v.session.Sources(ctx, p) })
	if err != nil {
		return nil, err
	}
	var troubled, rest []source
	for _, s := range wrapSources(all) {
		if s.Trouble() != nil {
			troubled = append(troubled, s)
		} else {
			rest = append(rest, s)
		}
	}
	shown := min(len(all), sourcesShown)
	standings, err := v.session.AllDestinations(ctx)
	return &receivingOverview{
		Sources: slices.Concat(troubled, rest)[:shown], Troubled: len(troubled), Unlisted: len(all) - shown,
		Destinations: slices.DeleteFunc(wrapDestinations(standings), func(d destination) bool { return !d.NeedsAttention() }),
	}, err
}

// An unhealthyEndpoint is an endpoint that needs attention.
type unhealthyEndpoint struct {
	endpointHealth
	App *outbound.Application
	// LastFailure is Outage.LastFailure converted from the store's steady clock to wall-clock time.
	LastFailure time.Time
}

type sendingOverview struct {
	deliveryStats
	Unhealthy []unhealthyEndpoint
	// Unlisted counts the unhealthy endpoints that Unhealthy leaves out.
	Unlisted int
	// Expanded is set after "Show more". Late is set if any endpoint is behind. Unused is set while there is no
	// application.
	Expanded, Late, Unused bool
	CanOperate             bool
}

func (v *visit) sendingOverview() (*sendingOverview, error) {
	f, standings, err := v.deliveryStats(store.Everyone)
	if err != nil {
		return nil, err
	}
	view := &sendingOverview{deliveryStats: f, Late: f.Overdue > lateAfter, CanOperate: v.permissions().Operate}
	standings = slices.DeleteFunc(standings, func(s store.Standing) bool { return urgency(s) == 0 })
	shown := min(len(standings), unhealthyShown)
	if view.Expanded = v.r.FormValue("troubles") == "more"; view.Expanded {
		shown = min(len(standings), maxUnhealthy)
	}
	view.Unlisted = len(standings) - shown
	for _, s := range standings[:shown] {
		t, err := v.unhealthyEndpoint(s)
		if err == nil {
			view.Unhealthy = append(view.Unhealthy, t)
		} else if !errors.Is(err, store.ErrNotFound) { // deleted meanwhile
			return nil, err
		}
	}
	apps, err := v.session.Applications(v.r.Context(), paging.Page{Limit: 2})
	view.Unused = !slices.ContainsFunc(apps.Items, func(a *outbound.Application) bool { return a.UID != outbound.NotifyApplication })
	return view, err
}

func (v *visit) unhealthyEndpoint(s store.Standing) (t unhealthyEndpoint, err error) {
	ctx := v.r.Context()
	t.Standing = s
	if t.App, err = v.store.Application(ctx, outbound.ApplicationIDs.Format(s.Application)); err != nil {
		return t, err
	}
	if t.To, err = v.store.EndpointByID(ctx, s.Endpoint); err != nil {
		return t, err
	}
	if !v.session.Can(manage.ViewEndpointSecret) {
		t.To.URL = manage.RedactURL(t.To.URL)
	}
	t.Outage, err = v.store.Outage(ctx, s.Endpoint)
	t.LastFailure = v.store.DB().Wall(t.Outage.LastFailure)
	return t, err
}

// notifyOutage returns the outage of the notify URL, or nil if operational events are being delivered.
func (v *visit) notifyOutage() (*outbound.Outage, error) {
	ctx := v.r.Context()
	app, err := nilIfNotFound(v.store.Application(ctx, outbound.NotifyApplication))
	if app == nil {
		return nil, err
	}
	standings, err := v.store.Standings(ctx, app.ID)
	i := slices.IndexFunc(standings, store.Standing.Failing)
	if i < 0 || err != nil {
		return nil, err
	}
	outage, err := v.store.Outage(ctx, standings[i].Endpoint)
	return &outage, err
}
