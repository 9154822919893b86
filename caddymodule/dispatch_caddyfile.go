package caddymodule

import (
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

func init() { registerHandler("webhook_dispatch", func() handler { return new(Dispatch) }) }

// UnmarshalCaddyfile reads the directive:
//
//	webhook_dispatch [<matcher>] {
//		token <token> {
//			name <name>
//			role admin|read|publish
//		}
//		timeout <duration>
//		retry_schedule <duration>…
//		disable_after <duration>
//		user_agent <text>
//		max_payload <size>
//		retention <duration>
//		max_concurrency <number>
//		endpoint_concurrency <number>
//		max_endpoints <number>
//		allow_http
//		allow_destinations <cidr>…
//		egress_proxy <url>
//		signing_key <whsk_…>
//		header_names webhook | svix…
//		legacy_signature {
//			<the settings of scheme hmac>
//		}
//		portal_url <url>
//		portal {
//			name <text>
//			logo <file>
//			color "#rrggbb"
//			frame_ancestors <origin>…
//			public_catalogue
//		}
//		outbox postgres <url> [<table>]
//		notify <url> {
//			secret <whsec_…>
//		}
//		endpoint <app>/<uid> <url> {
//			secret <whsec_…>
//			event_types <name>…
//			ordered
//			timeout <duration>
//			tls {
//				ca_certificate <PEM>
//				client_certificate <PEM>
//				client_key <PEM>
//			}
//			oauth {
//				token_url <url>
//				client_id <id>
//				client_secret <secret>
//				scopes <scope>…
//			}
//		}
//	}
func (d *Dispatch) UnmarshalCaddyfile(tokens *caddyfile.Dispenser) error {
	tokens.Next()
	if tokens.NextArg() {
		return tokens.Err("webhook_dispatch takes a matcher and a block, and no other arguments")
	}
	return parseBlock(tokens, "webhook_dispatch", []option{
		tokenOption(tokens, &d.Tokens, &d.NamedTokens),
		durationOption("timeout", &d.Timeout),
		scheduleOption(&d.RetrySchedule),
		durationOption("disable_after", &d.DisableAfter),
		textOption("user_agent", "<text>, in quotes if it has spaces", &d.UserAgent),
		sizeOption("max_payload", &d.MaxPayload),
		durationOption("retention", &d.Retention),
		countOption("max_concurrency", &d.MaxConcurrency),
		countOption("endpoint_concurrency", &d.EndpointConcurrency),
		countOption("max_endpoints", &d.MaxEndpoints),
		flagOption("allow_http", &d.AllowHTTP),
		listOption("allow_destinations", "<cidr>…", &d.AllowDestinations),
		textOption("egress_proxy", "<url>", &d.EgressProxy),
		repeatedOption("signing_key", "<whsk_…>", &d.SigningKeys),
		listOption("header_names", "webhook | svix, or both", &d.HeaderNames),
		blockOption(tokens, "legacy_signature", &d.LegacySignature, hmacOptions),
		textOption("portal_url", "<url>", &d.PortalURL),
		blockOption(tokens, "portal", &d.Portal, portalOptions),
		outboxOption(&d.Outbox),
		notifyOption(tokens, &d.Notify),
		{name: "endpoint", usage: "<app>/<uid> <url>", repeatable: true, parse: func(args []string) error {
			if len(args) != 2 || !strings.Contains(args[0], "/") {
				return errUsage
			}
			e := EndpointConfig{URL: args[1]}
			e.Application, e.UID, _ = strings.Cut(args[0], "/")
			err := parseBlock(tokens, "endpoint", []option{
				repeatedOption("secret", "<whsec_…>", &e.Secrets),
				listOption("event_types", "<name>…", &e.EventTypes),
				flagOption("ordered", &e.Ordered),
				durationOption("timeout", &e.Timeout),
				tlsOption(tokens, &e.TLS),
				oauthOption(tokens, &e.OAuth),
			})
			d.Endpoints = append(d.Endpoints, e)
			return err
		}},
	})
}

func notifyOption(tokens *caddyfile.Dispenser, to **NotifyConfig) option {
	return oneArg("notify", "<url> { secret <whsec_…> }", func(url string) error {
		*to = &NotifyConfig{URL: url}
		return parseBlock(tokens, "notify", []option{repeatedOption("secret", "<whsec_…>", &(*to).Secrets)})
	})
}
