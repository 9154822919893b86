package database

import (
	"slices"
	"sync"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

func TestLargeWritesGoOldestFirstWithTheSmallestBeside(t *testing.T) {
	const kib = 1 << 10
	var waiting largeJobs
	for _, size := range []int64{1500, 9000, 1000, 20, 600, 400, 1000} {
		waiting = append(waiting, &job{size: size * kib})
	}
	for _, want := range [][]int64{{1500, 20, 400}, {9000}, {1000, 600}, {1000}} {
		var got []int64
		for _, j := range waiting.next() {
			got = append(got, j.size/kib)
		}
		if !slices.Equal(got, want) {
			t.Errorf("a transaction has writes of %v KiB, want %v", got, want)
		}
	}
}

func TestABurstOfLargeWritesHoldsUpNoSmallOneAndKeepsTheLogShort(t *testing.T) {
	t.Parallel()
	const burst = 80
	f, body := openFixture(t, t.TempDir()), make([]byte, 1<<20)

	// All the writes queue up behind one that waits, the small one last.
	began, release := make(chan struct{}), make(chan struct{})
	var writers sync.WaitGroup
	write := func(size int, run func(*Tx)) {
		writers.Go(func() {
			if err := f.Write(WithSize(t.Context(), size), func(tx *Tx) error { run(tx); return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	write(0, func(*Tx) { close(began); <-release })
	<-began
	var done, doneBeforeSmall int
	var longestLog int64
	for range burst {
		write(len(body), func(tx *Tx) {
			tx.Exec(`INSERT INTO items (body) VALUES (?)`, body)
			tx.AfterCommit(func() { done, longestLog = done+1, max(longestLog, f.logSize()) })
		})
	}
	testrig.Eventually(t, "the large writes to queue", func() bool { return len(f.writer.jobs) == burst })
	write(0, func(tx *Tx) { tx.AfterCommit(func() { doneBeforeSmall = done }) })
	testrig.Eventually(t, "the small write to queue", func() bool { return len(f.writer.jobs) == burst+1 })
	close(release)
	writers.Wait()

	if done != burst || doneBeforeSmall > 0 || longestLog > 64<<20 {
		t.Errorf("%d large writes were done, %d of them before the small one, and the log reached %d MiB", done, doneBeforeSmall, longestLog>>20)
	}
}
