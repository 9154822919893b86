package main

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// tenants compares a source that has many tenants, who send in no order, with one that has one secret.
func (b *bench) tenants() {
	count := b.scaled(100_000)
	secretOf := func(tenant int) string {
		return "whsec_" + base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "the secret of tenant %011d", tenant))
	}
	one, many := b.verifying("secret "+testrig.Secret), b.verifying("tenants")
	client := &http.Client{Timeout: testrig.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: b.conns}}
	defer client.CloseIdleConnections()
	b.must(inParallel(b.conns, count, func(i int) error {
		return send(client, http.MethodPut, fmt.Sprint(many.URL, "/api/v1/source/bench/tenant/t", i), `{"secrets":["`+secretOf(i)+`"]}`, testrig.Bearer())
	}))
	// So that the peak of memory is that of a node which reads them all at its start.
	many.Stop()
	many.Restart()

	from := func(secret func(tenant int) string) load {
		l := b.fullSpeed(func(client *http.Client, n node, serial int, payloads []string) error {
			tenant := serial * 7919 % count // a prime stride
			return post(client, fmt.Sprint(n.URL, "/hooks/t", tenant), payloads[0], testrig.Signed(secret(tenant), "msg_"+rand.Text(), time.Now(), payloads[0]))
		})
		l.otherSecrets = true
		return l
	}
	results := b.alternate(b.under("one secret", one, from(func(int) string { return testrig.Secret })), b.under("tenants", many, from(secretOf)))
	b.reportThroughput(fmt.Sprintf("inbound with %d tenants, against one secret", count), atLeast(0.9, 0), results[0], results[1])
	b.profile("tenants", many, from(secretOf))
	if base, known := peakMiB(one); known {
		peak, _ := peakMiB(many)
		b.rows = append(b.rows, row{"peak resident memory with them, less that with one secret", "%.0f MiB", nil, []float64{peak - base}, atMost(64, 0)})
	}
}

// verifying starts a node that only receives, and has a key or tenants for what is below /hooks.
func (b *bench) verifying(keys string) node {
	return node{Caddy: b.start(b.binary, fmt.Sprintf(`{
		webhooks {
			%s
			encryption_key %s
		}
	}
	$SITE {
		webhook_verify /hooks bench {
			%s
		}
		handle /hooks/* {
			reverse_proxy %s
		}
		handle {
			webhook_admin {
				token $TOKEN
			}
		}
	}`, embedded, testrig.OtherSecret, keys, b.sink.addr))}
}
