// Command bench measures the product beside its ceiling, a bare reverse_proxy
// in the same binary, and prints the ratios.
//
//	go run ./bench
//	go run ./bench -only inbound,outbound -rounds 3 -profile /tmp/profiles
//
// The two sides of a comparison take turns, round by round, and each figure is
// a median. It exits with 1 if an event was refused, lost or repeated. All
// traffic stays on loopback. The stores go in TMPDIR, which should be on a real
// disk: it needs about 6 GB.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

type measure struct {
	name string
	run  func(*bench)
}

var measures = []measure{
	{"inbound", (*bench).inbound},
	{"queue", (*bench).queue},
	{"outbound", (*bench).outbound},
	{"batch", (*bench).batches},
	{"postgres", (*bench).postgres},
	{"redis", (*bench).redis},
	{"latency", (*bench).latency},
	{"isolation", (*bench).isolation},
	{"scale", (*bench).fullStore},
	{"tls", (*bench).overTLS},
	{"retention", (*bench).retention},
	{"large", (*bench).largeEvents},
	{"outbox", (*bench).outbox},
	{"disk", (*bench).disk},
	{"slowdisk", (*bench).slowDisk},
	{"tenants", (*bench).tenants},
	{"lists", (*bench).lists},
	{"console", (*bench).console},
	{"receipts", (*bench).receipts},
	{"upgrade", (*bench).upgrade},
}

type options struct {
	only                       string
	rounds, events, paced      int
	conns, size                int
	scale                      float64
	route                      string
	binary, slowBinary, output string
}

func main() {
	var names []string
	for _, m := range measures {
		names = append(names, m.name)
	}
	var o options
	flag.StringVar(&o.only, "only", strings.Join(names, ","), "the measures to take")
	flag.IntVar(&o.rounds, "rounds", 5, "rounds of each comparison; inbound, queue and outbound take three times as many")
	flag.IntVar(&o.events, "events", 10000, "events in a round at full speed")
	flag.IntVar(&o.paced, "paced", 1000, "events in a round at 200 a second")
	flag.IntVar(&o.conns, "conns", 32, "connections at full speed")
	flag.IntVar(&o.size, "size", 1024, "bytes in an event")
	flag.Float64Var(&o.scale, "scale", 1, "factor on the size of backlogs and stores")
	flag.StringVar(&o.route, "route", "api", `how to publish: "api" (/api/v1) or "send" (/send)`)
	flag.StringVar(&o.binary, "caddy", "", "a built Caddy to use, in place of building ./cmd/caddy")
	flag.StringVar(&o.slowBinary, "slow-caddy", "", `the same, built with "-tags slowdisk"`)
	flag.StringVar(&o.output, "profile", "", "a folder for CPU and heap profiles, which are taken in an extra round")
	flag.Parse()

	for name := range strings.SplitSeq(o.only, ",") {
		if !slices.Contains(names, name) {
			refuse("-only: %q is not one of %s", name, strings.Join(names, ", "))
		}
	}
	if min(o.rounds, o.events, o.paced, o.conns, o.size) < 1 || o.scale <= 0 {
		refuse("-rounds, -events, -paced, -conns, -size and -scale must be positive")
	}
	if o.route != "api" && o.route != "send" {
		refuse(`-route must be "api" or "send"`)
	}
	os.Exit(testrig.Main(o))
}

func refuse(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	os.Exit(2)
}

// Run takes the measures and returns the exit code.
func (o options) Run() (code int) {
	start := time.Now()
	var rows []row
	for _, m := range measures {
		if !slices.Contains(strings.Split(o.only, ","), m.name) {
			continue
		}
		b := &bench{options: o}
		b.Logf("== %s", m.name)
		b.within(func() {
			b.sink = newSink(b)
			m.run(b)
			b.sink.checkStrays(b)
		})
		if b.Failed() {
			code = 1
			continue
		}
		printRows(os.Stderr, b.rows)
		rows = append(rows, b.rows...)
	}
	printRows(os.Stdout, rows)
	fmt.Printf("\n%d cores, %s/%s, %s; %d rounds (%d for inbound, queue and outbound) of %d events (%d when paced) of %d bytes; took %s\n",
		runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(),
		o.rounds, headlineRounds*o.rounds, o.events, o.paced, o.size, time.Since(start).Round(time.Second))
	return code
}

// bench is the state of one measure.
type bench struct {
	options
	scope
	sink *sink
	rows []row
}

// scaled applies -scale to a size.
func (o options) scaled(n int) int { return max(1, int(float64(n)*o.scale)) }
