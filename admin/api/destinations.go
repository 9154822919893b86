package api

import (
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
)

type destinationOut struct {
	Name       string   `json:"name"`
	EventTypes []string `json:"eventTypes"`
	// InConfig is false if no running config has the destination. Its pending deliveries then count as held.
	InConfig  bool  `json:"inConfig"`
	Paused    bool  `json:"paused"`
	Pending   int64 `json:"pending"`
	Held      int64 `json:"held"`
	Abandoned int64 `json:"abandoned"`
	// Oldest is when the oldest pending or held webhook arrived.
	Oldest *time.Time `json:"oldest"`
}

func showDestination(d *queue.Standing) destinationOut {
	return destinationOut{d.Name, append([]string(nil), d.EventTypes...), d.Live, d.Paused, d.Waiting(), d.Held(), d.Abandoned, timeOrNull(d.Oldest)}
}

func listDestinations(c *call, q *pageQuery, _ *none) (listOut[destinationOut], error) {
	list, err := c.Destinations(c.ctx, c.path.source, q.page())
	return showList(list, func(d queue.Standing) destinationOut { return showDestination(&d) }), err
}

func getDestination(c *call, _, _ *none) (destinationOut, error) {
	return shown(showDestination)(c.Destination(c.ctx, c.path.source, c.path.destination))
}

type destinationIn struct {
	Paused opt[bool] `in:"paused,required"`
}

func patchDestination(c *call, _ *none, in *destinationIn) (destinationOut, error) {
	return shown(showDestination)(c.SetPaused(c.ctx, c.path.source, c.path.destination, in.Paused.value))
}

type queueReplayIn struct {
	replayIn
	EventTypes opt[[]string] `in:"eventTypes,nonempty" limit:"inboundTypes"`
	Status     opt[string]   `in:"status,nonempty" limit:"replayStatus"`
}

func replayDestination(c *call, _ *none, in *queueReplayIn) (taskOut, error) {
	r := manage.Replay{Since: in.Since.value, Until: in.Until.value, EventTypes: in.EventTypes.value, Status: in.Status.value}
	return shown(showQueueTask)(c.StartReplay(c.ctx, c.path.source, c.path.destination, r))
}

type replayCountQuery struct {
	replayIn
	EventTypes opt[[]string] `in:"event_types" limit:"inboundTypes"`
	Status     opt[string]   `in:"status,nonempty" limit:"replayStatus"`
}

type replayCountOut struct {
	Count int `json:"count"`
	// Exact is false if counting stopped at its limit, so there may be more than Count.
	Exact bool `json:"exact"`
}

func countReplay(c *call, q *replayCountQuery, _ *none) (out replayCountOut, err error) {
	if err := manage.CheckInboundTypes("event_types", q.EventTypes.value); err != nil {
		return out, err
	}
	r := manage.Replay{Since: q.Since.value, Until: q.Until.value, EventTypes: q.EventTypes.value, Status: q.Status.value}
	out.Count, out.Exact, err = c.CountReplay(c.ctx, c.path.source, c.path.destination, r)
	return out, err
}

type moveIn struct {
	To opt[string] `in:"to,required" limit:"destination"`
}

func moveBacklog(c *call, _ *none, in *moveIn) (taskOut, error) {
	return shown(showQueueTask)(c.Move(c.ctx, c.path.source, c.path.destination, in.To.value))
}
