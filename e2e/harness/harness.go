// Package harness has what the packages of e2e share: Caddyfiles, and calls of the
// API that wait for something. Each of those packages tests one area of the built
// binary from outside, as its users meet it.
//
// sending.go is for tests of webhook_dispatch, and receiving.go for tests of
// webhook_verify and webhook_queue. Package testrig runs the processes.
package harness

import (
	"flag"
	"os"
	"runtime"
	"strconv"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// Main is the TestMain of each package.
func Main(m *testing.M) {
	// These tests mostly wait, so by default two run for each core.
	if err := flag.Set("test.parallel", strconv.Itoa(2*runtime.GOMAXPROCS(0))); err != nil {
		panic(err)
	}
	os.Exit(testrig.Main(m))
}
