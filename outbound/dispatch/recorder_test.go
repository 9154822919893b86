package dispatch

import (
	"fmt"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/dbtest"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

func TestAnOutcomeThatCannotBeRecordedDelaysNoOther(t *testing.T) {
	// Package database classifies the first failure as an outage, and the second as a bad statement.
	for _, failure := range []string{`RAISE(FAIL, 'broken')`, `json('broken')`} {
		t.Run(failure, func(t *testing.T) {
			n := newNode(t)
			n.run(t, firstDay, func() {
				unlucky, other := n.addSite("acme", reply{299, ok.after}), n.addSite("acme", ok)
				dbtest.Exec(t, n.db, `CREATE TRIGGER broken BEFORE INSERT ON attempts WHEN new.status = 299 BEGIN SELECT `+failure+`; END`)
				n.publish("acme", "a", 1)
				time.Sleep(time.Second)
				n.answer(unlucky, ok)
				n.publish("acme", "a", 20)
				time.Sleep(time.Second)
				n.want(other, 21, outbound.Counts{Delivered: 21})
				time.Sleep(time.Hour)
				n.want(unlucky, 21, outbound.Counts{Delivered: 20, Pending: 1})

				dbtest.Exec(t, n.db, `DROP TRIGGER broken`)
				time.Sleep(time.Minute)
				n.want(unlucky, 21, outbound.Counts{Delivered: 21})
			})
		})
	}
}

func TestAnEndpointWhoseOutcomesCannotBeRecordedStopsAlone(t *testing.T) {
	n := newNode(t)
	n.run(t, firstDay, func() {
		unlucky, other := n.addSite("acme", reply{200, time.Second}), n.addSite("acme", reply{200, time.Second})
		dbtest.Exec(t, n.db, fmt.Sprintf(
			`CREATE TRIGGER broken BEFORE INSERT ON attempts WHEN new.endpoint = %d BEGIN SELECT RAISE(FAIL, 'broken'); END`, unlucky.id))
		n.publish("acme", "a", 100)
		time.Sleep(time.Minute)
		n.want(other, 100, outbound.Counts{Delivered: 100})
		if sent := len(n.seen(unlucky).requests); sent > 3*firstLimit {
			t.Errorf("%d were sent before it stopped", sent)
		}

		dbtest.Exec(t, n.db, `DROP TRIGGER broken`)
		time.Sleep(time.Minute)
		n.want(unlucky, 100, outbound.Counts{Delivered: 100})
	})
}
