package caddymodule

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddywebhooks/caddy-webhooks/caddymodule/leakcheck"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

const rateRule = "a number of attempts a second from 0.001 to 1000000, such as 50 or 0.5"

func validRate(rate float64) bool { return rate >= 0.001 && rate <= 1e6 }

// destinations returns all the queue's destinations. If the queue has an Upstream, that comes first, with
// no name.
func (q *Queue) destinations() []*DestinationConfig {
	named := slices.DeleteFunc(slices.Clone(q.To), func(to *DestinationConfig) bool { return to == nil })
	if q.Upstream == "" {
		return named
	}
	return append([]*DestinationConfig{{Upstream: q.Upstream}}, named...)
}

// groupName matches the names that the Caddyfile adapter gives to groups of routes. They are numbered
// through the whole config, so they differ even between identical blocks.
var groupName = regexp.MustCompile(`"group":"group\d+"`)

// Destinations implements leakcheck.Queue.
func (q *Queue) Destinations() (all []leakcheck.Destination) {
	for _, to := range q.destinations() {
		// Skip an invalid name, which Provision will report. It may be a URL with a password, which the leak
		// check's errors must not quote.
		if to.Name == "" || inbound.ValidName(to.Name) {
			all = append(all, leakcheck.Destination{Name: to.Name, Upstream: to.Upstream, Routes: to.Routes, Definition: q.definitionOf(to),
				ByEventType: len(to.EventTypes) > 0})
		}
	}
	return all
}

// definitionOf returns a text that is equal for two destinations with equal settings.
func (q *Queue) definitionOf(to *DestinationConfig) string {
	if to.definition != "" {
		return to.definition
	}
	whole := *to
	whole.DeliveryConfig = to.withDefaults(q.DeliveryConfig)
	text, _ := json.Marshal(whole) // it was decoded from JSON
	return groupName.ReplaceAllString(string(text), `"group":""`) + time.Duration(q.Retention).String()
}

// withDefaults returns c, with each setting that it lacks taken from the queue's.
func (c DeliveryConfig) withDefaults(queue DeliveryConfig) DeliveryConfig {
	if c.RetrySchedule == nil {
		c.RetrySchedule = queue.RetrySchedule
	}
	return DeliveryConfig{cmp.Or(c.Timeout, queue.Timeout), c.RetrySchedule, cmp.Or(c.Concurrency, queue.Concurrency),
		cmp.Or(c.Rate, queue.Rate), cmp.Or(c.GiveUpAfter, queue.GiveUpAfter)}
}

// resolveRoutes checks each destination, and provisions its handlers.
func (q *Queue) resolveRoutes(ctx caddy.Context) (routes []declaredRoute, err error) {
	all := q.destinations()
	if len(all) == 0 {
		return nil, errors.New("upstream is empty: give the app's URL, or a destination in to")
	}
	upstreams := make([]*url.URL, len(all))
	for i, to := range all {
		var route declaredRoute
		if i == 0 && q.Upstream != "" {
			route.Declaration, upstreams[i], err = q.resolve(to)
		} else if route.Declaration, upstreams[i], err = q.resolveNamed(to, all[:i]); err != nil {
			err = fmt.Errorf("to %s: %w", to.Name, err)
		}
		if routes, to.definition = append(routes, route), q.definitionOf(to); err != nil {
			return nil, err
		}
	}
	if err := q.app.checkRoutes(ctx); err != nil {
		return nil, err
	}
	for i, to := range all {
		if u := upstreams[i]; u != nil {
			routes[i].credentials, routes[i].Cancellable = u.User, true
			routes[i].Handler = q.app.withVia(inbound.AddressOf(u), q.app.upstreamHandler(ctx, u))
			continue
		}
		handler, err := q.app.routeHandler(ctx, to.Routes)
		if err != nil {
			return nil, fmt.Errorf("to %s: %w", cmp.Or(to.Name, inbound.DefaultName), err)
		}
		routes[i].Handler = q.app.withVia(routeAddress(to.definition), handler)
	}
	return routes, nil
}

var errDestinationName = errors.New("write to <name> [<upstream url>], where the name is " + inbound.NameRule)

func (q *Queue) resolveNamed(to *DestinationConfig, earlier []*DestinationConfig) (d inbound.Declaration, upstream *url.URL, err error) {
	badFilter := slices.IndexFunc(to.EventTypes, func(filter string) bool { return !inbound.ValidFilter(filter) })
	switch {
	case !inbound.ValidName(to.Name):
		to.Name = "…" // it may be a URL with a password
		return d, nil, errDestinationName
	case slices.ContainsFunc(earlier, func(other *DestinationConfig) bool { return other.Name == to.Name }):
		return d, nil, errors.New("it is given twice in one webhook_queue: give each destination its own name")
	case (to.Upstream == "") == (len(to.Routes) == 0):
		return d, nil, errors.New("it needs either an upstream URL or a route, and not both")
	case badFilter >= 0:
		return d, nil, fmt.Errorf("event_types: %q is neither a name nor a family, such as invoice.paid, invoice.* or orders/*", to.EventTypes[badFilter])
	}
	return q.resolve(to)
}

// resolve fills in the defaults, and reports every setting that is wrong.
func (q *Queue) resolve(to *DestinationConfig) (d inbound.Declaration, upstream *url.URL, err error) {
	c := to.withDefaults(q.DeliveryConfig)
	d = inbound.Declaration{Name: to.Name, Settings: inbound.DefaultSettings()}
	if d.EventTypes, d.Rate = to.EventTypes, c.Rate; c.Rate != 0 && !validRate(c.Rate) {
		err = errors.New("rate must be " + rateRule)
	}
	err = errors.Join(err,
		setDuration("timeout", &d.Timeout, c.Timeout),
		setSchedule(&d.Schedule, c.RetrySchedule),
		setNumber("concurrency", &d.Concurrency, c.Concurrency, largestCount),
		setDuration("give_up_after", &d.GiveUpAfter, c.GiveUpAfter),
		setDuration("retention", &d.Retention, q.Retention),
		resolveOptional("upstream", to.Upstream, func(text string) (err error) {
			if upstream, err = outbound.ParseURL(text); err == nil && upstream.RequestURI() != "/" {
				return errors.New("it takes no path or query, as each request keeps its own: use rewrite to change them")
			}
			return err
		}))
	if err == nil && to.Name == "" {
		d.Address = inbound.AddressOf(upstream)
	}
	return d, upstream, err
}
