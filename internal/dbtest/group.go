package dbtest

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// InOneGroup makes n writes share one group commit. It calls write in n goroutines,
// keeps the database's writer busy until each of them waits in DB.Write, and
// returns when all have returned. It counts the waiting goroutines in the stacks
// of the whole process, so no other test may be writing meanwhile.
func InOneGroup(t *testing.T, db *database.DB, n int, write func(i int)) {
	t.Helper()
	var writers sync.WaitGroup
	defer writers.Wait()
	busy, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	writers.Go(func() {
		_ = db.Write(context.Background(), func(*database.Tx) error {
			close(busy)
			<-release
			return nil
		})
	})
	<-busy
	for i := range n {
		writers.Go(func() { write(i) })
	}
	stacks := make([]byte, 4<<20)
	testrig.Eventually(t, "the writes to queue up", func() bool {
		waiting := 0
		for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
			if strings.Contains(stack, "[chan receive") && strings.Contains(stack, "database.(*DB).Write") {
				waiting++
			}
		}
		return waiting > n
	})
}
