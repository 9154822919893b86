package database_test

import (
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

const day = 24 * time.Hour

func wantAhead(t *testing.T, db *database.DB, want time.Duration) {
	t.Helper()
	if got := time.Until(db.Now()); (got - want).Abs() > time.Minute {
		t.Fatalf("the steady clock is %s ahead, want %s", got, want)
	}
}

// awaitClockRow waits until the clock table, read with PostgreSQL's date, gives db's time.
func awaitClockRow(t *testing.T, db *database.DB) {
	t.Helper()
	testrig.Eventually(t, "the clock table to agree with the node", func() bool {
		return dbtest.Count(t, db, `clock WHERE abs(`+database.ServerMillis+` + steady - wall - ?) < 60000`, db.Now().UnixMilli()) == 1
	})
}

func TestARunningClusterIgnoresJumpsOfPostgresDate(t *testing.T) {
	t.Parallel()
	url := testrig.PostgresURL(t)
	setDate, open := dbtest.FakeDate(t, url), dbtest.Postgres(t, url)
	nodes := []*database.DB{open()}
	for _, offBy := range []time.Duration{3650 * day, 0, -400 * day, time.Hour} {
		setDate(offBy)
		awaitClockRow(t, nodes[0])
		nodes = append(nodes, open())
		for _, db := range nodes {
			wantAhead(t, db, 0)
		}
	}
}

func TestAStopOfTheWholeClusterCountsForADayAtMost(t *testing.T) {
	t.Parallel()
	url := testrig.PostgresURL(t)
	setDate, open := dbtest.FakeDate(t, url), dbtest.Postgres(t, url)
	for _, run := range []struct{ date, steady time.Duration }{
		{0, 0},
		{time.Hour, time.Hour},
		{3650 * day, time.Hour + day},
		{3650 * day, time.Hour + day},
		{0, time.Hour + day},
	} {
		setDate(run.date)
		db := open()
		wantAhead(t, db, run.steady)
		_ = db.Close()
	}
}

func TestANodeWhoseClockStoodStillCatchesUp(t *testing.T) {
	t.Parallel()
	db := dbtest.Postgres(t, testrig.PostgresURL(t))()
	dbtest.Exec(t, db, `UPDATE clock SET steady = steady + ?`, time.Hour.Milliseconds())
	testrig.Eventually(t, "the node to follow", func() bool { return time.Until(db.Now()) > time.Minute })
	wantAhead(t, db, time.Hour)
}
