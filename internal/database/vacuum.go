package database

import (
	"context"
	"fmt"
	"time"
)

const (
	// upkeepInterval is the pause between rounds of upkeep, while it has work left.
	upkeepInterval = time.Second
	// shrinkStep is how much one transaction cuts off the file.
	shrinkStep = 1 << 20
	// Free pages are kept for new data while they are less than minShrink, or an
	// eighth of the data.
	minShrink = 4 << 20

	// A file without auto_vacuum can shrink only by being rewritten, which turns
	// auto_vacuum on. Writes wait for that, so it is done only up to these amounts
	// of data: at the start, and while running.
	maxRewriteAtStart, maxRewriteRunning = 1 << 30, 32 << 20
	rewriteInterval                      = 10 * time.Second
)

// upkeep gives free pages back to the volume and empties the log, a step at a
// time. It returns when it should run again: 0 for not before another write.
func (e *sqliteEngine) upkeep() time.Duration {
	e.checkSpace()
	s := e.space
	e.shrinking = s.unused > 0 && (e.shrinking || s.low() || s.unused > max(minShrink, s.used/8))
	switch {
	case !e.shrinking || e.log.pinned:
	case s.autoVacuumIsOn:
		began := time.Now()
		if e.shrink() == nil {
			return max(2*time.Since(began), time.Millisecond) // most of the time is left to writes
		}
	case time.Since(e.rewritten) >= rewriteInterval && s.allowsRewrite(maxRewriteRunning):
		e.rewritten = time.Now()
		_ = e.rewrite()
	}
	e.advanceCheckpoint(e.log.truncate || e.log.stuck)
	if e.log.truncate || e.log.stuck || s.low() || e.shrinking && s.allowsRewrite(maxRewriteRunning) {
		return upkeepInterval
	}
	return 0
}

// shrink moves data from the end of the database into its free pages. The file
// is cut at the next checkpoint.
func (e *sqliteEngine) shrink() error {
	e.prepare(shrinkStep)
	err := e.pragma(fmt.Sprintf(`incremental_vacuum(%d)`, shrinkStep/pageSize))
	e.readLogSize()
	if err != nil || e.space.unused <= shrinkStep {
		e.log.truncate = true
	}
	return err
}

// allowsRewrite reports whether the data is at most limit bytes, and fits twice
// more: in SQLite's temporary file, and in the log.
func (s space) allowsRewrite(limit int64) bool {
	return s.used <= limit && 2*s.used <= s.free+s.logFile
}

// rewrite builds the database anew: without free pages, without the remains of
// deleted rows, and with auto_vacuum. If it fails, the database is as it was.
func (e *sqliteEngine) rewrite() error {
	e.restartLog(briefWait)
	_, err := e.conn.ExecContext(context.Background(), `PRAGMA auto_vacuum = INCREMENTAL; VACUUM`)
	e.emptyLog()
	e.readLogSize()
	return classifySQLite(err)
}

// recoverSpace runs before anything is written at the start. The log may hold
// what was erased just before a crash, and the volume may be full.
func (e *sqliteEngine) recoverSpace() (err error) {
	e.emptyLog()
	e.space, err = e.measure()
	if err == nil && !e.space.autoVacuumIsOn && e.space.allowsRewrite(maxRewriteAtStart) {
		_ = e.rewrite() // the store works without it, and upkeep tries again
	}
	return err
}
