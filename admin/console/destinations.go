package console

import (
	"slices"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
)

// taskShownFor is how long a destination's page still shows a replay or a move after it has ended.
const taskShownFor = 10 * time.Minute

// A destination adds to a queue.Standing the methods that templates need.
type destination struct{ *queue.Standing }

func wrapDestinations(all []queue.Standing) (wrapped []destination) {
	for i := range all {
		wrapped = append(wrapped, destination{&all[i]})
	}
	return wrapped
}

// Path returns the path of the destination's page.
func (d destination) Path() string { return destinationPath(d.Source, d.Name) }

// Failing reports whether one of the destination's oldest pending webhooks has failed and is being retried.
func (d destination) Failing() bool { return d.Live && !d.Paused && d.Worst.Tries > 0 }

// Late reports whether a due attempt has waited for longer than lateAfter.
func (d destination) Late() bool { return d.Overdue > lateAfter }

// NeedsAttention reports whether the destination has webhooks that are not being delivered.
func (d destination) NeedsAttention() bool {
	return d.Abandoned > 0 || d.Pending > 0 && (!d.Live || d.Paused) || d.Failing() || d.Late()
}

// Badge names the destination's state.
func (d destination) Badge() badge {
	switch {
	case !d.Live:
		return badge{"warn", "Not in config"}
	case d.Paused:
		return badge{"idle", "Paused"}
	case d.Failing():
		return badge{"warn", "Retrying"}
	case d.Late():
		return badge{"info", "Behind"}
	case d.Abandoned > 0:
		return badge{"warn", "Missed some"}
	}
	return badge{"good", "Active"}
}

// destinations returns all destinations of the source that the request's path names.
func (v *visit) destinations() ([]destination, error) {
	all, err := allPages(func(p paging.Page) (paging.List[queue.Standing], error) {
		return v.session.Destinations(v.r.Context(), v.sourceName(), p)
	})
	return wrapDestinations(all), err
}

func (v *visit) destinationName() string { return v.r.PathValue("destination") }

func (v *visit) findDestination() (destination, error) {
	standing, err := v.session.Destination(v.r.Context(), v.sourceName(), v.destinationName())
	return destination{standing}, err
}

type destinationView struct {
	destination
	// Task is the replay or move that is running or has just ended, if any.
	Task *store.Task
	// Others are the destinations that its backlog can be moved to.
	Others []destination
	// Receipts have a pending or held delivery to this destination or, if ShowAbandoned is set, an abandoned one.
	ShowAbandoned bool
	Receipts      []*manage.Receipt
	Pager         pager
	CanOperate    bool
}

func (v *visit) destination() (err error) {
	ctx := v.r.Context()
	view := destinationView{ShowAbandoned: v.r.FormValue("show") == "abandoned", CanOperate: v.permissions().Operate}
	if view.destination, err = v.findDestination(); err != nil {
		return err
	}
	if view.Others, err = v.destinations(); err != nil {
		return err
	}
	view.Others = slices.DeleteFunc(view.Others, func(d destination) bool { return !d.Live || d.ID == view.ID })
	list, err := v.session.Receipts(ctx, view.Source, manage.ReceiptFilter{Destination: view.Name, Abandoned: view.ShowAbandoned}, v.listPage())
	if err != nil {
		return err
	}
	view.Receipts, view.Pager = list.Items, newPager(v, list)
	task, err := v.session.LatestQueueTask(ctx, view.Standing)
	if err != nil {
		return err
	}
	p := page{Name: "destination", Title: view.Name + " · " + view.Source, Tab: "sources", Refresh: 5}
	if task != nil && task.Running {
		view.Task, p.Refresh = task, 1
	} else if task != nil && time.Since(task.Updated) < taskShownFor {
		view.Task = task
	}
	return v.render(p, view)
}

func (v *visit) pause() error   { return v.setPaused(true, "paused") }
func (v *visit) unpause() error { return v.setPaused(false, "resumed") }

func (v *visit) setPaused(paused bool, done string) error {
	if _, err := v.session.SetPaused(v.r.Context(), v.sourceName(), v.destinationName(), paused); err != nil {
		return err
	}
	return v.redirect(destinationPath(v.sourceName(), v.destinationName()), done)
}

// move redirects to the destination that receives the backlog. The old destination may have been removed from
// the config, and then has no page once its backlog is empty.
func (v *visit) move() error {
	if _, err := v.session.Move(v.r.Context(), v.sourceName(), v.destinationName(), v.field("to")); err != nil {
		return err
	}
	return v.redirect(destinationPath(v.sourceName(), v.field("to")), "moving")
}
