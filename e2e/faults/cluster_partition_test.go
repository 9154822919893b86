package faults

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// A databaseRelay stands between a node and the test's database. While it is
// locked no byte passes and no connection ends, as when a network is cut.
type databaseRelay struct {
	sync.RWMutex
	url string
}

func newDatabaseRelay(t *testing.T, databaseURL string) *databaseRelay {
	t.Helper()
	u, err := url.Parse(databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	ln, err := net.Listen("tcp", testrig.Addr(testrig.Port(t)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = ln.Close() })
	server := u.Host
	u.Host = ln.Addr().String()
	relay := &databaseRelay{url: u.String()}
	go func() {
		for near, err := ln.Accept(); err == nil; near, err = ln.Accept() {
			if far, err := net.Dial("tcp", server); err == nil {
				go relay.pass(far, near)
				go relay.pass(near, far)
			}
		}
	}()
	return relay
}

func (r *databaseRelay) pass(to io.WriteCloser, from io.Reader) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := from.Read(buffer)
		r.RLock()
		_, writeErr := to.Write(buffer[:n])
		r.RUnlock()
		if readErr != nil || writeErr != nil {
			return
		}
	}
}

func TestClusterAnswers503WhenTheDatabaseFallsSilent(t *testing.T) {
	t.Parallel()
	relay, traffic := newDatabaseRelay(t, testrig.PostgresURL(t)), newTraffic(t)
	traffic.pause = 20 * time.Millisecond
	c := testrig.Start(t, traffic.config(harness.Postgres(relay.url)))
	traffic.start(c, 2)
	traffic.progress(10)

	relay.Lock()
	heal := sync.OnceFunc(relay.Unlock)
	defer heal()
	tries := []func() (testrig.Response, error){
		func() (testrig.Response, error) { return harness.TrySend(c, "nobody", `{}`) },
		func() (testrig.Response, error) { return tryProxied(c, "refused") },
		func() (testrig.Response, error) { return testrig.Try(http.MethodGet, c.URL+"/api/v1/health", "") },
	}
	harness.InParallel(t, len(tries), http.StatusServiceUnavailable, func(i int) (testrig.Response, error) { return tries[i]() })
	testrig.Do(t, http.MethodGet, c.URL2+"/ping", "").Want(http.StatusOK)
	heal()
	traffic.progress(10)
	traffic.finish(c)
}

// This is timed, so it does not run beside other tests.
func TestClusterSigtermDoesNotWaitForASilentDatabase(t *testing.T) {
	relay, traffic := newDatabaseRelay(t, testrig.PostgresURL(t)), newTraffic(t)
	traffic.pause = 20 * time.Millisecond
	c := testrig.Start(t, traffic.config(harness.Postgres(relay.url)))
	traffic.start(c, 2)
	traffic.progress(10)

	relay.Lock()
	defer relay.Unlock()
	time.Sleep(10 * traffic.pause) // for requests and outcomes to get stuck
	wantPromptExit(t, c)
}
