package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// healthyApps is how many applications, of one endpoint each, take the load.
const healthyApps = 10

// A node is a running Caddy.
type node struct {
	*testrig.Caddy
	bare bool // it is only a reverse_proxy, and signs nothing
}

// start runs a node, with extra KEY=value pairs in its environment.
func (b *bench) start(binary, caddyfile string, env ...string) *testrig.Caddy {
	c := testrig.New(b)
	if c.Env = env; binary != "" {
		var err error
		c.Binary, err = filepath.Abs(binary)
		b.must(err)
	}
	c.Start(caddyfile)
	return c
}

func (b *bench) ceiling() node {
	return node{b.start(b.binary, "$SITE {\nreverse_proxy "+b.sink.addr+"\n}"), true}
}

const embedded = "store sqlite $DIR/webhooks.db"

// product starts a node that both receives and sends, and has the healthy applications in its
// Caddyfile. Apart from dispatchOptions every setting is the default, except that endpoints may be on loopback.
func (b *bench) product(binary, globalOptions string, dispatchOptions ...string) node {
	for i := range healthyApps {
		dispatchOptions = append(dispatchOptions, fmt.Sprintf("endpoint %s/main http://%s/%d {\nsecret %s\n}", healthyApp(i), b.sink.addr, i, testrig.Secret))
	}
	return node{Caddy: b.start(binary, b.bothDirections(globalOptions, dispatchOptions...))}
}

func (b *bench) bothDirections(globalOptions string, dispatchOptions ...string) string {
	return fmt.Sprintf(`{
		webhooks {
			%s
		}
	}
	$SITE {
		webhook_verify /hooks bench {
			secret %s
		}
		handle /hooks {
			reverse_proxy %s
		}
		handle {
			webhook_dispatch {
				token $TOKEN
				allow_http
				allow_destinations 127.0.0.1/32
				%s
			}
		}
	}`, globalOptions, testrig.Secret, b.sink.addr, strings.Join(dispatchOptions, "\n"))
}

// queueing starts a node that only receives, and queues for an app.
func (b *bench) queueing(globalOptions, app string) node {
	return node{Caddy: b.start(b.binary, fmt.Sprintf(`{
		webhooks {
			%s
		}
	}
	$SITE {
		webhook_verify /hooks bench {
			secret %s
		}
		handle /hooks {
			webhook_queue %s
		}
		handle {
			webhook_admin {
				token $TOKEN
			}
		}
	}`, globalOptions, testrig.Secret, app))}
}

// cpuTime is what a process has used so far, or 0 where there is no /proc.
func cpuTime(pid int) time.Duration {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, afterName, _ := strings.Cut(string(stat), ") ")
	fields := strings.Fields(afterName)
	if len(fields) < 13 {
		return 0
	}
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return time.Duration(user+system) * time.Second / 100
}

// profile saves the node's CPU profile under a load, and then its heap.
func (b *bench) profile(name string, n node, l load) {
	if b.output == "" {
		return
	}
	b.must(os.MkdirAll(b.output, 0o755))
	save := func(kind, query string) error {
		res, err := testrig.Try(http.MethodGet, "http://"+n.Admin+"/debug/pprof/"+query, "")
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(b.output, name+"."+kind+".pprof"), []byte(res.Body), 0o644)
	}
	saved := make(chan error, 1)
	go func() { saved <- save("cpu", "profile?seconds=8") }()
	for len(saved) == 0 {
		b.drive(n, l)
	}
	b.must(<-saved)
	b.must(save("heap", "heap"))
}
