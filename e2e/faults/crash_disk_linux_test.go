package faults

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// limitFileSize makes each write of the node fail that would reach past size in its file.
func limitFileSize(t *testing.T, c *testrig.Caddy, size uint64) {
	t.Helper()
	if err := unix.Prlimit(c.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil); err != nil {
		t.Fatal(err)
	}
}

func fileSize(t *testing.T, c *testrig.Caddy, name string) int64 {
	t.Helper()
	info, err := os.Stat(filepath.Join(c.Dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return info.Size()
}

func TestCrashFullDiskGives503AndRecoversByItself(t *testing.T) {
	t.Parallel()
	traffic := newTraffic(t)
	c := testrig.Start(t, traffic.config(harness.SQLite))
	traffic.start(c, 2)
	traffic.progress(20)

	// First the files cannot grow, which cuts a commit in the middle, and then nothing can be written.
	limitFileSize(t, c, uint64(fileSize(t, c, "webhooks.db-wal"))+1000)
	c.WaitLog("store_unavailable")
	limitFileSize(t, c, 0)
	for _, try := range []func() (testrig.Response, error){
		func() (testrig.Response, error) { return harness.TrySend(c, "acme", `"refused"`) },
		func() (testrig.Response, error) { return harness.TryQueue(c, "refused", "refused") },
		func() (testrig.Response, error) { return tryProxied(c, "refused") },
	} {
		if res, err := try(); res.Status != http.StatusServiceUnavailable || res.Header.Get("Retry-After") == "" {
			t.Errorf("on a full disk: status %d with %v: %s %v", res.Status, res.Header, res.Body, err)
		}
	}
	c.API(http.MethodGet, "/health", "").Want(http.StatusServiceUnavailable)
	testrig.Do(t, http.MethodGet, c.URL2+"/ping", "").Want(http.StatusOK)

	limitFileSize(t, c, unix.RLIM_INFINITY)
	traffic.progress(20)
	c.API(http.MethodGet, "/health", "").Want(http.StatusNoContent)
	c.Kill() // what was acknowledged must be in the files
	c.Restart()
	traffic.finish(c)
}

func TestCrashOutcomeThatCannotBeRecordedIsNotRepeated(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	good := testrig.NewReceiver(t, testrig.Hold(release, http.StatusOK))
	bad := testrig.NewReceiver(t, testrig.Hold(release, http.StatusInternalServerError))
	c := testrig.Start(t, harness.Config(harness.SQLite, "retry_schedule 1ms 1ms", harness.Endpoint("acme/good", good.URL), harness.Endpoint("acme/bad", bad.URL)))
	harness.Send(c, "acme", 1)
	good.Wait(1)
	bad.Wait(1)
	limitFileSize(t, c, 0)
	close(release)
	c.WaitLog("cannot record attempts")
	time.Sleep(2 * time.Second) // long enough for several tries to record the outcomes
	harness.WantCount(t, good, 1)
	harness.WantCount(t, bad, 1)

	limitFileSize(t, c, unix.RLIM_INFINITY)
	harness.Await(t, c, "acme/good", harness.Stats{Delivered: 1})
	harness.Await(t, c, "acme/bad", harness.Stats{Abandoned: 1})
	harness.WantCount(t, good, 1)
	harness.WantCount(t, bad, 3)
}

func TestCrashFilesStopGrowingUnderAShortRetention(t *testing.T) {
	t.Parallel()
	const waves, events, size = 12, 200, 64 << 10
	r := testrig.NewReceiver(t)
	// 150 MiB take long with the race detector. It watches retention at work under load in
	// TestAStoreThatFillsItsVolumeDeliversDeletesAndRecovers.
	c := testrig.NewPlain(t)
	c.Start(harness.Config(harness.SQLite, "retention 1ms", harness.Endpoint("acme/main", r.URL)))
	payload := `"` + strings.Repeat("x", size) + `"`
	for wave := range waves {
		harness.InParallel(t, events, http.StatusAccepted, func(int) (testrig.Response, error) {
			c.API(http.MethodGet, harness.Path("acme/main")+"/stats", "") // reads must not keep the write-ahead log from being reused
			return harness.TrySend(c, "acme", payload)
		})
		r.Wait((wave + 1) * events)
		testrig.Eventually(t, "retention to keep up", func() bool {
			s := harness.StatsOf(c, "acme/main")
			return s.Pending+s.Delivered <= events
		})
	}
	// At most two waves were ever stored at once, of the 150 MiB published.
	if db, wal := fileSize(t, c, "webhooks.db"), fileSize(t, c, "webhooks.db-wal"); db > 3*events*size || wal > 64<<20 {
		t.Errorf("the database has %d MiB, and its log %d MiB", db>>20, wal>>20)
	}
}
