package main

import (
	"net/http"
	"time"
)

// steadyRetention is longer than an idempotency key waits to enter its index,
// so that each message which is deleted has to leave that index too.
const steadyRetention = 10 * time.Second

// retention measures the steady state, in which messages are deleted as fast as they are
// published. Each round has a new node, which is loaded until it has begun to delete.
func (b *bench) retention() {
	keep, l := max(time.Duration(b.scaled(int(steadyRetention))), time.Second), b.fullSpeed(b.publish)
	keeping := b.product(b.binary, embedded)
	var held []float64
	results := b.alternate(b.under("base", keeping, l), side{"deleting", func() result {
		n := b.product(b.binary, embedded, "retention "+keep.String())
		defer n.Kill() // or it would go on deleting during the other side's round
		for start := time.Now(); time.Since(start) < keep+keep/5; {
			b.warm(n, l)
		}
		r := b.drive(n, l)
		held = append(held, float64(storedDeliveries(n))/r.perSecond)
		b.profile("retention", n, l)
		return r
	}})
	b.reportThroughput("outbound while retention deletes as fast, against without", atLeast(0.85, 0), results[0], results[1])
	// Much more than the retention would mean that deleting has fallen behind.
	b.rows = append(b.rows, row{"seconds of publishing that are then stored, with retention " + keep.String(), "%.1f s", nil, held, goal{}})
}

func storedDeliveries(n node) (total int) {
	for i := range healthyApps {
		var stats struct{ Success, Pending, Sending int }
		n.API(http.MethodGet, "/app/"+healthyApp(i)+"/endpoint/main/stats", "").Want(http.StatusOK).Decode(&stats)
		total += stats.Success + stats.Pending + stats.Sending
	}
	return total
}
