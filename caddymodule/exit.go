package caddymodule

import (
	"context"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
)

// exitGrace is how long work in flight may continue once the process has begun to exit. Caddy's stock
// systemd unit kills the process after 5 s.
const exitGrace = 3 * time.Second

var (
	// exitBegun is cancelled when the process begins to exit. It stops the dispatchers.
	exitBegun, beginExit = context.WithCancel(context.Background())
	// exitDue is cancelled exitGrace later. It cancels the inbound requests that are still at the app.
	exitDue, endGrace = context.WithCancel(context.Background())
	// exitOverdue is cancelled half a second after that. It ends all waiting for PostgreSQL.
	exitOverdue, giveUp = context.WithCancel(context.Background())
)

// watchForExit starts a goroutine that cancels the three contexts in turn. It has to poll: Caddy calls a
// module's Stop and Cleanup only after it has waited for the very requests that need to be cancelled.
var watchForExit = sync.OnceFunc(func() {
	go func() {
		for !caddy.Exiting() {
			time.Sleep(100 * time.Millisecond)
		}
		beginExit()
		time.AfterFunc(exitGrace, endGrace)
		time.AfterFunc(exitGrace+500*time.Millisecond, giveUp)
	}()
})
