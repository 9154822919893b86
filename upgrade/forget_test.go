package upgrade

import (
	"fmt"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/internal/schema1"
)

// forget makes the calls that "caddy webhooks forget" makes, in the same order.
func (n *node) forget(w *schema1.Webhook) {
	n.t.Helper()
	deduper := dedupe.Open(n.db, n.Store, n.log)
	defer deduper.Close()
	key := dedupe.KeyOf(w.Queue.Source, w.WebhookID)
	n.must(Forget(n.t.Context(), n.db, key))
	_, err := n.Forget(n.t.Context(), key)
	n.must(err)
	_, err = deduper.Forget(n.t.Context(), w.Queue.Source, w.WebhookID)
	n.must(err)
	w.RememberedUntil = time.Time{}
}

func TestAnIDThatIsForgottenDuringTheUpgradeStaysForgotten(t *testing.T) {
	eachDatabase(t, func(t *testing.T, location func(*testing.T) string) {
		// The first transaction makes the destinations, the second moves the backlog, and the third the history.
		for transactions := range 4 {
			t.Run(fmt.Sprint("after ", transactions), func(t *testing.T) {
				at := location(t)
				webhooks := []schema1.Webhook{queued(0, billing, schema1.Pending), queued(1, billing, schema1.Delivered), queued(2, billing, schema1.Delivered)}
				webhooks[1].Interrupted = true
				writeReleased(t, at, webhooks...)
				n := open(t, at)
				for range transactions {
					n.step()
				}
				n.forget(&webhooks[0])
				n.forget(&webhooks[1])
				n.kill()

				n = open(t, at).finish()
				n.wantWhole(webhooks...)
				n.forget(&webhooks[2])
				if left := n.count(`settings WHERE name LIKE 'queue_upgrade%'`); left != 0 {
					t.Errorf("%d settings of the upgrade are left after its end", left)
				}
			})
		}
	})
}
