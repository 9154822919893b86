// Package service runs the sending side on one store, from one config to the
// next. It is what the API, the console and the queue work with.
package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/dispatch"
)

const retryPause = 500 * time.Millisecond

var errNotReady = fmt.Errorf("%w: the config has not been applied to it yet", database.ErrUnavailable)

// A Config is what one Caddy config asks of the Service.
type Config struct {
	Settings       outbound.Settings
	EncryptionKeys []string
	// Raise is called with each operational event.
	Raise func(outbound.Event)
	// Applied, if set, is a last step of taking effect.
	Applied func(context.Context, *Service) error
}

// A Service is a store and its one dispatcher.
//
// During a reload two configs are attached, and the older stays in force until
// it is detached. So a reload that fails, at whatever step, changes nothing.
type Service struct {
	*dispatch.Dispatcher
	log   *zap.Logger
	ready atomic.Bool

	ctx    context.Context
	cancel context.CancelFunc
	// heartbeats is closed once the node has left its cluster. It is nil on SQLite.
	heartbeats chan struct{}

	mu      sync.Mutex
	configs []*Config
	retry   *time.Timer
	lastErr string
}

// New returns a Service that does nothing until a config is attached.
func New(db *database.DB, host dispatch.Host) (*Service, error) {
	dispatcher, err := dispatch.New(db, host)
	if err != nil {
		return nil, err
	}
	s := &Service{Dispatcher: dispatcher, log: host.Log}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if db.Shared() {
		s.heartbeats = make(chan struct{})
		go s.beat()
	}
	return s, nil
}

// Ready returns an error that wraps database.ErrUnavailable while the store
// lacks the config's keys and endpoints. Nothing else may be used until it is nil.
func (s *Service) Ready() error {
	if !s.ready.Load() {
		return errNotReady
	}
	return nil
}

// Attach adds a config, or says why the store cannot be used with it. A store
// that is away is no reason: the config takes effect when it returns.
func (s *Service) Attach(c *Config) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if len(s.configs) == 0 {
		err = s.apply(c)
	} else {
		err = s.Store().CheckKeys(s.ctx, c.EncryptionKeys)
	}
	if err != nil && !errors.Is(err, database.ErrUnavailable) {
		return err
	}
	if s.configs = append(s.configs, c); len(s.configs) == 1 {
		s.settle(err)
	}
	return nil
}

// Detach removes a config. If that was in force, the next takes effect.
func (s *Service) Detach(c *Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.configs, c)
	if s.configs = slices.Delete(s.configs, i, i+1); i == 0 && len(s.configs) > 0 {
		s.settle(s.apply(s.configs[0]))
	}
}

func (s *Service) apply(c *Config) error {
	err := s.Store().UseKeys(s.ctx, c.EncryptionKeys)
	if err == nil && c.Settings.QueueOnly {
		err = s.Store().Withdraw(s.ctx)
	} else if err == nil {
		err = s.Store().Declare(s.ctx, &c.Settings)
	}
	if err == nil && c.Applied != nil {
		err = c.Applied(s.ctx, s)
	}
	if err == nil {
		s.Configure(&c.Settings, c.Raise)
	}
	return err
}

// settle takes the result of apply, and has it tried again if it failed.
func (s *Service) settle(err error) {
	if s.ready.Store(err == nil); s.retry != nil {
		s.retry.Stop()
	}
	if err == nil || s.ctx.Err() != nil {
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
			s.settle(s.apply(s.configs[0]))
		}
	})
}

// Close stops the dispatcher. It leaves the database open.
func (s *Service) Close() error {
	s.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Stop()
	s.awaitWithdrawal()
	return nil
}
