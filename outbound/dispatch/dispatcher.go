// Package dispatch decides which delivery is attempted when, and has the
// outcomes recorded.
//
// The backlog is in the store. Memory holds a lane for each endpoint with work
// now or soon: a few of its due deliveries, and what its attempts have shown of
// it. The scheduler picks the next lane (scheduler.go) within the node's budgets
// (budget.go), a worker makes its attempt or read (worker.go), and outcomes are
// written in batches (recorder.go). One mutex guards all of it.
package dispatch

import (
	"context"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/ristretto/v2"
	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/client"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

const (
	// drainTime is how long attempts in flight may go on once a stop has begun.
	drainTime = 2 * time.Second
	// cachedBytes bounds the payloads kept for fan-out and retries.
	cachedBytes = 16 << 20
	// storeReads bounds the reads at once for quick endpoints, and again for all
	// others. That leaves the database's other connections to requests.
	storeReads = 2
)

// A Host is what the dispatcher needs of the process around it.
type Host struct {
	Log *zap.Logger
	// OwnPort reports whether customers' URLs must be kept from a listener of this process.
	OwnPort func(netip.AddrPort) bool
	// Exiting reports whether the process has begun to exit.
	Exiting func() bool
	// Attempted is called for each outcome once it is recorded. It must not block.
	Attempted func(*store.Outcome)
}

// A Dispatcher delivers what one store holds.
type Dispatcher struct {
	store                  *store.Store
	db                     *database.DB
	host                   Host
	config                 atomic.Pointer[config]
	cache                  *ristretto.Cache[int64, *outbound.Content]
	quickReads, otherReads chan struct{}
	cluster                *cluster // nil on SQLite

	// ctx ends when a stop has waited long enough for attempts.
	ctx                         context.Context
	cancel                      context.CancelFunc
	start, stop                 sync.Once
	working                     sync.WaitGroup // turns
	background                  sync.WaitGroup
	idleWorkers                 chan *turn
	pollNow, tasksNow, sweepNow signal
	recorder                    recorder
	unreadable                  trouble

	mu        sync.Mutex
	lanes     map[outbound.ID]*lane
	scheduler scheduler
	// paceTimer is set while lanes wait only for the gap between two attempts.
	paceTimer *time.Timer
	carried   int // bytes held by the lanes' ready jobs
	draining  bool
}

// A config is the settings in force, and the client that goes with them.
type config struct {
	*outbound.Settings
	client sender
	notify bool
	raise  func(outbound.Event)
}

// A sender makes attempts. It is a client.Client, except on a fake clock.
type sender interface {
	Send(ctx context.Context, e *outbound.Endpoint, webhookID string, content *outbound.Content) outbound.Result
	CheckURL(text string) (*url.URL, error)
	Close()
}

// A signal wakes a loop. Sending one never blocks.
type signal chan struct{}

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// New returns a Dispatcher on db. It does nothing until Configure.
func New(db *database.DB, host Host) (*Dispatcher, error) {
	cache, err := ristretto.NewCache(&ristretto.Config[int64, *outbound.Content]{NumCounters: 1 << 16, MaxCost: cachedBytes, BufferItems: 64})
	if err != nil {
		return nil, err
	}
	d := &Dispatcher{
		db: db, host: host, cache: cache, idleWorkers: make(chan *turn),
		quickReads: make(chan struct{}, storeReads), otherReads: make(chan struct{}, storeReads),
		pollNow: make(signal, 1), tasksNow: make(signal, 1), sweepNow: make(signal, 1),
		recorder: recorder{wake: make(signal, 1)},
		lanes:    map[outbound.ID]*lane{}, scheduler: scheduler{apps: map[outbound.ID]*application{}},
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	d.store = store.New(db, watcher{d})
	if db.Shared() {
		d.cluster = newCluster(d)
	}
	return d, nil
}

// Store returns the store whose deliveries this Dispatcher makes.
func (d *Dispatcher) Store() *store.Store { return d.store }

// Configure starts the Dispatcher, or changes its settings. Attempts in flight
// end under the old ones. raise is called with each event, one at a time.
func (d *Dispatcher) Configure(settings *outbound.Settings, raise func(outbound.Event)) {
	d.configure(&config{Settings: settings, client: client.New(settings, d.host.OwnPort), raise: raise})
}

func (d *Dispatcher) configure(next *config) {
	for _, e := range next.Endpoints {
		next.notify = next.notify || e.Kind == outbound.Notify
	}
	if old := d.config.Swap(next); old != nil {
		old.client.Close()
	}
	d.start.Do(func() {
		d.recorder.watching = d.db.Now()
		d.background.Go(d.record)
		d.keepHouse()
		if d.cluster != nil {
			d.cluster.start()
		}
	})
	d.change(func(now time.Time) {
		d.scheduler.slots = next.MaxConcurrency
		for _, l := range d.lanes {
			d.reconsider(l, now)
			d.scheduler.list(l.app)
		}
	})
	d.pollNow.send()
	d.sweepNow.send()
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
func (d *Dispatcher) Sending(endpoint outbound.ID) (messages []outbound.ID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if l := d.lanes[endpoint]; l != nil {
		for message, sending := range l.busy {
			if sending {
				messages = append(messages, message)
			}
		}
	}
	return messages
}

// change runs f under the mutex, and starts whatever may start after it.
func (d *Dispatcher) change(f func(now time.Time)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.db.Now()
	f(now)
	d.pump(now)
}

// Stop starts no more attempts, gives those in flight drainTime, and records
// what it can. An attempt that it cuts short is as if it had not been made.
// The store stays usable.
func (d *Dispatcher) Stop() {
	d.stop.Do(func() {
		d.start.Do(func() {})
		d.change(func(time.Time) { d.draining = true })
		impatient := time.AfterFunc(drainTime, d.cancel)
		d.working.Wait()
		impatient.Stop()
		d.cancel()
		d.background.Wait()
		if d.cluster != nil {
			d.cluster.leave()
		}
		d.change(func(time.Time) {
			for _, l := range d.lanes {
				l.setTimer(d, time.Time{}, time.Time{})
			}
			d.cache.Close() // under the mutex, as watcher uses it
		})
		if c := d.config.Load(); c != nil {
			c.client.Close()
		}
	})
}

// pause waits for a while or for a signal, and reports false once stopped.
func (d *Dispatcher) pause(while time.Duration, or signal) bool {
	select {
	case <-time.After(while):
	case <-or:
	case <-d.ctx.Done():
	}
	return d.ctx.Err() == nil
}

// trouble logs the first of each run of failures of one kind of work.
type trouble struct{ failing atomic.Bool }

func (t *trouble) note(d *Dispatcher, what string, err error) {
	if was := t.failing.Swap(err != nil); err != nil && !was && d.ctx.Err() == nil {
		d.host.Log.Error("cannot "+what+", and will keep trying", zap.String("reason", "store_unavailable"), zap.Error(err))
	}
}
