package main

import (
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

const (
	troubledEndpoints = 200
	// settle lets the first attempts of a fresh node time out, so that a round
	// meets the traffic that goes on for as long as the trouble does.
	settle = 6 * time.Second
	// drainedEachRound is more than slow endpoints take from their backlog in a
	// round. It is seeded as well, so that the last round has the full backlog.
	drainedEachRound = 4000
)

// troubled stands for many endpoints that all behave badly.
type troubled struct {
	delay    time.Duration
	status   int
	requests atomic.Int64
}

func (t *troubled) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	t.requests.Add(1)
	_, _ = io.Copy(io.Discard, r.Body)
	select {
	case <-time.After(t.delay):
		w.WriteHeader(t.status)
	case <-r.Context().Done():
	}
}

func (b *bench) isolation() {
	l := b.steady(b.publish)
	results := b.alternate(
		b.alone(l),
		b.beside("hanging", &troubled{delay: time.Hour, status: http.StatusNoContent}, l),
		b.beside("slow", &troubled{delay: 4 * time.Second, status: http.StatusNoContent}, l))
	b.reportP99("healthy p99 beside 200 that hang, against alone", atMost(1.5, 1.1), results[0], results[1])
	b.reportP99("healthy p99 beside 200 that take 4 s, against alone", atMost(1.5, 1.1), results[0], results[2])
}

// Each node runs only for its own rounds. One that worked on its backlog
// meanwhile would slow the base too, and flatter the ratio.

func (b *bench) alone(l load) side {
	n := b.product(b.binary, embedded)
	n.Stop()
	return side{"alone", func() result {
		n.Restart()
		defer n.Stop()
		b.warm(n, l)
		return b.drive(n, l)
	}}
}

func (b *bench) beside(name string, others *troubled, l load) side {
	store := b.seed(stock{endpoints: troubledEndpoints, url: "http://" + serve(b, others),
		deliveries: b.scaled(100_000) + drainedEachRound*(b.rounds+1)})
	n := b.product(b.binary, store.option())
	if b.output != "" {
		time.Sleep(settle)
		b.profile(name, n, l)
	}
	n.Stop()
	return side{name, func() result {
		before := others.requests.Load()
		n.Restart()
		defer n.Stop()
		time.Sleep(settle)
		testrig.Eventually(b, "the "+name+" endpoints to get attempts", func() bool { return others.requests.Load()-before >= troubledEndpoints })
		b.warm(n, l)
		return b.drive(n, l)
	}}
}
