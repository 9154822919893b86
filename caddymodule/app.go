// Package caddymodule adapts the gateway to Caddy. It has the webhooks app, the HTTP
// handlers, their Caddyfile syntax, and the metrics.
//
// Start reading at app.go, then at the handler that you care about: verify.go, queue.go,
// dispatch.go, admin.go or portal.go. The comments on their exported fields are the
// reference for the JSON config, and each Caddyfile parser has its syntax in its doc
// comment. store_handle.go explains how the stores stay open across a reload.
package caddymodule

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/caddymodule/leakcheck"
	"github.com/caddywebhooks/caddy-webhooks/caddymodule/setting"
	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

const minEncryptionKey = 32

func init() { caddy.RegisterModule(new(App)) }

// App holds what the webhook handlers of one config share. It needs no
// settings. Each of its strings takes {env.*} and {file.*} placeholders.
type App struct {
	// Where receipts, messages, deliveries and inbound ids are kept. Default: SQLite, in
	// webhooks/webhooks.db under Caddy's data directory.
	Store *StoreConfig `json:"store,omitempty"`

	// Where inbound ids are kept for deduplication. Default: in Store.
	DedupeStore *DedupeStoreConfig `json:"dedupe_store,omitempty"`

	// Keys for the secrets in the store, each of 32 characters or more. The first encrypts, and any of them
	// decrypts. Required with PostgreSQL for webhook_dispatch, notify or tenants. Default: none, and secrets
	// are stored unencrypted.
	EncryptionKeys []string `json:"encryption_keys,omitempty"`

	ctx caddy.Context
	log *zap.Logger

	// The settings, with placeholders resolved.
	location storeLocation
	redisURL string
	keys     []string

	// The handlers set the fields below in their Provision, and Start reads them. usesIDs is set if any
	// webhook_verify deduplicates.
	usesIDs   bool
	verifiers verifiers
	dispatch  *Dispatch
	admin     *Admin
	queues    []*Queue
	events    *caddyevents.App
	// destinationAddresses has the address of each destination of the queues, to recognise their attempts by.
	destinationAddresses []string
	// inRoute is set while the route of a queue's destination is being provisioned.
	inRoute bool
	// sites returns the leak check's model of the config's routes. Call it only once the whole config is
	// provisioned.
	sites func() *leakcheck.Sites

	stores storeHandle
}

// StoreConfig names one database.
type StoreConfig struct {
	// The path of an SQLite file.
	SQLite string `json:"sqlite,omitempty"`
	// The URL of a PostgreSQL database, which several nodes may share.
	Postgres string `json:"postgres,omitempty"`
}

// DedupeStoreConfig names a store for inbound ids alone.
type DedupeStoreConfig struct {
	// The redis:// or rediss:// URL of a Redis or Valkey server.
	Redis string `json:"redis,omitempty"`
}

// CaddyModule returns the Caddy module information.
func (*App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "webhooks", New: func() caddy.Module { return new(App) }}
}

// appFrom returns the config's App, for a handler's Provision.
func appFrom(ctx caddy.Context) (*App, error) {
	app, err := ctx.App("webhooks")
	if err != nil {
		return nil, err
	}
	return app.(*App), nil
}

// Provision checks the settings. It opens nothing, as "caddy validate" runs it
// beside a live process.
func (a *App) Provision(ctx caddy.Context) (err error) {
	a.ctx, a.log = ctx, ctx.Logger()
	a.stores.ready = make(chan struct{})
	events, err := ctx.App("events")
	if err != nil {
		return err
	}
	a.events = events.(*caddyevents.App)
	if a.location, err = a.Store.locate(); err != nil {
		return err
	}
	if a.DedupeStore != nil {
		if a.redisURL, err = setting.Resolve("dedupe_store redis", a.DedupeStore.Redis); err != nil {
			return err
		}
		if err := dedupe.CheckRedisURL(a.redisURL); err != nil {
			return fmt.Errorf("dedupe_store redis: %w", err)
		}
	}
	if a.keys, err = setting.ResolveAll("encryption_key", a.EncryptionKeys); err != nil {
		return err
	}
	for _, key := range a.keys {
		if len(key) < minEncryptionKey {
			return fmt.Errorf("encryption_key must have %d characters or more: make one with \"openssl rand -base64 32\"", minEncryptionKey)
		}
	}
	return registerMetrics(ctx.GetMetricsRegistry(), &a.stores)
}

// DefaultStorePath returns the SQLite file of a config that names no store.
func DefaultStorePath() string { return filepath.Join(caddy.AppDataDir(), "webhooks", "webhooks.db") }

// A storeLocation identifies a database. One of its fields is set.
type storeLocation struct{ sqlite, postgres string }

func (c *StoreConfig) locate() (at storeLocation, err error) {
	switch {
	case c == nil:
		at.sqlite = DefaultStorePath()
	case c.SQLite != "" && c.Postgres != "":
		return at, errors.New("store names both sqlite and postgres: keep one")
	case c.Postgres != "":
		if at.postgres, err = setting.Resolve("store postgres", c.Postgres); err != nil {
			return at, err
		}
		return at, database.CheckPostgresURL(at.postgres)
	default:
		if at.sqlite, err = setting.Resolve("store sqlite", c.SQLite); err != nil {
			return at, err
		}
	}
	at.sqlite, err = filepath.Abs(at.sqlite)
	return at, err
}

// Start opens what the handlers have asked for.
func (a *App) Start() (err error) {
	watchForExit()
	if a.needsStore() && a.location.sqlite != "" {
		// A reload finds the open store by its path, so two paths to one file must resolve to the same text.
		if a.location.sqlite, err = database.RealSQLitePath(a.location.sqlite); err != nil {
			return err
		}
	}
	if err := traceAttempts(a.ctx); err != nil {
		return err
	}
	return a.stores.open(a, a.serviceConfig())
}

// Stop does nothing, because the HTTP app may still be serving. Cleanup runs after both apps have stopped.
func (a *App) Stop() error { return nil }

// Cleanup gives up this config's reference to the stores. They close once no request and no other config
// uses them.
func (a *App) Cleanup() error {
	a.stores.close()
	return nil
}

var (
	_ caddy.App          = (*App)(nil)
	_ caddy.Provisioner  = (*App)(nil)
	_ caddy.CleanerUpper = (*App)(nil)
)
