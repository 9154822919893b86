// Package outbox implements the transactional outbox pattern: it turns the rows of a table in the app's
// own PostgreSQL database into messages. Start reading at transfer.go, which explains why each row becomes
// exactly one message. relay.go has the loop that runs the transfers.
package outbox

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/internal/background"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

const (
	// pollInterval is how often the table is read without a notification. It is also the pause after a
	// failure.
	pollInterval = time.Second
	// transferTimeout limits one transfer, in case a database stops answering.
	transferTimeout = 30 * time.Second
	// stopGrace is how long Stop waits for a transfer to finish.
	stopGrace = time.Second
)

// A Config is the part of the dispatcher's settings that a Relay uses.
type Config struct {
	outbound.Outbox
	MaxPayload int64
}

// A Relay publishes the rows of one outbox to one store.
type Relay struct {
	config Config
	table  Table
	pool   *pgxpool.Pool
	store  *store.Store
	log    *zap.Logger

	loops   *background.Group
	abort   context.CancelFunc // cuts a transfer short
	working atomic.Bool

	// Only the loop's goroutine uses the fields below.
	id      outbound.ID
	failure string // identifies the failure that was logged last, so that it is not logged again
}

// CheckURL reports whether Start can read a URL. The error does not repeat it.
func CheckURL(url string) error {
	_, err := poolConfig(url)
	return err
}

func poolConfig(url string) (*pgxpool.Config, error) {
	config, err := database.ParsePostgresURL(url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = 2 // for the transfers, and for Stats
	if params := config.ConnConfig.RuntimeParams; params["application_name"] == "" {
		params["application_name"] = "caddy-webhooks outbox"
	}
	return config, nil
}

// Start returns a running Relay. It does not wait for the app's database. While that is unreachable or
// lacks the table, the Relay logs the reason and keeps trying.
func Start(c Config, to *store.Store, log *zap.Logger) (*Relay, error) {
	r, err := newRelay(c, to, log)
	if err == nil {
		r.start(pollInterval)
	}
	return r, err
}

func newRelay(c Config, to *store.Store, log *zap.Logger) (*Relay, error) {
	table, err := ParseTable(c.Table)
	if err != nil {
		return nil, err
	}
	config, err := poolConfig(c.URL)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	log = log.With(zap.String("table", c.Table))
	return &Relay{config: c, table: table, pool: pool, store: to, log: log, loops: background.NewGroup(log)}, nil
}

func (r *Relay) start(poll time.Duration) {
	var transfers context.Context
	transfers, r.abort = context.WithCancel(context.Background())
	wake := background.NewSignal()
	r.loops.Go(func() {
		database.ListenAt(r.loops.Ctx, r.pool.Config().ConnConfig, channel, func(string) { wake.Send() })
	})
	r.loops.Go(func() {
		for r.loops.Ctx.Err() == nil {
			more, err := r.runOnce(transfers)
			if r.loops.Ctx.Err() != nil {
				return
			}
			r.logResult(err)
			if err != nil {
				r.loops.Pause(pollInterval, nil) // a busy app's notifications must not hurry the retries
			} else if !more {
				r.loops.Pause(poll, wake)
			}
		}
	})
}

// runOnce makes one transfer, and reports whether the next should follow at once.
func (r *Relay) runOnce(ctx context.Context) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	if !r.working.Load() {
		if err := r.checkTables(ctx); err != nil {
			return false, err
		}
	}
	more, err = r.transfer(ctx)
	if _, refused := errors.AsType[*pgconn.PgError](err); refused {
		// If the table has just been dropped or altered, checkTables gives a clearer error than PostgreSQL's.
		if fault, ok := errors.AsType[*setupError](r.checkTables(ctx)); ok {
			return false, fault
		}
	}
	return more, err
}

// logResult records whether a transfer succeeded. It logs only a change: the first success, or a failure
// that differs from the previous one.
func (r *Relay) logResult(err error) {
	reason, failure := "outbox_unavailable", "outbox_unavailable"
	switch fault, isSetup := errors.AsType[*setupError](err); {
	case err == nil:
		if !r.working.Swap(true) {
			r.log.Info("publishing from the outbox")
		}
		r.failure = ""
		return
	case isSetup:
		reason, failure = fault.reason, fault.text
	case errors.Is(err, database.ErrUnavailable):
		reason, failure = "store_unavailable", "store_unavailable"
	default:
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
			failure = refusal.Code
		}
	}
	if r.working.Store(false); failure != r.failure {
		r.failure = failure
		r.log.Error("cannot publish from the outbox, and will keep trying", zap.String("reason", reason), zap.Error(err))
	}
}

// Config returns what the Relay was started with.
func (r *Relay) Config() Config { return r.config }

// Working reports whether the last transfer succeeded.
func (r *Relay) Working() bool { return r.working.Load() }

// Stop lets a transfer finish, so that no published row is left in the table. One
// that takes longer than a second is cut short, which is as safe as a crash.
func (r *Relay) Stop() {
	r.loops.Cancel()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		r.loops.Wait()
		r.pool.Close()
	}()
	select {
	case <-closed:
	case <-time.After(stopGrace):
	}
	r.abort()
}
