package database

import (
	"runtime"

	"github.com/caddywebhooks/caddy-webhooks/internal/fairshare"
)

// Callers shares the SpareReaders among those who use the API and the console.
// It lasts as long as the database is open, so a reload gives nobody a second share.
func (db *DB) Callers() *fairshare.Limiter { return db.callers }

// SpareReaders is how many queries the API and the console may run at once. It
// is half of the reading connections, which leaves the rest to receiving and
// sending. SQLite reads on this node's processors, so there it is also at most half of those.
func (db *DB) SpareReaders() int {
	if e, ok := db.engine.(*postgresEngine); ok {
		return int(e.pool.Config().MaxConns / 2)
	}
	return max(1, min(readers, runtime.GOMAXPROCS(0))/2)
}
