package main

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// retriesSpan is how far ahead the retries of the seeded backlog are planned.
const retriesSpan = 20 * time.Hour

// fullStore compares a full store with one that has a tenth of everything. The
// backlog's endpoints answer 503, and are retried throughout.
func (b *bench) fullStore() {
	failing := &troubled{status: http.StatusServiceUnavailable}
	url := "http://" + serve(b, failing)
	fraction := func(of int) seeded {
		return b.seed(stock{endpoints: b.scaled(10_000 / of), deliveries: b.scaled(1_000_000 / of),
			receipts: b.scaled(5_000_000 / of), url: url, dueWithin: retriesSpan})
	}
	tenthStore, fullStore := fraction(10), fraction(1)
	tenth, full := b.product(b.binary, tenthStore.option()), b.product(b.binary, fullStore.option())

	publishing := b.fullSpeed(b.publish)
	b.throughput("scale-out", "outbound with a full store, against a tenth", atLeast(0.7, 0.9), tenth, full, publishing)
	b.throughput("scale-in", "inbound with a full store, against a tenth", atLeast(0.7, 0.9), tenth, full, b.fullSpeed(webhook))
	b.reportMemory("peak resident memory with a full store", atMost(256, 128), full)

	tenth.Kill()
	full.Stop()
	b.age(fullStore, retriesSpan)
	b.restartOverdue(full, failing)
}

// restartOverdue measures a stopped node whose whole backlog is due. Each round starts it, sends
// a steady load from the first moment, and then publishes at full speed to find the peak of memory.
func (b *bench) restartOverdue(n node, failing *troubled) {
	var peaks []float64
	results := b.alternate(b.alone(b.steady(b.publish)), side{"all overdue", func() result {
		before := failing.requests.Load()
		n.Restart()
		defer n.Stop()
		first := b.drive(n, b.steady(b.publish))
		// The node reads from each endpoint's backlog before it makes the first attempts.
		testrig.Eventually(b, "the overdue backlog to get attempts", func() bool { return failing.requests.Load() > before })
		b.drive(n, b.fullSpeed(b.publish))
		if peak, known := peakMiB(n); known {
			peaks = append(peaks, peak)
		}
		return first
	}})
	b.reportP99("healthy p99 just after a restart with all of it overdue, against alone", atMost(10, 2), results[0], results[1])
	if peaks != nil {
		b.rows = append(b.rows, row{"peak resident memory then", "%.0f MiB", nil, peaks, atMost(192, 128)})
	}
	if b.output != "" {
		n.Restart()
		b.profile("overdue", n, b.steady(b.publish))
	}
}

// peakMiB returns the most that the node's process has ever had resident, where there is a /proc.
func peakMiB(n node) (peak float64, known bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.PID()))
	_, kiB, _ := strings.Cut(string(status), "VmHWM:")
	_, err := fmt.Sscan(kiB, &peak)
	return peak / 1024, err == nil
}

func (b *bench) reportMemory(name string, g goal, n node) {
	peak, known := peakMiB(n)
	if !known {
		b.Logf("skipped: %s needs /proc", name)
		return
	}
	b.rows = append(b.rows, row{name, "%.0f MiB", nil, []float64{peak}, g})
}
