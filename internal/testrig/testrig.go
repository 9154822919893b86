// Package testrig runs the product the way an operator does, for tests and
// the benchmark: the built binary as a subprocess, real database servers, and
// receivers, all on loopback. It does not import Caddy.
//
// Start reading at caddy.go, which runs a node. client.go sends it requests, and
// receiver.go records the requests that it sends. postgres.go, redis.go and
// php.go start the other servers.
package testrig

import (
	"os"
	"os/exec"
	"sync"
	"time"
)

// Patience is how long the rig waits for something that should happen. It is
// long because it only decides how soon a failure is reported.
const Patience = 90 * time.Second

// T is the part of testing.TB that the rig uses, so that a program can use
// the rig too.
type T interface {
	Helper()
	Cleanup(func())
	TempDir() string
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

var exit struct {
	sync.Mutex
	funcs []func()
}

// atExit has Main call f after the last test.
func atExit(f func()) {
	exit.Lock()
	defer exit.Unlock()
	exit.funcs = append(exit.funcs, f)
}

// Main runs m, then removes what its tests shared: the binaries that it built and
// the PostgreSQL server. Call it from TestMain as os.Exit(testrig.Main(m)).
func Main(m interface{ Run() int }) int {
	code := m.Run()
	exit.Lock()
	defer exit.Unlock()
	for i := len(exit.funcs) - 1; i >= 0; i-- {
		exit.funcs[i]()
	}
	return code
}

// Need returns the path of a program, or ends the test as Missing does.
func Need(t T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program)
	}
	return path
}

// Missing skips a test that needs something which the machine lacks. When the
// variable CI is set, it fails the test instead.
func Missing(t T, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is missing, and CI must run every test", what)
	}
	t.Skipf("skipped: needs %s", what)
}

// Eventually polls cond until it holds, and fails the test after Patience.
func Eventually(t T, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		began := time.Now()
		if cond() {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s in vain for: %s", Patience, what)
		}
		// A slow cond is asked less often, to leave the processor to what it waits for.
		time.Sleep(max(pause, min(2*time.Since(began), time.Second)))
	}
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// signal lets goroutines wait for a change to state that a mutex guards: fire closes
// the channel that next returned. Both methods are called with that mutex held.
type signal struct{ ch chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) fire() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}
