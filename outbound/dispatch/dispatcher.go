// Package dispatch sends what the outbound store holds. It gives package delivery
// that store as a backlog (backlog.go) and the guarded client as the way to make
// an attempt (attempt.go), and it runs the store's background work.
package dispatch

import (
	"context"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/delivery"
	"github.com/caddywebhooks/caddy-webhooks/internal/background"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/httpresult"
	"github.com/caddywebhooks/caddy-webhooks/internal/leases"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/client"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// hintChannel is where the nodes of a cluster hear of each other's work.
const hintChannel = "caddy_webhooks"

// A Host is what the dispatcher needs of the process around it.
type Host struct {
	Log *zap.Logger
	// OwnPort reports whether customers' URLs must be kept from a listener of this process.
	OwnPort func(netip.AddrPort) bool
	// Exiting reports whether the process has begun to exit.
	Exiting func() bool
	// Attempted is called for each outcome once it is recorded, and Raise for each
	// operational event. Neither may block.
	Attempted func(*store.Outcome)
	Raise     func(outbound.Event)
}

// A Dispatcher delivers what one store holds.
type Dispatcher struct {
	store  *store.Store
	db     *database.DB
	engine *delivery.Engine
	host   Host
	config atomic.Pointer[config]

	start sync.Once
	// started is on the steady clock.
	started            time.Time
	loops              *background.Group
	tasksNow, sweepNow background.Signal
}

// A config is the settings in force, and the client that goes with them.
type config struct {
	*outbound.Settings
	client sender
}

// A sender makes attempts. It is a client.Client, except in tests that run on a fake clock.
type sender interface {
	Send(ctx context.Context, e *outbound.Endpoint, webhookID string, content *outbound.Content) httpresult.Result
	CheckURL(text string) (*url.URL, error)
	Forget(endpoint outbound.ID)
	Close()
}

// New returns a Dispatcher on db. It does nothing until Configure.
func New(db *database.DB, host Host) (d *Dispatcher, err error) {
	d = &Dispatcher{db: db, host: host, loops: background.NewGroup(host.Log), tasksNow: background.NewSignal(), sweepNow: background.NewSignal()}
	d.store = store.New(db, watcher{d})
	d.engine, err = delivery.New(delivery.Options{
		Backlog: backlog{d}, Cluster: leases.New(db, hintChannel), Now: db.Now, Exiting: host.Exiting, Log: host.Log,
	})
	return d, err
}

// Store returns the store whose deliveries this Dispatcher makes.
func (d *Dispatcher) Store() *store.Store { return d.store }

// Configure starts the Dispatcher, or changes its settings. Attempts in flight
// end under the old ones.
func (d *Dispatcher) Configure(settings *outbound.Settings) {
	d.configure(&config{Settings: settings, client: client.New(settings, d.host.OwnPort)})
}

func (d *Dispatcher) configure(next *config) {
	old := d.config.Swap(next)
	if old != nil {
		old.client.Close()
	}
	d.start.Do(func() {
		d.started = d.db.Now()
		d.loops.Repeat("run a replay or a purge", d.tasksNow, background.WhileMore(d.engine.PollInterval(), d.store.RunTask))
		d.loops.Repeat("remove old history", d.sweepNow, d.store.RemoveOld)
		d.loops.Repeat("erase expired payloads", nil, background.WhileMore(time.Minute, d.store.ExpirePayloads))
		d.loops.Repeat("remove what has expired", nil, background.WhileMore(time.Minute, d.store.RemoveExpired))
	})
	d.engine.Configure(next.MaxConcurrency)
	if old != nil && (old.NotifyOnly || next.NotifyOnly) {
		d.engine.AllChanged()
	}
	d.sweepNow.Send()
}

// Suspend has the Dispatcher send nothing, as if its settings had no endpoints at all.
func (d *Dispatcher) Suspend() {
	if d.Settings() != nil {
		idle := outbound.DefaultSettings()
		idle.NotifyOnly = true
		d.Configure(&idle)
	}
}

// Settings returns those of the last Configure, or nil.
func (d *Dispatcher) Settings() *outbound.Settings {
	if c := d.config.Load(); c != nil {
		return c.Settings
	}
	return nil
}

// CheckURL reads a customer's URL, and refuses it if the settings and the URL
// alone tell that it may not be called. The error is in words for the customer.
func (d *Dispatcher) CheckURL(text string) (*url.URL, error) {
	return d.config.Load().client.CheckURL(text)
}

// Sending returns the messages that this node is sending to an endpoint just now.
func (d *Dispatcher) Sending(endpoint outbound.ID) []outbound.ID { return d.engine.Sending(endpoint) }

// Stop ends all sending, as delivery.Engine.Stop does. The store stays usable.
func (d *Dispatcher) Stop() {
	d.start.Do(func() {})
	d.engine.Stop()
	d.loops.Stop()
	if c := d.config.Load(); c != nil {
		c.client.Close()
	}
}
