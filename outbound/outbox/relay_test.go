package outbox

import (
	"crypto/rand"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

func wantSetupError(t *testing.T, err error, reason string, parts ...string) {
	t.Helper()
	fault, ok := errors.AsType[*setupError](err)
	for _, part := range parts {
		if !ok || fault.reason != reason || !strings.Contains(fault.text, part) {
			t.Errorf("got %v, want %s with %q", err, reason, part)
		}
	}
}

// run starts a Relay, and waits until it listens and has made a transfer.
func (f *fixture) run(poll time.Duration) *Relay {
	r := f.relay()
	r.start(poll)
	f.t.Cleanup(r.Stop)
	f.await(`SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%' AND state = 'idle')`)
	testrig.Eventually(f.t, "a transfer", r.Working)
	return r
}

func (f *fixture) await(query string) {
	f.t.Helper()
	testrig.Eventually(f.t, query, func() (holds bool) {
		f.ok(f.app.QueryRow(f.t.Context(), f.table.sql(query)).Scan(&holds))
		return holds
	})
}

const isEmpty = `SELECT NOT EXISTS (SELECT FROM {table})`

func TestNotificationWakesTheRelay(t *testing.T) {
	t.Parallel()
	f := onSQLite(t, "", "")
	f.run(time.Hour)
	for n := 1; n <= 3; n++ {
		f.insert(n, n)
		f.await(isEmpty)
	}
	f.exec(`INSERT INTO {table} (app, event_type, payload) VALUES ('acme', 'a', '{')`)
	f.await(`SELECT error IS NOT NULL FROM {table}`)
	f.exec(`UPDATE {table} SET payload = '4', error = NULL`)
	f.await(isEmpty)
	f.wantMoved(4)
}

func TestPollFindsRowsWithoutANotification(t *testing.T) {
	t.Parallel()
	f := onSQLite(t, "", "")
	f.exec(`DROP TRIGGER wake_gateway ON {table}`)
	f.run(10 * time.Millisecond)
	for n := 1; n <= 3; n++ {
		f.insert(n, n)
		f.await(isEmpty)
	}
	f.wantMoved(3)
}

func TestStopLetsATransferFinish(t *testing.T) {
	t.Parallel()
	f := onSQLite(t, "", "")
	f.onDelete(`PERFORM pg_advisory_xact_lock(1); RETURN OLD`)
	f.exec(`SELECT pg_advisory_lock(1)`)
	r := f.run(time.Hour)
	f.insert(1, 1)
	f.await(`SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory')`)
	r.loops.Cancel() // as Stop begins
	f.exec(`SELECT pg_advisory_unlock(1)`)
	r.loops.Wait()
	f.wantMoved(1)
}

func TestStopDoesNotWaitForASilentDatabase(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	f := onSQLite(t, "", "")
	f.ok(err)
	defer silent.Close()
	f.url = "postgres://app@" + silent.Addr().String() + "/app?connect_timeout=3600"
	r := f.relay()
	r.start(time.Hour)
	for range 2 { // the listener's and the transfer's
		conn, err := silent.Accept()
		f.ok(err)
		defer conn.Close()
	}
	start := time.Now()
	if r.Stop(); time.Since(start) > transferTimeout/2 {
		t.Errorf("Stop took %s", time.Since(start))
	}
	r.loops.Wait()
}

func TestWrongTableIsNamedAndNothingIsPublished(t *testing.T) {
	t.Parallel()
	for change, want := range map[string]string{
		`DROP TABLE {table}`:                            "the table webhook_outbox does not exist",
		`DROP TABLE {owner}`:                            "the table webhook_outbox_owner does not exist",
		`ALTER TABLE {table} RENAME event_type TO type`: "has no column event_type",
		`ALTER TABLE {table} ALTER payload TYPE jsonb USING payload::jsonb`:                   "has the column payload as jsonb, which must be text",
		`ALTER TABLE {table} ALTER id DROP DEFAULT, ALTER id TYPE bigint USING "position"`:    "has the column id as bigint, which must be uuid",
		`ALTER TABLE {table} DROP CONSTRAINT webhook_outbox_pkey, ADD PRIMARY KEY (position)`: "must have the column id as its primary key",
	} {
		f := onSQLite(t, "", "")
		f.insert(1, 1)
		f.exec(change)
		wantSetupError(t, f.tryDrain(f.relay()), "outbox_table", want, `"caddy webhooks outbox-schema"`)
		if got := f.payloads(); len(got) > 0 {
			t.Errorf("%s: %q was published", change, got)
		}
	}
}

func TestMissingPrivilegeIsNamedAndTheStatedOnesSuffice(t *testing.T) {
	t.Parallel()
	f, role := onSQLite(t, "", ""), "role_"+strings.ToLower(rand.Text())
	f.exec(`CREATE ROLE ` + role + ` LOGIN; GRANT SELECT, UPDATE ON {table} TO ` + role + `; GRANT SELECT, INSERT ON {owner} TO ` + role)
	f.url = strings.Replace(f.url, "//postgres@", "//"+role+"@", 1)
	f.insert(1, 1)
	r := f.relay()
	wantSetupError(t, f.tryDrain(r), "outbox_table", "the user "+role+" lacks DELETE on the table webhook_outbox")
	f.exec(`GRANT DELETE ON {table} TO ` + role)
	f.drain(r)
	f.wantMoved(1)
}

func TestEachChangeOfStateIsLoggedOnce(t *testing.T) {
	t.Parallel()
	f := onSQLite(t, "", "")
	r := f.relay()
	core, logs := observer.New(zap.InfoLevel)
	r.log = zap.New(core)
	for _, change := range []string{``, `DROP TABLE {table}`, f.table.Schema()} {
		f.exec(change)
		for range 3 {
			r.logResult(f.tryDrain(r))
		}
	}
	if all := logs.All(); len(all) != 3 || !strings.Contains(all[1].ContextMap()["error"].(string), "does not exist in the database") || !r.Working() {
		t.Errorf("logged %v", all)
	}
}

func TestAnyAllowedNameIsOnlyAName(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"order", "Billing.Outbox", strings.Repeat("n", maxName)} {
		if _, err := ParseTable(name); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		f := onSQLite(t, "", name)
		f.insert(1, 1)
		f.drain(f.relay())
		f.wantMoved(1)
	}
	for _, name := range []string{"", "a; DROP TABLE users", `a"b`, "a.b.c", "a.", "1a", "a\n", "é", "{owner}", strings.Repeat("n", maxName+1)} {
		if _, err := ParseTable(name); err == nil {
			t.Errorf("%q was taken", name)
		}
	}
}

func TestURLWhosePasswordCouldReachTheLogIsRefused(t *testing.T) {
	t.Parallel()
	for url, ok := range map[string]bool{
		"postgres://app:a%40b%2Fsesame@127.0.0.1/app?application_name=a%40b": true,
		"postgres://127.0.0.1":                   true,
		"host=127.0.0.1 password=a@b@sesame":     true,
		"postgres://app:a@sesame@127.0.0.1/app":  false,
		"postgres://app:a@b?sesame@127.0.0.1/a":  false,
		"postgres://app:12/sesame@127.0.0.1/app": false,
		"postgres://app:a?b@sesame@127.0.0.1/a":  false,
		"postgres://app:sesame@127.0.0.1:port/a": false,
	} {
		if err := CheckURL(url); ok != (err == nil) || !ok && strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestStatsGiveTheLagAndTheBadRows(t *testing.T) {
	t.Parallel()
	f := onSQLite(t, "", "")
	r := f.relay()
	f.exec(`INSERT INTO {table} (app, event_type, payload, created_at, error) VALUES
		('acme', 'a', '{', now() - interval '1 day', 'bad'), ('acme', 'a', '1', now() - interval '1 hour', NULL), ('acme', 'a', '{', now(), NULL)`)
	if s, err := r.Stats(t.Context()); err != nil || s.Lag.Truncate(time.Hour) != time.Hour || s.BadRows != 1 {
		t.Errorf("before: %+v, %v", s, err)
	}
	f.drain(r)
	if s, err := r.Stats(t.Context()); err != nil || s != (Stats{BadRows: 2}) {
		t.Errorf("after: %+v, %v", s, err)
	}
}

func TestOutboxMayShareTheStoresDatabase(t *testing.T) {
	t.Parallel()
	url := testrig.PostgresURL(t)
	f := newFixture(t, dbtest.Postgres(t, url), url, "")
	f.insert(1, 2)
	f.drain(f.relay())
	f.wantMoved(2)
}
