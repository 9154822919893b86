package main

import (
	"net/http"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

const (
	apiSource     = "/api/v1/source/" + source
	consoleSource = "/console/sources/" + source
)

var receivingPages = []page{
	{"API, receipt by our id", apiSource + "/receipt/<receipt>", "<webhook>"},
	{"API, receipt by the sender's id", apiSource + "/receipt/<webhook>", "<receipt>"},
	{"API, sources", "/api/v1/source", source},
	{"API, source", apiSource, source},
	{"API, receipts", apiSource + "/receipt", "evt_"},
	{"API, receipts of one id", apiSource + "/receipt?webhook_id=<webhook>", "<receipt>"},
	{"API, failed receipts", apiSource + "/receipt?outcome=failed", "evt_"},
	{"API, receipts of a type", apiSource + "/receipt?event_types=" + rareType, rareType},
	{"API, receipts of a type that none has", apiSource + "/receipt?event_types=none", `"data":[]`},
	{"API, receipts before a time", apiSource + "/receipt?before=<just after midway>", "evt_"},
	{"API, receipts after a time, oldest first", apiSource + "/receipt?order=ascending&after=<just before midway>", "evt_"},
	{"API, refusals", apiSource + "/refusal", "reason"},
	{"API, destinations", apiSource + "/destination", inbound.DefaultName},
	{"API, destination", apiSource + "/destination/" + inbound.DefaultName, inbound.DefaultName},
	{"console, overview of receiving", "/console/", source},
	{"console, sources", "/console/sources", source},
	{"console, source", consoleSource, inbound.DefaultName},
	{"console, receipts", consoleSource + "/receipts", "evt_"},
	{"console, failed receipts", consoleSource + "/receipts?outcome=failed", "evt_"},
	{"console, receipts of a type", consoleSource + "/receipts?type=" + rareType, "evt_"},
	{"console, receipt", consoleSource + "/receipts/<receipt>", "<webhook>"},
	{"console, refusals", consoleSource + "/refusals", "127.0.0.1"},
	{"console, destination", consoleSource + "/destinations/" + inbound.DefaultName, "evt_"},
	{"console, abandoned webhooks", consoleSource + "/destinations/" + inbound.DefaultName + "?show=abandoned", "evt_"},
	{"console, search for the sender's id", "/console/search?q=<webhook>", "<receipt>"},
}

func (b *bench) receipts() {
	few, many := b.withReceipts(b.scaled(50_000)), b.withReceipts(b.scaled(5_000_000))
	b.comparePages("5,000,000 receipts against 50,000", receivingPages, few, many)

	// A count reads what it counts, up to store.MaxCounted, so it has no goal.
	results := b.alternate(b.countingReplay("base", few), b.countingReplay("replay count", many))
	b.reportP99("API, count of a replay of everything: the same", goal{}, results[0], results[1])
}

func (b *bench) countingReplay(name string, v visitor) side {
	return side{name, func() result {
		start, cpu := time.Now(), cpuTime(v.PID())
		testrig.Do(b, http.MethodGet, v.URL+apiSource+"/destination/"+inbound.DefaultName+"/replay?since=2026-01-01T00:00:00Z", "", testrig.Bearer()...).
			Want(http.StatusOK)
		took := time.Since(start)
		return summarize([]time.Duration{took}, took, cpuTime(v.PID())-cpu)
	}}
}

// withReceipts starts a node whose one source has n receipts of every kind, and a full list of refusals.
func (b *bench) withReceipts(n int) visitor {
	s := b.seed(stock{receipts: max(n, mixPeriod), mixed: true})
	node := b.queueing(s.option(), "http://"+b.sink.addr)
	b.refuse(node)
	var examples []*strings.Replacer
	// The receipts of a small store may all be of one millisecond, and a list leaves out the times that bound it.
	midway := s.findable[len(s.findable)/2].ID.Time()
	justBefore, justAfter := midway.Add(-time.Millisecond).Format(time.RFC3339Nano), midway.Add(time.Millisecond).Format(time.RFC3339Nano)
	for _, r := range s.findable {
		examples = append(examples, strings.NewReplacer("<receipt>", inbound.ReceiptIDs.Format(r.ID), "<webhook>", r.WebhookID,
			"<just before midway>", justBefore, "<just after midway>", justAfter))
	}
	return b.logIn(node, examples...)
}

// refuse has a node refuse as many requests as it keeps a note of.
func (b *bench) refuse(n node) {
	for range 100 {
		testrig.Do(b, http.MethodPost, n.URL+"/hooks", "{}", testrig.Signed(testrig.OtherSecret, "evt_forged", time.Now(), "{}")...).
			Want(http.StatusUnauthorized)
	}
}
