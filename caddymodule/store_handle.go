package caddymodule

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/service"
)

// startWait is how long a request waits for the App to start. Caddy may start the HTTP app first.
const startWait = 4 * time.Second

var errNotRunning = fmt.Errorf("%w: the gateway is starting or stopping", database.ErrUnavailable)

// A storeHandle is one config's reference-counted handle on the stores.
//
// The stores are shared between configs through pool. In a reload, Caddy starts the new config before it
// cleans up the old one, so the stores stay open throughout. Requests can outlast their config's Cleanup,
// so each request holds a reference too.
type storeHandle struct {
	ids     *dedupe.Deduper  // nil unless a handler set usesIDs
	service *service.Service // nil if the config has no use for a store
	config  *service.Config

	ready chan struct{} // closed once open has succeeded
	users atomic.Int64  // one reference for the config, and one for each request
	held  []any         // the keys in pool that this handle uses
	log   *zap.Logger   // the config's entry in configLogs
}

// current has the handles of the configs that are running, oldest first. There are two during a reload.
var current struct {
	sync.Mutex
	handles []*storeHandle
}

func (h *storeHandle) open(a *App, config *service.Config) error {
	h.config = config
	h.log = a.log
	configLogs.add(h.log)
	if err := h.openShared(a); err != nil {
		h.leavePool()
		configLogs.remove(h.log)
		return err
	}
	h.users.Store(1)
	close(h.ready)
	current.Lock()
	defer current.Unlock()
	current.handles = append(current.handles, h)
	return nil
}

// openShared gets from pool the database, the service and the deduper, as far as the config needs them.
func (h *storeHandle) openShared(a *App) (err error) {
	type serviceAt storeLocation
	type idsAt struct {
		store storeLocation
		redis string
	}
	if a.usesIDs && a.redisURL != "" {
		h.ids, err = share(h, idsAt{redis: a.redisURL}, func() (*dedupe.Deduper, error) { return dedupe.OpenRedis(a.redisURL) })
	}
	if err != nil || !a.needsStore() {
		return err
	}
	db, err := share(h, a.location, a.openDatabase)
	if err != nil {
		return err
	}
	s, err := share(h, serviceAt(a.location), func() (*sharedService, error) { return openService(db) })
	if err != nil {
		return err
	}
	if h.service = s.Service; a.usesIDs && a.redisURL == "" {
		h.ids, err = share(h, idsAt{store: a.location}, func() (*dedupe.Deduper, error) { return dedupe.Open(db, s.Queue.Store(), runningLog), nil })
		if err != nil {
			return err
		}
	}
	return h.service.Attach(h.config)
}

func (a *App) openDatabase() (*database.DB, error) {
	if a.location.postgres == "" {
		return database.OpenSQLite(a.ctx, a.location.sqlite)
	}
	return database.OpenPostgres(exitOverdue, a.location.postgres, runningLog)
}

// acquire keeps the stores open for a request, until release is called on the handle that it returns. That
// is normally h. If h's config has been replaced since the request's connection was accepted, it is the
// running config's handle, provided that it has the same stores.
func (h *storeHandle) acquire(ctx context.Context) (*storeHandle, error) {
	if err := h.addUser(ctx); err == nil {
		return h, nil
	}
	select {
	case <-h.ready:
	default:
		return nil, errNotRunning
	}
	successor, err := acquireCurrent(ctx)
	if err != nil {
		return nil, errNotRunning
	}
	if h.ids != nil && successor.ids != h.ids || h.service != nil && successor.service != h.service {
		successor.release()
		return nil, errNotRunning
	}
	return successor, nil
}

// addUser adds a reference, after waiting up to startWait for the App to start. It fails once the last
// reference has been released.
func (h *storeHandle) addUser(ctx context.Context) error {
	select {
	case <-h.ready:
	default:
		select {
		case <-h.ready:
		case <-time.After(startWait):
			return errNotRunning
		case <-ctx.Done():
			return errNotRunning
		}
	}
	for users := h.users.Load(); users > 0; users = h.users.Load() {
		if h.users.CompareAndSwap(users, users+1) {
			return nil
		}
	}
	return errNotRunning
}

func (h *storeHandle) release() {
	if h.users.Add(-1) == 0 {
		h.leavePool()
	}
}

// acquireCurrent is acquire for the running config's handle.
func acquireCurrent(ctx context.Context) (*storeHandle, error) {
	current.Lock()
	defer current.Unlock()
	if len(current.handles) == 0 {
		return nil, errors.New("the running config has no webhook handlers")
	}
	h := current.handles[len(current.handles)-1]
	return h, h.addUser(ctx)
}

// close releases the config's own reference, if open succeeded.
func (h *storeHandle) close() {
	current.Lock()
	i := slices.Index(current.handles, h)
	if i >= 0 {
		current.handles = slices.Delete(current.handles, i, i+1)
	}
	current.Unlock()
	if i < 0 {
		return
	}
	if h.service != nil {
		h.service.Detach(h.config)
	}
	h.release()
	configLogs.remove(h.log)
}
