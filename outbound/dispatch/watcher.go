package dispatch

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// watcher is the store's Watcher. It tells the delivery engine of the work that this node has just
// committed.
type watcher struct{ d *Dispatcher }

func (w watcher) Published(e *outbound.Endpoint, asOf time.Time, job store.Job) {
	if job.Scheduled {
		w.d.engine.Plan(e.Application, e.ID, job.Due)
		return
	}
	w.d.engine.Offer(e.Application, e.ID, target{w.d, e}, asOf, engineJob(job))
}

func (w watcher) Due(application, endpoint outbound.ID) { w.d.engine.Due(application, endpoint) }
func (w watcher) Changed(application, endpoint outbound.ID) {
	w.d.engine.Changed(application, endpoint)
	if c := w.d.config.Load(); c != nil {
		c.client.Forget(endpoint)
	}
}
func (w watcher) DeliveriesChanged(application, endpoint outbound.ID) {
	w.d.engine.Changed(application, endpoint)
}
func (w watcher) TaskAdded() { w.d.tasksNow.Send() }
