package main

import (
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

var sendingPages = []page{
	{"console, overview", "/console/", ""},
	{"console, applications", "/console/apps", ""},
	{"console, application", "/console/apps/<app>", ""},
	{"console, messages", "/console/apps/<app>/messages", ""},
	{"console, message", "/console/apps/<app>/messages/<message>", ""},
	{"console, endpoint", "/console/apps/<app>/endpoints/<endpoint>", ""},
	{"console, failed attempts", "/console/apps/<app>/endpoints/<endpoint>?show=failed", ""},
	{"console, held deliveries", "/console/apps/<app>/endpoints/<endpoint>?show=held", ""},
	{"console, search", "/console/search?q=<message>", "<message>"},
}

func (b *bench) console() {
	b.comparePages("1,000,000 deliveries against 10,000", sendingPages, b.withDeliveries(b.scaled(10_000)), b.withDeliveries(b.scaled(1_000_000)))
}

func (b *bench) withDeliveries(n int) visitor {
	s := b.seed(stock{endpoints: 10, deliveries: n, history: true, url: "http://" + b.sink.addr})
	return b.logIn(b.product(b.binary, s.option()), strings.NewReplacer("<app>", outbound.ApplicationIDs.Format(s.endpoints[0].Application),
		"<endpoint>", outbound.EndpointIDs.Format(s.endpoints[0].ID), "<message>", outbound.MessageIDs.Format(s.firstMessage)))
}
