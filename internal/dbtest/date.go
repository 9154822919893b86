package dbtest

import (
	"fmt"
	"testing"
	"time"
)

// FakeDate returns a function that makes the clock of one PostgreSQL database wrong
// by a duration. It works by shadowing clock_timestamp() in the search path, so
// only connections that are made after FakeDate see the wrong date.
func FakeDate(t *testing.T, url string) (set func(offBy time.Duration)) {
	t.Helper()
	conn := Connect(t, url)
	exec := func(statements string) {
		t.Helper()
		if _, err := conn.Exec(t.Context(), statements); err != nil {
			t.Fatal(err)
		}
	}
	exec(`CREATE TABLE fake_date AS SELECT interval '0' AS off_by;
		CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql
			AS 'SELECT pg_catalog.clock_timestamp() + off_by FROM fake_date';
		ALTER DATABASE ` + conn.Config().Database + ` SET search_path = public, pg_catalog`)
	return func(offBy time.Duration) {
		t.Helper()
		exec(fmt.Sprintf(`UPDATE fake_date SET off_by = interval '%f seconds'`, offBy.Seconds()))
	}
}
