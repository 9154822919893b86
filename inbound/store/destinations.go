package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

// bindLock lets one node at a time match a config's declarations to the stored destinations.
const bindLock = 0x62696e64 // "bind"

// Destinations returns all that any config has declared, by source and name.
func (s *Store) Destinations(ctx context.Context) ([]inbound.Destination, error) {
	return destinations(s.db.Read(ctx), `ORDER BY source, name`)
}

// Destination finds one by its id.
func (s *Store) Destination(ctx context.Context, id inbound.ID) (inbound.Destination, error) {
	found, err := destinations(s.db.Read(ctx), `WHERE id = ?`, id)
	if len(found) == 0 {
		return inbound.Destination{}, cmp.Or(err, ErrNotFound)
	}
	return found[0], nil
}

func destinations(q database.Querier, rest string, args ...any) ([]inbound.Destination, error) {
	return database.All(q, func(r database.Row) (d inbound.Destination, err error) {
		var eventTypes string
		var retention, resumed int64
		err = r.Scan(&d.ID, &d.Source, &d.Name, &d.Address, &d.Sole, &d.Block, &eventTypes, &retention, &d.Paused, &resumed, &d.Alert,
			&d.Pending, &d.Abandoned)
		d.EventTypes, d.Retention, d.Resumed = strings.Fields(eventTypes), time.Duration(retention)*time.Millisecond, fromMillis(resumed)
		return d, err
	}, `SELECT id, source, name, address, sole, block, event_types, retention, paused, resumed, alert,
			(SELECT CAST(coalesce(sum(pending), 0) AS BIGINT) FROM queue_counts WHERE destination = id),
			(SELECT CAST(coalesce(sum(abandoned), 0) AS BIGINT) FROM queue_counts WHERE destination = id)
		FROM destinations `+rest, args...)
}

// Bind returns the destination of each of a config's declarations, by the rules
// of inbound.Bind, and stores what the config says of them.
//
// A config that is not in force may yet fail to load, although its listeners
// have taken requests. It may only add destinations for those requests.
func (s *Store) Bind(ctx context.Context, declared []inbound.Declaration, inForce bool) (bound []inbound.ID, err error) {
	if len(declared) == 0 {
		return nil, s.bindNone(ctx)
	}
	err = s.db.WriteNew(ctx, func(tx *database.Tx) error {
		tx.Lock(bindLock)
		stored, err := destinations(tx, `ORDER BY id`)
		if err != nil {
			return err
		}
		var after []inbound.Destination
		bound, after = inbound.Bind(stored, declared, timeid.New)
		var changed, added []inbound.Destination
		for _, d := range after {
			if i := slices.IndexFunc(stored, func(was inbound.Destination) bool { return was.ID == d.ID }); i < 0 {
				added = append(added, d)
			} else if inForce && !slices.Equal(declaredValues(stored[i]), declaredValues(d)) {
				changed = append(changed, d)
			}
		}
		updateDestinations(tx, changed)
		for _, d := range added {
			if !inForce {
				d = provisional(d, stored)
			}
			InsertDestination(tx, d)
		}
		return nil
	})
	return bound, err
}

// bindNone is Bind for a config with no queue. It clears Sole, so that an address in a later config does not
// inherit an old backlog. In a cluster it does nothing, because other nodes may have the queues.
func (s *Store) bindNone(ctx context.Context) error {
	if s.db.Shared() {
		return nil
	}
	sole, err := destinations(s.db.Read(ctx), `WHERE sole`)
	if len(sole) == 0 {
		return err
	}
	return s.db.Write(ctx, func(tx *database.Tx) error {
		tx.Exec(`UPDATE destinations SET sole = false WHERE sole`)
		return nil
	})
}

// provisional adapts a new destination of a config that is not in force yet, so that it changes nothing for the
// stored destinations: it gets a name that is free, and is not Sole.
func provisional(d inbound.Destination, stored []inbound.Destination) inbound.Destination {
	inUse := func(name string) bool {
		return slices.ContainsFunc(stored, func(other inbound.Destination) bool { return other.Source == d.Source && other.Name == name })
	}
	if d.Sole = false; inUse(d.Name) {
		d.Name = inbound.FreeName(cmp.Or(d.Address, d.Name), inUse)
	}
	return d
}

// declaredValues are the columns that a config decides, and then the id.
func declaredValues(d inbound.Destination) []any {
	return []any{d.Name, d.Address, d.Sole, d.Block, strings.Join(d.EventTypes, " "), d.Retention.Milliseconds(), d.ID}
}

func updateDestinations(tx *database.Tx, changed []inbound.Destination) {
	// One may take the name that another gives up, so all give theirs up first.
	for _, d := range changed {
		tx.Exec(`UPDATE destinations SET name = ? WHERE id = ?`, fmt.Sprint("#", d.ID), d.ID)
	}
	for _, d := range changed {
		tx.Exec(`UPDATE destinations SET name = ?, address = ?, sole = ?, block = ?, event_types = ?, retention = ? WHERE id = ?`, declaredValues(d)...)
	}
}

// InsertDestination stores a new destination.
func InsertDestination(tx *database.Tx, d inbound.Destination) {
	tx.Exec(`INSERT INTO destinations (name, address, sole, block, event_types, retention, id, source, paused, resumed, alert)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?)`, append(declaredValues(d), d.Source, d.Paused, string(d.Alert))...)
}

// SetPaused pauses a destination, or ends its pause. Attempts in flight go on.
func (s *Store) SetPaused(ctx context.Context, destination inbound.ID, paused bool) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		tx.Exec(`UPDATE destinations SET paused = ?, resumed = ? WHERE id = ? AND paused <> ?`, paused, s.now(), destination, paused)
		tx.AfterCommit(func() {
			s.watcher.Changed(destination)
			s.watcher.Due(destination)
		})
		return nil
	})
}

// SwapAlert changes a destination's Alert, and reports false if another node has done so first.
func SwapAlert(tx *database.Tx, d *inbound.Destination, to inbound.EventType) (bool, error) {
	changed, err := tx.Changed(`UPDATE destinations SET alert = ? WHERE id = ? AND alert = ?`, string(to), d.ID, string(d.Alert))
	return changed > 0, err
}

// Oldest returns a destination's n pending deliveries that were queued first.
func (s *Store) Oldest(ctx context.Context, destination inbound.ID, n int) ([]inbound.Delivery, error) {
	q := s.db.Read(ctx)
	ids, err := s.unsentReceipts(q, destination, inbound.Pending, paging.Span{Until: timeid.Max}, n)
	if len(ids) == 0 {
		return nil, err
	}
	found, err := deliveries(q, s.db.In("receipt")+` ORDER BY receipt`, database.List(s.db, ids))
	return slices.DeleteFunc(found, func(d inbound.Delivery) bool { return d.Destination != destination || d.State != inbound.Pending }), err
}
