package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// A sender hands one node the events that begin with a serial number, all in one request.
type sender func(client *http.Client, n node, serial int, payloads []string) error

// webhook sends a provider's signed request.
func webhook(client *http.Client, n node, _ int, payloads []string) error {
	header := testrig.Signed(testrig.Secret, "msg_"+rand.Text(), time.Now(), payloads[0])
	return post(client, n.URL+"/hooks", payloads[0], append(header, "Content-Type", "application/json"))
}

// healthyApp returns the application that an event goes to. They take the events in turn.
func healthyApp(serial int) string { return "healthy" + strconv.Itoa(serial%healthyApps) }

// publish sends an event with a fresh Idempotency-Key.
func (o options) publish(client *http.Client, n node, serial int, payloads []string) error {
	header := testrig.Bearer("Idempotency-Key", rand.Text())
	if o.route == "send" {
		return post(client, n.URL+"/send/"+healthyApp(serial)+"/bench.event", payloads[0], header)
	}
	return post(client, n.URL+"/api/v1/app/"+healthyApp(serial)+"/msg", `{"eventType":"bench.event","payload":`+payloads[0]+`}`, header)
}

// publishBatch sends events to POST /send, each with a fresh idempotencyKey.
func publishBatch(client *http.Client, n node, serial int, payloads []string) error {
	items := make([]string, len(payloads))
	for i, payload := range payloads {
		items[i] = `{"app":"` + healthyApp(serial+i) + `","eventType":"bench.event","idempotencyKey":"` + rand.Text() + `","payload":` + payload + `}`
	}
	return post(client, n.URL+"/send", "["+strings.Join(items, ",")+"]", testrig.Bearer())
}

// A load is one round of events.
type load struct {
	send          sender
	events, conns int
	batch         int // events in a request
	rate          int // events a second, or 0 for as fast as they are accepted
	// otherSecrets is set if its signatures are not testrig.Secret's, so the sink cannot check them.
	otherSecrets bool
}

func (o options) fullSpeed(s sender) load {
	return load{send: s, events: o.events, conns: o.conns, batch: 1}
}

// steady is a load of 200 events a second. It has many connections, so that a stall does
// not hold back the events that follow it, which would hide the stall from the percentiles.
func (o options) steady(s sender) load {
	return load{send: s, events: o.paced, conns: 256, batch: 1, rate: 200}
}

// A result is what one round measured, from each send to its arrival.
type result struct {
	perSecond float64
	p50, p99  time.Duration
	cpu       time.Duration // the node's, for each event
}

func (r result) String() string {
	return fmt.Sprintf("%6.0f/s  p50 %7.2f ms  p99 %7.2f ms  %4d µs of CPU an event",
		r.perSecond, millis(r.p50), millis(r.p99), r.cpu.Microseconds())
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func (o options) payloads() func(serial int) string {
	const form = `{"type":"bench.event","data":{` + marker + `%0*d","text":"%s"}}`
	var text strings.Builder
	size := max(0, o.size-len(fmt.Sprintf(form, serialDigits, 0, "")))
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	filler := text.String()[:size]
	return func(serial int) string { return fmt.Sprintf(form, serialDigits, serial, filler) }
}

// drive sends a round to a node and waits until each event has arrived.
func (b *bench) drive(n node, l load) result {
	client := &http.Client{Timeout: testrig.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: l.conns}}
	defer client.CloseIdleConnections()
	payload := b.payloads()
	cpu := cpuTime(n.PID())
	t := b.sink.expect(l.events, !n.bare && !l.otherSecrets)

	b.must(inParallel(l.conns, (l.events+l.batch-1)/l.batch, func(request int) error {
		first := request * l.batch
		if l.rate > 0 {
			time.Sleep(time.Until(t.start.Add(time.Duration(first) * time.Second / time.Duration(l.rate))))
		}
		payloads := make([]string, min(l.batch, l.events-first))
		for i := range payloads {
			payloads[i], t.sent[first+i] = payload(t.first+first+i), time.Since(t.start)
		}
		return l.send(client, n, t.first+first, payloads)
	}))
	select {
	case <-t.done:
	case <-time.After(testrig.Patience):
		b.Fatalf("%d of %d accepted events did not arrive", t.missing.Load(), l.events)
	}
	elapsed := time.Since(t.start)
	b.sink.checkStrays(b)

	took := make([]time.Duration, l.events)
	for i := range took {
		took[i] = time.Duration(t.arrived[i].Load()) - t.sent[i]
	}
	return summarize(took, elapsed, cpuTime(n.PID())-cpu)
}

func summarize(took []time.Duration, elapsed, cpu time.Duration) result {
	slices.Sort(took)
	return result{
		perSecond: float64(len(took)) / elapsed.Seconds(),
		p50:       took[len(took)/2],
		p99:       took[len(took)*99/100],
		cpu:       cpu / time.Duration(len(took)),
	}
}

// inParallel calls f for 0 to n-1, and stops at the first error.
func inParallel(workers, n int, f func(i int) error) error {
	var next atomic.Int64
	var wg sync.WaitGroup
	errs := make([]error, workers)
	for w := range workers {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if errs[w] = f(i); errs[w] != nil {
					next.Store(int64(n))
					return
				}
			}
		})
	}
	wg.Wait()
	return cmp.Or(errs...)
}

func post(client *http.Client, url, body string, header []string) error {
	return send(client, http.MethodPost, url, body, header)
}

func send(client *http.Client, method, url, body string, header []string) error {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	res, err := client.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode/100 != 2 {
		answer, _ := io.ReadAll(res.Body)
		return fmt.Errorf("%s %s: %s: %s", method, url, res.Status, answer)
	}
	_, err = io.Copy(io.Discard, res.Body)
	return err
}
