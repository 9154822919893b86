package database

import (
	"context"
	"time"
)

const (
	// maxDowntime is the most that a stop adds to the steady clock. A longer
	// one cannot be told from a wall clock that is wrong.
	maxDowntime = 24 * time.Hour
	// saveInterval is how often the steady clock is saved.
	saveInterval = time.Minute
)

// An anchor ties the steady clock to this process's monotonic one.
type anchor struct {
	steady time.Time
	at     time.Time
}

// Now reads the steady clock, on which retries, retention and expiry are
// planned. It starts as the wall clock and runs at its pace, but does not jump
// with it, so that a wrong date neither deletes nor delays anything. In a
// cluster it runs at the pace of PostgreSQL's clock, and all nodes agree on it.
func (db *DB) Now() time.Time {
	a := db.clock.Load()
	return a.steady.Add(time.Since(a.at))
}

// Wall turns a time on the steady clock into one to show to people.
func (db *DB) Wall(steady time.Time) time.Time {
	return steady.Add(time.Now().Round(0).Sub(db.Now()).Round(100 * time.Millisecond))
}

func (db *DB) setClock(steady time.Time) {
	db.clock.Store(&anchor{steady: steady.Round(0), at: time.Now()})
}

// resumeClock sets the steady clock of an embedded database from where it stopped.
func (db *DB) resumeClock(ctx context.Context) error {
	var steady, wall int64
	if err := db.Read(ctx).Get(`SELECT steady, wall FROM clock`).Scan(&steady, &wall); err != nil {
		return err
	}
	if wall != 0 {
		db.setClock(time.UnixMilli(steady).Add(downtime(time.Since(time.UnixMilli(wall)))))
	}
	// A full disk must not stop the start: the next save makes up for this one.
	_ = db.saveClock(ctx)
	return nil
}

func (db *DB) saveClock(ctx context.Context) error {
	return db.Write(ctx, func(tx *Tx) error {
		tx.Exec(`UPDATE clock SET steady = ?, wall = ?`, db.Now().UnixMilli(), time.Now().UnixMilli())
		return nil
	})
}

// downtime returns what a stop adds to the steady clock, given what it added to the date.
func downtime(byDate time.Duration) time.Duration { return min(max(byDate, 0), maxDowntime) }

// keepClock calls tick until the database is closed. A tick that fails leaves
// the clock running from its last anchor.
func (db *DB) keepClock(tick func(context.Context) error) {
	interval := saveInterval
	if db.shared {
		interval = followInterval
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = tick(db.ctx)
		case <-db.ctx.Done():
			return
		}
	}
}
