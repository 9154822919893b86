package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// A nodeConfig is the config that this node of a cluster runs.
type nodeConfig struct {
	mu       sync.Mutex
	settings *outbound.Settings // nil before Declare and after Withdraw
	run      configRun
	inEffect bool // as opposed to superseded by a newer config
	// checked is the sum of route_changes at which the store last matched the config, or notChecked.
	checked int64
}

const notChecked = -1

// declareInCluster records that this node runs a config, and applies it unless
// another node runs a newer one.
func (s *Store) declareInCluster(ctx context.Context, settings *outbound.Settings) error {
	c := &s.config
	c.mu.Lock()
	defer c.mu.Unlock()
	digest, err := s.digest(settings)
	if err != nil {
		return err
	}
	runs, err := s.configRuns(ctx)
	if err != nil {
		return err
	}
	now, run, reload := s.db.Now(), c.run, c.settings != nil
	if !reload || !bytes.Equal(digest, run.digest) {
		run = configRun{id: timeid.New(), digest: digest, since: configSince(digest, reload, runs, now), state: runActive}
	}
	run.seen = now
	err = s.db.Write(ctx, func(tx *database.Tx) error {
		if reload {
			tx.Exec(`UPDATE config_runs SET state = ? WHERE id = ?`, string(runReplaced), c.run.id)
		}
		// This run takes the place of the config's earlier ones.
		tx.Exec(`DELETE FROM config_runs WHERE id IN (SELECT id FROM config_runs
			WHERE seen < ? OR digest = ? AND (state <> ? OR seen < ?) FOR UPDATE SKIP LOCKED)`,
			now.Add(-configMemory).UnixMilli(), digest, string(runActive), now.Add(-silenceLimit).UnixMilli())
		saveRun(tx, run)
		return nil
	})
	if err != nil {
		return err
	}
	c.settings, c.run, c.checked = settings, run, notChecked
	if c.inEffect = run.isNewest(runs, now); c.inEffect {
		_, err = s.reconcile(ctx)
	}
	return err
}

// Heartbeat tells a cluster that this node still runs the config of its last
// Declare. Unless that is superseded, Heartbeat undoes what other configs have changed.
func (s *Store) Heartbeat(ctx context.Context) (RolloutState, error) {
	c := &s.config
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.settings == nil {
		return Unanimous, nil
	}
	last := c.run
	if err := s.touchRun(ctx, runActive); err != nil {
		return 0, err
	}
	runs, err := s.configRuns(ctx)
	if err != nil {
		return 0, err
	}
	now := s.db.Now()
	if c.inEffect = c.inEffect && last.isNewest(runs, now) || last.takesOver(runs, now); !c.inEffect {
		return Superseded, nil
	}
	returned, err := s.reconcile(ctx)
	for _, e := range returned {
		err = errors.Join(err, s.resume(ctx, e))
	}
	return last.rolloutState(runs, now), err
}

// Withdraw tells a cluster that this node no longer runs the config of its last Declare.
func (s *Store) Withdraw(ctx context.Context) error {
	c := &s.config
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.settings == nil {
		return nil
	}
	c.settings = nil
	return s.touchRun(ctx, runStopped)
}

// reconcile applies this node's config, and returns the endpoints that have
// deliveries to resume. It skips the endpoints if none has changed since they
// last matched. The caller holds config.mu.
func (s *Store) reconcile(ctx context.Context) (returned []*outbound.Endpoint, err error) {
	c := &s.config
	changes, err := sumRouteChanges(s.db.Read(ctx))
	if err == nil && changes != c.checked {
		returned, err = s.declareEndpoints(ctx, c.settings.Endpoints, c.run.since)
	}
	if err != nil {
		return nil, err
	}
	if len(returned) == 0 {
		c.checked = changes
	}
	return returned, s.declareRetention(ctx, c.settings.Retention)
}

// touchRun saves this node's run as seen just now. The caller holds config.mu.
func (s *Store) touchRun(ctx context.Context, state runState) error {
	run := s.config.run
	run.seen, run.state = s.db.Now(), state
	err := s.db.Write(ctx, func(tx *database.Tx) error {
		saveRun(tx, run)
		return nil
	})
	if err == nil {
		s.config.run = run
	}
	return err
}

func saveRun(tx *database.Tx, r configRun) {
	tx.Exec(`INSERT INTO config_runs (id, digest, since, seen, state) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET seen = excluded.seen, state = excluded.state`,
		r.id, r.digest, r.since.UnixMilli(), r.seen.UnixMilli(), string(r.state))
}

func (s *Store) configRuns(ctx context.Context) ([]configRun, error) {
	return database.All(s.db.Read(ctx), func(row database.Row) (r configRun, err error) {
		var since, seen int64
		err = row.Scan(&r.id, &r.digest, &since, &seen, &r.state)
		r.since, r.seen = time.UnixMilli(since), time.UnixMilli(seen)
		return r, err
	}, `SELECT id, digest, since, seen, state FROM config_runs WHERE seen >= ?`, s.now()-configMemory.Milliseconds())
}

// digest identifies what a config declares, and its first encryption key. As it
// is keyed, a reader of the database cannot test guesses at a password in a URL.
func (s *Store) digest(settings *outbound.Settings) ([]byte, error) {
	lines := []string{settings.Retention.String()}
	for _, d := range settings.Endpoints {
		line := fmt.Sprintf("%q %q %q %q %q %q", d.Kind, d.Application, d.UID, d.URL, d.Secrets, d.EventTypes)
		// A config without these keeps the digest that nodes of earlier releases give it.
		if d.Ordered || d.Timeout != 0 || d.TLS != (outbound.TLS{}) || !d.OAuth.IsZero() {
			line += fmt.Sprintf(" %t %d %q %q", d.Ordered, d.Timeout, d.TLS, d.OAuth)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return s.db.Digest(strings.Join(lines, "\n"))
}
