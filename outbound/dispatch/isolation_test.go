package dispatch

import (
	"fmt"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

func TestHangingEndpointsWithLargeMessagesDelayNoHealthyOne(t *testing.T) {
	const messages, gap = 150, 100 * time.Millisecond
	// sendHealthy returns when each message reached the endpoint, counted from the first publish.
	sendHealthy := func(troubledApps int) (arrivals []time.Duration) {
		n := newNode(t)
		n.run(t, firstDay, func() {
			healthy := n.addSite("healthy", reply{200, 1200 * time.Millisecond})
			for app := range troubledApps {
				for range 30 {
					n.addSite(fmt.Sprint("app", app), hangs)
				}
			}
			time.Sleep(time.Second)
			large := outbound.Message{EventType: "a", Content: outbound.Content{Payload: make([]byte, 1e6)}}
			for i := range 6 * troubledApps {
				_, err := n.store.Publish(t.Context(), &store.Publication{To: fmt.Sprint("app", i/6), Message: large})
				n.ok(err)
			}
			began := time.Now()
			for range messages {
				n.publish("healthy", "a", 1)
				time.Sleep(gap)
			}
			for _, r := range n.seen(healthy).requests {
				arrivals = append(arrivals, r.at.Sub(began))
			}
		})
		return arrivals
	}
	alone, beside := sendHealthy(0), sendHealthy(7)
	if len(beside) != messages {
		t.Fatalf("%d of %d messages were sent", len(beside), messages)
	}
	for i := range messages {
		if late := beside[i] - alone[i]; late > 10*time.Millisecond {
			t.Fatalf("message %d was sent %s later than on an idle node", i, late)
		}
	}
}
