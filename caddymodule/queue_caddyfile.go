package caddymodule

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
)

func init() {
	httpcaddyfile.RegisterHandlerDirective("webhook_queue", parseQueue)
	httpcaddyfile.RegisterDirectiveOrder("webhook_queue", httpcaddyfile.Before, "respond")
}

// parseQueue reads the directive:
//
//	webhook_queue [<matcher>] [<upstream url>] {
//		timeout <duration>
//		retry_schedule <duration>…
//		concurrency <number>
//		rate <attempts a second>
//		give_up_after <duration>
//		retention <duration>
//		to <name> [<upstream url>] {
//			event_types <name>…
//			route {
//				<directives…>
//			}
//		}
//	}
//
// The first five may also stand in a "to" block.
func parseQueue(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	q := new(Queue)
	if h.Next(); h.Args(&q.Upstream) && h.NextArg() {
		return nil, h.Err(needsDestination)
	}
	err := parseBlock(h.Dispenser, "webhook_queue", append(q.options(),
		durationOption("retention", &q.Retention),
		option{name: "to", usage: "<name> [<upstream url>]", repeatable: true, parse: func(args []string) error {
			if len(args) != 1 && len(args) != 2 {
				return errUsage
			}
			to := &DestinationConfig{Name: args[0], Upstream: strings.Join(args[1:], "")}
			if q.To = append(q.To, to); !inbound.ValidName(to.Name) {
				return errDestinationName // without the name, which may be a URL with a password
			}
			return parseBlock(h.Dispenser, "to "+to.Name, append(to.options(), listOption("event_types", "<name>…", &to.EventTypes), routeOption(h, &to.Routes)))
		}}))
	if err == nil && q.Upstream == "" && len(q.To) == 0 {
		return nil, h.Err(needsDestination)
	}
	return q, err
}

const needsDestination = "webhook_queue needs one upstream URL, as in webhook_queue http://app:3000, or a block with to <name> <upstream url>"

func (c *DeliveryConfig) options() []option {
	return []option{
		durationOption("timeout", &c.Timeout),
		scheduleOption(&c.RetrySchedule),
		countOption("concurrency", &c.Concurrency),
		oneArg("rate", "<attempts a second>", func(arg string) (err error) {
			if c.Rate, err = strconv.ParseFloat(arg, 64); err != nil || !validRate(c.Rate) {
				return fmt.Errorf("%q is not %s", arg, rateRule)
			}
			return nil
		}),
		durationOption("give_up_after", &c.GiveUpAfter),
	}
}

// routeOption reads a block of Caddy's own directives, which run in the order in
// which they are written.
func routeOption(h httpcaddyfile.Helper, to *caddyhttp.RouteList) option {
	return option{name: "route", usage: "{ <directives…> }", parse: func(args []string) error {
		if len(args) > 0 {
			return errUsage
		}
		// The only parser for nested directives that Caddy exports, ParseSegmentAsSubroute, sorts them as handle
		// does. To keep the written order, it is given "handle { route { … } }", whose one directive is Caddy's
		// own route.
		route := h.NextSegment()
		at := func(text string, beside caddyfile.Token, lines int) caddyfile.Token {
			beside.Text, beside.Line = text, beside.Line+lines
			return beside
		}
		first, last := route[0], route[len(route)-1]
		block := slices.Concat(caddyfile.Segment{at("handle", first, -1), at("{", first, -1)}, route, caddyfile.Segment{at("}", last, 1)})
		parsed, err := httpcaddyfile.ParseSegmentAsSubroute(h.WithDispenser(caddyfile.NewDispenser(block)))
		if err != nil {
			return err
		}
		if *to = parsed.(*caddyhttp.Subroute).Routes; len(route) == 1 {
			return errUsage
		}
		return nil
	}}
}
