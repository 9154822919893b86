package database

import (
	"context"
	"time"
)

// In a cluster, the clock table holds a reading of the steady clock and of
// PostgreSQL's date. The steady time is that reading plus what the date has
// gained since. Each node checks this against its own monotonic clock, and
// saves a new reading when the date has jumped.

const (
	// followInterval is how often a node compares its clock with the cluster's.
	followInterval = time.Second
	// maxDrift is the largest difference between the two that is not taken for a jump.
	maxDrift = 2 * time.Second
)

// followClock brings this node's steady clock and the cluster's in line.
func (db *DB) followClock(ctx context.Context) error {
	var steady, wall, date int64
	before := db.Now()
	err := db.engine.read(ctx, `SELECT steady, wall, `+ServerMillis+` FROM clock`, nil,
		func(r Row) error { return r.Scan(&steady, &wall, &date) })
	if err != nil {
		return err
	}
	now, saved := db.Now(), time.UnixMilli(steady)
	elapsed := time.UnixMilli(date).Sub(time.UnixMilli(wall))
	cluster := saved.Add(elapsed)

	switch {
	case !db.joined.Load() || saved.Sub(now) > maxDrift:
		// This node has just started, or its machine was suspended.
		now = saved.Add(downtime(elapsed))
		db.setClock(now)
	case now.Sub(before) > maxDrift/2:
		return nil // an answer that was long on its way is out of date
	case cluster.Sub(now).Abs() > maxDrift:
		// PostgreSQL's date has jumped. This node keeps its own clock, and saves a new reading below.
	case cluster.After(now) || cluster.Before(before.Truncate(time.Millisecond)):
		now = cluster
		db.setClock(now)
	}

	if cluster.Sub(now).Abs() <= maxDrift {
		if elapsed < saveInterval {
			return nil
		}
		now = cluster
	}
	// This is a transaction of its own, so a node that freezes holds no lock. If
	// it fails, or another node was quicker, the next call sees to it.
	_ = db.engine.read(ctx, `UPDATE clock SET steady = ?, wall = ? WHERE steady = ? AND wall = ?`,
		[]any{now.UnixMilli(), date, steady, wall}, nil)
	return nil
}
