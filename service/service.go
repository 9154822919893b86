// Package service runs both directions on one store, from one config to the next.
// It is what the handlers, the API and the console work with. Start at Attach.
package service

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
	inboundstore "github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/inbound/tenants"
	"github.com/caddywebhooks/caddy-webhooks/internal/background"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/dispatch"
	outboundstore "github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

const retryPause = 500 * time.Millisecond

var errNotReady = fmt.Errorf("%w: the config has not been applied to it yet", database.ErrUnavailable)

// A Config is what one Caddy config asks of the Service.
type Config struct {
	// Sending is NotifyOnly for a config without webhook_dispatch.
	Sending outbound.Settings
	Queue   *queue.Config
	// ProxiesOnly is set for a config that keeps ids and receipts, and nothing that
	// is encrypted. It needs no EncryptionKeys, and sends nothing.
	ProxiesOnly    bool
	EncryptionKeys []string
	// TenantSources are the sources that have tenants.
	TenantSources map[string]SecretCheck
	// Raise is called with the type and the data of each operational event.
	Raise func(eventType string, data any)
}

// A Host is what the Service needs of the process around it.
type Host struct {
	Log *zap.Logger
	// OwnPort reports whether customers' URLs must be kept from a listener of this process.
	OwnPort func(netip.AddrPort) bool
	// Exiting reports whether the process has begun to exit.
	Exiting func() bool
	// Sent and Forwarded are called for each attempt once it is recorded: one to an
	// endpoint, and one to a destination. Neither may block.
	Sent      func(*outboundstore.Outcome)
	Forwarded func(*inbound.Destination, *inboundstore.Outcome)
}

// A Service is a store, with its one dispatcher and its one queue.
//
// During a reload two configs are attached, and the older stays in force until
// it is detached. So a reload that fails, at whatever step, changes nothing.
type Service struct {
	*dispatch.Dispatcher
	Queue *queue.Queue
	// Tenants is kept current only once a config has TenantSources.
	Tenants *tenants.Directory

	db    *database.DB
	log   *zap.Logger
	ready atomic.Bool
	// secretsOpen is set once the database has been given keys, and any upgrade of the store has begun.
	secretsOpen atomic.Bool
	inForce     atomic.Pointer[Config] // nil until the first has been applied
	events      eventQueue
	outbox      outboxRelay

	loops *background.Group
	// heartbeats is closed once the node has left its cluster. It is nil on SQLite.
	heartbeats chan struct{}

	mu      sync.Mutex
	configs []*Config
	// upgrading is set while package upgrade has work.
	upgrading      bool
	followsTenants bool
	retry          *time.Timer
	lastErr        string
}

// New returns a Service that delivers nothing until a config is attached.
func New(db *database.DB, host Host) (s *Service, err error) {
	s = &Service{db: db, log: host.Log, loops: background.NewGroup(host.Log), events: eventQueue{wake: background.NewSignal()}}
	s.Dispatcher, err = dispatch.New(db, dispatch.Host{
		Log: host.Log.Named("dispatch"), OwnPort: host.OwnPort, Exiting: host.Exiting, Attempted: host.Sent,
		Raise: func(e outbound.Event) { s.events.add(string(e.Type), e.Data) },
	})
	if err != nil {
		return nil, err
	}
	queueLog := host.Log.Named("queue")
	s.Queue, err = queue.New(db, queue.Host{
		Log: queueLog, Exiting: host.Exiting, Attempted: host.Forwarded, Notify: s.notify,
		Raise: func(e inbound.Event) {
			queue.LogEvent(queueLog, e)
			s.events.add(string(e.Type), e.Data)
		},
	})
	if err != nil {
		s.Dispatcher.Stop()
		return nil, err
	}
	s.Tenants = tenants.New(s.Queue.Store().TenantChanges, db.Shared())
	go s.raiseEvents()
	if db.Shared() {
		s.heartbeats = make(chan struct{})
		go s.sendHeartbeats()
	}
	return s, nil
}

// Sends reports whether the config in force has webhook_dispatch.
func (s *Service) Sends() bool {
	settings := s.Settings()
	return settings != nil && !settings.NotifyOnly
}

// Ready returns an error that wraps database.ErrUnavailable while the store lacks
// the config's keys and endpoints. Only ids and receipts may be used until it is nil.
func (s *Service) Ready() error {
	if !s.ready.Load() {
		return errNotReady
	}
	return nil
}

// ReadyToQueue returns an error until the database has encryption keys. That is all that a request to a
// webhook_queue needs, so unlike Ready it does not wait for the config to be in force.
func (s *Service) ReadyToQueue() error {
	if !s.secretsOpen.Load() {
		return errNotReady
	}
	return nil
}

// Attach adds a config, or says why the store cannot be used with it. An unreachable store is no error: the
// config takes effect when the store returns.
func (s *Service) Attach(c *Config) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if len(s.configs) == 0 {
		err = s.apply(c)
	} else if !c.ProxiesOnly {
		if err = s.prepare(c); err == nil {
			s.followTenants(c)
		}
	}
	if err != nil && !errors.Is(err, database.ErrUnavailable) {
		return err
	}
	if s.configs = append(s.configs, c); len(s.configs) == 1 {
		s.noteApplied(err)
	}
	return nil
}

// Detach removes a config. If that was in force, the next takes effect.
func (s *Service) Detach(c *Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.configs, c)
	if s.configs = slices.Delete(s.configs, i, i+1); len(s.configs) == 0 {
		s.Queue.Suspend() // its handlers end with their config
		s.outbox.suspend()
	} else if i == 0 {
		s.noteApplied(s.apply(s.configs[0]))
	}
}

// prepare checks the encryption keys of a config that is not yet in force. That config's listeners may take
// requests already, so if the config in force is ProxiesOnly, prepare also gives the keys to the database.
func (s *Service) prepare(c *Config) error {
	if s.configs[0].ProxiesOnly {
		return s.openSecrets(c)
	}
	_, err := s.db.CheckKeys(s.loops.Ctx, c.EncryptionKeys)
	return err
}

func (s *Service) apply(c *Config) error {
	err := s.applySending(c)
	if err == nil {
		err = s.followOutbox(c)
	}
	if err != nil {
		s.Queue.Suspend()
		s.outbox.suspend()
		return err
	}
	s.inForce.Store(c)
	s.followTenants(c)
	return s.Queue.Run(s.loops.Ctx, c.Queue)
}

func (s *Service) applySending(c *Config) error {
	if c.ProxiesOnly {
		s.Suspend()
		return s.Store().Withdraw(s.loops.Ctx)
	}
	err := s.openSecrets(c)
	if err == nil {
		err = s.useKeys(c)
	}
	if err == nil {
		err = s.Store().Declare(s.loops.Ctx, &c.Sending)
	}
	if err == nil {
		s.Configure(&c.Sending)
	}
	return err
}

// noteApplied takes the result of apply. It sets whether the Service is ready, and after a failure
// schedules another try. The caller holds mu.
func (s *Service) noteApplied(err error) {
	if s.ready.Store(err == nil); s.retry != nil {
		s.retry.Stop()
	}
	if err == nil || s.loops.Ctx.Err() != nil {
		s.lastErr = ""
		return
	}
	if err.Error() != s.lastErr {
		s.lastErr = err.Error()
		s.log.Error("cannot apply the config to the store, and will keep trying", zap.String("reason", "store_unavailable"), zap.Error(err))
	}
	s.retry = time.AfterFunc(retryPause, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.configs) > 0 && !s.ready.Load() {
			s.noteApplied(s.apply(s.configs[0]))
		}
	})
}

// Stop ends all delivering, in both directions at once, and the reading of the outbox. The store stays usable.
func (s *Service) Stop() {
	var all sync.WaitGroup
	all.Go(s.Dispatcher.Stop)
	all.Go(s.Queue.Stop)
	all.Go(s.outbox.stop)
	all.Wait()
}

// Close is Stop, and ends the rest of the Service's work. It leaves the database open.
func (s *Service) Close() error {
	s.Stop()
	s.loops.Cancel()
	s.mu.Lock()
	s.configs = nil // so that no retry starts anything after this
	s.mu.Unlock()
	s.loops.Stop()
	s.Queue.Close()
	s.awaitWithdrawal()
	return nil
}
