package console

import (
	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

type bulkReplayView struct {
	replayCount
	To   *outbound.Endpoint
	Path string
}

// stateNamed returns the delivery state with this name, or a Problem about field.
func stateNamed(field, name string) (outbound.State, error) {
	for state := range stateBadges {
		if state.Name() == name {
			return state, nil
		}
	}
	return 0, manage.Invalid(field, "must be delivered, pending, held or abandoned")
}

func bulkReplayFilter(r manage.Replay) (store.ReplayFilter, error) {
	f := store.ReplayFilter{Since: r.Since, Until: r.Until, EventTypes: r.EventTypes}
	if r.Since.IsZero() {
		return f, manage.Invalid("since", "is required")
	}
	if r.Status == "" {
		return f, nil
	}
	state, err := stateNamed("status", r.Status)
	f.States = []outbound.State{state}
	return f, err
}

func (v *visit) bulkReplayForm() (err error) {
	ctx := v.r.Context()
	var view bulkReplayView
	if err := v.session.Require(manage.CreateAttempts); err != nil {
		return err
	}
	if view.To, err = v.session.Endpoint(ctx, v.appRef(), v.endpointRef()); err != nil {
		return err
	}
	view.Path = endpointPath(view.To.Application, view.To.ID)
	view.replayCount, err = v.countReplay(func(r manage.Replay) (int, bool, error) {
		f, err := bulkReplayFilter(r)
		if err != nil {
			return 0, false, err
		}
		return v.session.CountBulkReplay(ctx, v.appRef(), v.endpointRef(), f)
	})
	if err != nil {
		return err
	}
	return v.render(page{Name: "endpoint_replay", Title: "Replay", Tab: "endpoints", status: statusOf(view.Problem)}, view)
}

func (v *visit) startBulkReplay() error {
	r, err := v.countedReplay()
	if err != nil {
		return err
	}
	f, err := bulkReplayFilter(r)
	if err == nil {
		_, err = v.session.StartBulkReplay(v.r.Context(), v.appRef(), v.endpointRef(), f)
	}
	return v.backToEndpoint("replaying", err)
}
