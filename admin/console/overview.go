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
	// lateAfter is how long a due attempt may wait before the overview says so.
	lateAfter = time.Minute
	// troublesShown is how many endpoints the overview lists, until asked for more.
	troublesShown, mostTroubles = 8, 250
	// sourcesShown is how many sources the overview lists.
	sourcesShown = 8
)

type overviewView struct {
	// Sending and Receiving are nil for a gateway that does not do that.
	Sending   *sendingOverview
	Receiving *receivingOverview
	// Notify is the outage of the notify URL of a gateway that does not send, which has no page for it.
	Notify *outbound.Outage
}

// Tone is that of the worst thing to tell of.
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
	// Sources are the first few, led by the troubled ones. Unlisted counts the rest.
	Sources            []source
	Troubled, Unlisted int
	// Destinations are those that need attention.
	Destinations []destination
}

func (v *visit) receivingOverview() (*receivingOverview, error) {
	ctx := v.r.Context()
	all, err := everything(func(p paging.Page) (paging.List[*manage.Source], error) { return v.session.Sources(ctx, p) })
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

// A trouble is an endpoint that needs attention.
type trouble struct {
	health
	App *outbound.Application
	// LastFailure is the Outage's, on the wall clock.
	LastFailure time.Time
}

type sendingOverview struct {
	figures
	Troubles []trouble
	// Unlisted counts the endpoints in trouble that Troubles leaves out.
	Unlisted int
	// Expanded is set if more of them were asked for, and Unused before the first application.
	Expanded, Late, Unused bool
	CanOperate             bool
}

func (v *visit) sendingOverview() (*sendingOverview, error) {
	f, standings, err := v.figures(store.Everyone)
	if err != nil {
		return nil, err
	}
	view := &sendingOverview{figures: f, Late: f.Overdue > lateAfter, CanOperate: v.rights().Operate}
	standings = slices.DeleteFunc(standings, func(s store.Standing) bool { return urgency(s) == 0 })
	shown := min(len(standings), troublesShown)
	if view.Expanded = v.r.FormValue("troubles") == "more"; view.Expanded {
		shown = min(len(standings), mostTroubles)
	}
	view.Unlisted = len(standings) - shown
	for _, s := range standings[:shown] {
		t, err := v.trouble(s)
		if err == nil {
			view.Troubles = append(view.Troubles, t)
		} else if !errors.Is(err, store.ErrNotFound) { // deleted meanwhile
			return nil, err
		}
	}
	apps, err := v.session.Applications(v.r.Context(), paging.Page{Limit: 2})
	view.Unused = !slices.ContainsFunc(apps.Items, func(a *outbound.Application) bool { return a.UID != outbound.NotifyApplication })
	return view, err
}

func (v *visit) trouble(s store.Standing) (t trouble, err error) {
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

// notifyOutage returns nil unless operational events are failing to arrive.
func (v *visit) notifyOutage() (*outbound.Outage, error) {
	ctx := v.r.Context()
	app, err := optional(v.store.Application(ctx, outbound.NotifyApplication))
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
