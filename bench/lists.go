package main

import (
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

const (
	// listedMessages is more than one page examines.
	listedMessages = 6000
	parallelLists  = 64
)

// lists measures deliveries while another customer's token asks for filtered
// lists that match nothing, which is the most that a page can examine.
func (b *bench) lists() {
	n, l := b.product(b.binary, embedded), b.steady(b.publish)
	var access struct{ Token string }
	n.API(http.MethodPost, "/auth/app-portal-access/reader", `{"readOnly":true,"application":{"name":"reader"}}`).Want(http.StatusOK).Decode(&access)
	payload := b.payloads()(0)
	b.must(inParallel(b.conns, b.scaled(listedMessages), func(int) error {
		return post(testrig.Client, n.URL+"/send/reader/bench.event", payload, testrig.Bearer())
	}))

	results := b.alternate(b.under("alone", n, l), side{"beside lists", func() result {
		var readers sync.WaitGroup
		var stop atomic.Bool
		defer readers.Wait()
		defer stop.Store(true)
		for range parallelLists {
			readers.Go(func() {
				for !stop.Load() {
					res, err := testrig.Try(http.MethodGet, n.URL+"/api/v1/app/reader/msg?event_types=none", "", "Authorization", "Bearer "+access.Token)
					if err != nil || res.Status != http.StatusOK && res.Status != http.StatusTooManyRequests {
						b.Errorf("a list got %d %s: %v", res.Status, res.Body, err)
						return
					}
				}
			})
		}
		return b.drive(n, l)
	}})
	of := func(r result) float64 { return millis(r.p50) }
	b.rows = append(b.rows, row{"healthy median beside 64 filtered lists, against alone", "%.2f ms",
		figures(results[0], of), figures(results[1], of), atMost(3, 1.5)})
}
