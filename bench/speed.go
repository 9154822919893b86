package main

import "github.com/caddywebhooks/caddy-webhooks/internal/testrig"

// headlineRounds multiplies the rounds of the three main throughput figures. They lie so
// near their goals that a few rounds on a noisy machine cannot tell on which side.
const headlineRounds = 3

func (b *bench) inbound() {
	b.rounds *= headlineRounds
	b.throughput("inbound", "inbound, against the ceiling", atLeast(0.80, 0.90),
		b.ceiling(), b.product(b.binary, embedded), b.fullSpeed(webhook))
}

// queue counts a webhook once the app has it, not when it is acknowledged.
func (b *bench) queue() {
	b.rounds *= headlineRounds
	b.throughput("queue", "queued, from the sender to the app, against the ceiling", atLeast(0.65, 0.80),
		b.ceiling(), b.queueing(embedded, "http://"+b.sink.addr), b.fullSpeed(webhook))
}

func (b *bench) outbound() {
	b.rounds *= headlineRounds
	b.throughput("outbound", "outbound, against the ceiling", atLeast(0.72, 0.85),
		b.ceiling(), b.product(b.binary, embedded), b.fullSpeed(b.publish))
}

// batches compares events that are published a hundred at a time with single requests through the ceiling.
func (b *bench) batches() {
	product, l := b.product(b.binary, embedded), b.fullSpeed(publishBatch)
	l.batch = 100
	results := b.alternate(b.under("base", b.ceiling(), b.fullSpeed(b.publish)), b.under("batch", product, l))
	b.reportThroughput("outbound in batches of 100, against the ceiling", atLeast(1.1, 1.5), results[0], results[1])
	b.profile("batch", product, l)
}

func (b *bench) largeEvents() {
	b.size, b.events = 100<<10, b.events/10+1
	ceiling, product := b.ceiling(), b.product(b.binary, embedded)
	b.throughput("large-in", "inbound of 100 KiB, against the ceiling", goal{}, ceiling, product, b.fullSpeed(webhook))
	b.throughput("large-out", "outbound of 100 KiB, against the ceiling", goal{}, ceiling, product, b.fullSpeed(b.publish))
}

func (b *bench) latency() {
	product, l := b.product(b.binary, embedded), b.steady(b.publish)
	results := b.alternate(b.under("base", b.ceiling(), l), b.under("latency", product, l))
	b.reportP99("outbound p99 at 200/s, against the ceiling", atMost(4, 2), results[0], results[1])
	b.profile("latency", product, l)
}

func (b *bench) slowDisk() {
	slow := b.slowBinary
	if slow == "" {
		var err error
		slow, err = testrig.Build("slowdisk")
		b.must(err)
	}
	l := b.fullSpeed(b.publish)
	l.conns = 256
	b.throughput("slowdisk", "outbound with 5 ms more a commit, against without", atLeast(0.5, 0.8),
		b.product(b.binary, embedded), b.product(slow, embedded), l)
}

func (b *bench) postgres() {
	url := testrig.StartPostgres(b).Database(b)
	ceiling := b.ceiling()
	product := b.product(b.binary, "store postgres "+url+"\nencryption_key "+testrig.OtherSecret)
	b.throughput("postgres-out", "outbound on PostgreSQL, against the ceiling", atLeast(0.50, 0.65),
		ceiling, product, b.fullSpeed(b.publish))
	b.throughput("postgres-in", "inbound on PostgreSQL, against the ceiling", atLeast(0.35, 0),
		ceiling, product, b.fullSpeed(webhook))
}

func (b *bench) redis() {
	redis := testrig.StartRedis(b, "--appendonly", "yes", "--appendfsync", "always")
	b.throughput("redis", "inbound on Redis (fsync always), against the ceiling", atLeast(0.50, 0),
		b.ceiling(), b.product(b.binary, embedded+"\ndedupe_store redis "+redis.URL), b.fullSpeed(webhook))
}
