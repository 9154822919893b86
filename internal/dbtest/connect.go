package dbtest

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Connect returns a plain connection to PostgreSQL, which is closed when the
// test ends. Unlike an Opener, it migrates nothing and does not act as a node.
func Connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}
