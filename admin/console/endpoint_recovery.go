package console

import (
	"errors"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// recoveryShown is how long an endpoint's page still shows a recovery after it has ended.
const recoveryShown = 10 * time.Minute

// A recovery is the progress of an endpoint's latest recovery, replay or "Retry now".
type recovery struct {
	store.Progress
	// Total counts the deliveries that the task has queued so far. Queueing is set while the task is still
	// running.
	Total    int64
	Queueing bool
}

// Ended reports whether none of its deliveries will be attempted again.
func (r recovery) Ended() bool { return !r.Queueing && r.Waiting+r.Retrying == 0 }

// recovery returns the progress of the endpoint's latest task, or nil if there is none to show.
func (v *visit) recovery(h endpointHealth) (*recovery, error) {
	task, err := v.store.LatestTask(v.r.Context(), h.Endpoint)
	if errors.Is(err, store.ErrNotFound) || h.Disabled != outbound.Enabled {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r := &recovery{Total: task.Done, Queueing: task.Status == store.Running}
	if r.Progress, err = v.store.Progress(v.r.Context(), task); err != nil {
		return nil, err
	}
	if r.Ended() && (r.Total == 0 || time.Since(task.Updated) > recoveryShown) {
		return nil, nil
	}
	return r, nil
}
