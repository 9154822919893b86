package database

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"go.uber.org/zap"
)

const (
	connectTimeout = 3 * time.Second
	retryInterval  = 500 * time.Millisecond
	// migrationLock is the advisory lock under which nodes take turns to migrate.
	migrationLock = 0x776562686f6f6b73 // "webhooks"
)

// CheckPostgresURL reports whether OpenPostgres can read url. The error does not repeat it.
func CheckPostgresURL(url string) error {
	_, err := postgresConfig(url)
	return err
}

// ParsePostgresURL parses a connection string, and sets a connect timeout if it has none. Its error does not repeat the URL.
func ParsePostgresURL(url string) (*pgxpool.Config, error) {
	if hasMisplacedAt(url) {
		return nil, errors.New("the URL has an '@' out of place: percent-encode the password, the user, the database and the options, " +
			"with %40 for '@' and %2F for '/'")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, errors.New("the URL cannot be read: write postgres://user:password@host/database, " +
			"percent-encode the password, and check the options and the files that they name")
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	return config, nil
}

// hasMisplacedAt reports whether an '@' in a URL suggests that pgx would take part of the password for the host,
// the database or an option's name, all of which appear in errors and logs. Like libpq, and unlike net/url,
// pgx ends the credentials at the first '@', and finds none if a '/' comes before that.
func hasMisplacedAt(url string) bool {
	scheme, all, _ := strings.Cut(url, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return false // the keyword=value form
	}
	rest := all
	if credentials, after, found := strings.Cut(all, "@"); found && !strings.Contains(credentials, "/") {
		if user, _, _ := strings.Cut(credentials, ":"); strings.Contains(user, "?") && strings.Contains(user, "=") {
			return true // in "host?user=me@server&password=x", all that follows the '@' would be the host
		}
		rest = after
	}
	hostAndDatabase, query, _ := strings.Cut(rest, "?")
	// A password follows a ':', so an '@' with none before it cannot be the end of one.
	if at := strings.LastIndex(hostAndDatabase, "@"); at >= 0 && strings.Contains(all[:len(all)-len(rest)+at], ":") {
		return true
	}
	// In "app:a@b?c=d@host" and "app:1/b?c=d@host", the end of the password has the form of an option.
	mayBePassword := strings.Contains(strings.TrimSuffix(all, query), ":")
	for option := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(option, "=")
		if strings.Contains(name, "@") || mayBePassword && strings.Contains(value, "@") && !takesFreeText(name) {
			return true
		}
	}
	return false
}

// takesFreeText reports whether a connection option's value is a name, a path or a secret, any of which may have an '@'.
// A name with a dot is a setting of the user's own.
func takesFreeText(option string) bool {
	return strings.Contains(option, ".") || slices.Contains([]string{
		"host", "user", "password", "dbname", "database", "application_name", "options", "role", "session_authorization", "search_path",
		"passfile", "service", "servicefile", "sslcert", "sslkey", "sslrootcert", "sslpassword", "krbsrvname", "krbspn",
	}, strings.ToLower(option))
}

func postgresConfig(url string) (*pgxpool.Config, error) {
	config, err := ParsePostgresURL(url)
	if err != nil {
		return nil, fmt.Errorf("store postgres: %w", err)
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 8
	}
	config.MaxConns = max(config.MaxConns, 2)
	// Each query reads few rows, but the planner may guess at many and then take seconds to
	// compile it. This is no startup parameter, since a pooler would refuse that.
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `SET jit = off`)
		return err
	}
	return config, nil
}

// OpenPostgres connects to PostgreSQL and migrates its schema. If the server is
// away it returns a DB all the same, which reports ErrUnavailable until it has joined.
// Once ctx ends, every statement fails at once.
func OpenPostgres(ctx context.Context, url string, log *zap.Logger) (*DB, error) {
	config, err := postgresConfig(url)
	if err != nil {
		return nil, err
	}
	// The writer has a connection of its own, so that no reading can keep it waiting.
	writerConfig := config.Copy()
	writerConfig.MaxConns, writerConfig.MinConns = 1, 0
	e := &postgresEngine{life: ctx}
	if e.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
		return nil, fmt.Errorf("store postgres: %w", err)
	}
	if e.writerPool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), writerConfig); err != nil {
		e.pool.Close()
		return nil, fmt.Errorf("store postgres: %w", err)
	}

	db := newDB(ctx, e, true)
	if err = db.join(ctx, e); err != nil && !serverAway(err) {
		return nil, fmt.Errorf("store postgres: %w", errors.Join(err, db.Close()))
	}
	db.background.Go(func() {
		for reported := ""; err != nil; err = db.join(db.ctx, e) {
			if err.Error() != reported {
				reported = err.Error()
				log.Error("cannot use PostgreSQL yet, and will keep trying",
					zap.String("reason", "store_unavailable"), zap.Error(err))
			}
			if !pause(db.ctx, retryInterval) {
				return
			}
		}
		db.keepClock(db.followClock)
	})
	return db, nil
}

func (db *DB) join(ctx context.Context, e *postgresEngine) error {
	// The lock belongs to a transaction, not a session, to work through a pooler.
	lock, err := e.writerPool.Begin(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Rollback(ctx) }()
	if _, err := lock.Exec(ctx, fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d)`, int64(migrationLock))); err != nil {
		return err
	}
	plain := stdlib.OpenDBFromPool(e.pool)
	if err := errors.Join(migrate(ctx, plain, goose.DialectPostgres), plain.Close()); err != nil {
		return err
	}
	if err := db.followClock(ctx); err != nil {
		return err
	}
	db.joined.Store(true)
	return nil
}

// serverAway reports whether an error means that the server is down, starting or out of resources. It is false if
// the server refuses the connection for a reason that waiting will not change, such as a wrong password.
func serverAway(err error) bool {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		class := e.Code[:min(2, len(e.Code))]
		return class == "08" || class == "53" || class == "57"
	}
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	_, network := errors.AsType[net.Error](err)
	return connecting || network || errors.Is(err, ErrUnavailable) || errors.Is(err, io.ErrUnexpectedEOF)
}

// pause waits for d, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
