package faults

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// An orderedApp fails some attempts, and checks that no message comes before its turn.
type orderedApp struct {
	t    *testing.T
	mu   sync.Mutex
	luck *rand.Rand
	// next is the number of the message that must come next. After a kill, the message
	// just before it may come again, which counts as repeated.
	next, failed, repeated int
	// refusing is the number of a message that always gets a 500.
	refusing int
	// sender is the name of the node that made the latest attempt.
	sender string
}

func (a *orderedApp) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var n int
	_, _ = fmt.Fscan(r.Body, &n)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sender = r.UserAgent()
	switch {
	case n != a.next && n != a.next-1:
		a.t.Errorf("message %d came in the turn of %d", n, a.next)
	case n < a.next:
		a.repeated++
	case n == a.refusing || a.luck.IntN(100) == 0:
		a.failed++
		w.WriteHeader(http.StatusInternalServerError)
	default:
		a.next++
	}
}

// await waits until n messages have been accepted, and returns which node is sending.
func (a *orderedApp) await(n int) (sender string) {
	for step := min(n, 250); ; step = min(n, step+250) { // in steps, as the whole may take longer than testrig.Patience
		testrig.Eventually(a.t, fmt.Sprint(step, " messages in order"), func() bool {
			a.mu.Lock()
			defer a.mu.Unlock()
			sender = a.sender
			return a.next >= step || a.t.Failed()
		})
		if step == n {
			return sender
		}
	}
}

func TestClusterKeepsAnEndpointsOrderThroughFailuresKillsAndTakeovers(t *testing.T) {
	wantOrderKept(t, testrig.NewPlain, 10_000)
}

// This is the test above at a size that the race detector can watch in a few seconds.
func TestSmallClusterRunKeepsAnEndpointsOrder(t *testing.T) {
	wantOrderKept(t, testrig.New, 1_000)
}

func wantOrderKept(t *testing.T, newNode func(testrig.T) *testrig.Caddy, events int) {
	t.Parallel()
	stuckAt := events / 5
	app := &orderedApp{t: t, luck: rand.New(rand.NewPCG(1, 2)), refusing: stuckAt}
	var gauge harness.Gauge
	ordered, other := testrig.NewReceiver(t, gauge.Around(app.ServeHTTP)), testrig.NewReceiver(t)
	schedule := "retry_schedule 10ms 10ms 10ms" + strings.Repeat(" 500ms", 2000)
	nodes := startClusterOf(t, newNode, schedule, harness.Endpoint("acme/ordered", ordered.URL, "ordered"), harness.Endpoint("acme/other", other.URL))
	for i := range events {
		nodes[i%len(nodes)].Send("acme", "test.event", strconv.Itoa(i)).Want(http.StatusAccepted)
	}

	// The other endpoint gets everything while the ordered one is held up.
	app.await(stuckAt)
	other.Wait(events)
	harness.Await(t, nodes[0], "acme/other", harness.Stats{Delivered: events})
	harness.Await(t, nodes[0], "acme/ordered", harness.Stats{Delivered: stuckAt, Pending: events - stuckAt})
	app.mu.Lock()
	app.refusing = -1
	app.mu.Unlock()

	// The first node that is killed stays down, so another must take over.
	names := []string{"node0", "node1", "node2"}
	first := nodes[slices.Index(names, app.await(events*4/10))]
	first.Kill()
	second := nodes[slices.Index(names, app.await(events*7/10))]
	second.Kill()
	second.Restart()
	app.await(events)
	harness.Await(t, second, "acme/ordered", harness.Stats{Delivered: events})

	app.mu.Lock()
	defer app.mu.Unlock()
	t.Logf("%d attempts failed, and %d messages came twice", app.failed, app.repeated)
	if app.failed < events/200 || app.repeated > 2 || gauge.Highest() != 1 {
		t.Errorf("%d failures, %d repeats after two kills, and %d attempts at once", app.failed, app.repeated, gauge.Highest())
	}
}
