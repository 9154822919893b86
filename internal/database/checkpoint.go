package database

import (
	"context"
	"fmt"
	"time"

	"modernc.org/sqlite"
)

const (
	// maxLogSize is the most write-ahead log that is let build up, where the
	// volume has room for it. A page that is written many times in the log is
	// copied to the database only once.
	maxLogSize = 48 << 20
	// The log is also restarted after checkpointCommits commits, however small they were. Writing over old blocks
	// syncs much faster than growing the file does.
	checkpointCommits = 1024
	// copyPasses is how many background checkpoints run before the log is restarted. Each has less to copy than the
	// last. SQLite syncs the database file only after a checkpoint that no commit overlapped, and without one the
	// writer has to do that sync.
	copyPasses = 4
	pageSize   = 4096

	// briefWait is how long writes usually wait for readers to leave the log. urgentWait applies when the log has to
	// be restarted now.
	briefWait, urgentWait = 50 * time.Millisecond, time.Second
)

// logState is what the writer knows of the write-ahead log.
//
// SQLite's own checkpoints never wait for readers, and so under steady reading
// never let the log start over. Here nearly all of the log is copied beside the
// writes, which then wait only for the rest, and for the readers.
type logState struct {
	size    int64 // since the log last started over; its file may be longer
	unread  int64 // bytes written since size was read
	commits int
	// copied is closed when the copy in progress, if any, has ended.
	copied chan struct{}
	// truncate asks for the file to be emptied when the log next starts over.
	truncate bool

	// stuck is set while the last try to start the log over has failed, and
	// stuckAt is how many pages that try could copy. pinned is set when two tries
	// ended at the same page: one reader, such as a backup, is staying for long.
	stuck, pinned bool
	stuckAt       int64
}

// prepare starts the log over if a transaction that writes this many bytes
// would take it past its limit.
func (e *sqliteEngine) prepare(bytes int64) {
	if e.log.size > 0 && e.log.size+bytes > e.space.logLimit() && !e.log.pinned {
		e.restartLog(urgentWait)
	}
}

// tidy runs after each transaction. It keeps track of the log's size and the free space, and starts or finishes a
// checkpoint.
func (e *sqliteEngine) tidy() {
	before := e.log.size
	e.log.commits++
	// Asking for the log's size costs about as much as storing a few webhooks, so small commits share one reading.
	if e.log.unread += e.bytesWritten(); e.log.unread >= e.space.logLimit()/128 || !e.committed {
		e.readLogSize()
	}
	if e.unmeasured += max(e.log.size-before, 0); e.unmeasured >= e.space.logLimit()/8 {
		e.checkSpace()
	}
	if !e.committed && !e.log.pinned {
		// On a full disk, a log that starts over needs no new space.
		e.restartLog(briefWait)
		return
	}
	long := e.log.commits >= checkpointCommits || e.log.size >= e.space.logLimit()*2/3
	e.advanceCheckpoint(long && !e.log.stuck)
}

// bytesWritten returns how much the writing connection has added to the log since the last call.
func (e *sqliteEngine) bytesWritten() int64 {
	var pages int
	_ = e.conn.Raw(func(conn any) (err error) {
		pages, _, err = conn.(sqlite.DBStatus).Status(sqlite.DBStatusCacheWrite, true)
		return err
	})
	return int64(pages) * pageSize
}

func (e *sqliteEngine) readLogSize() {
	var busy, pages, copied int64
	e.log.unread = 0
	if e.pragma(`wal_checkpoint(NOOP)`, &busy, &pages, &copied) == nil && busy == 0 {
		if e.log.size = pages * pageSize; copied == pages {
			e.log.size = 0 // the next write starts it over
		}
	}
}

// advanceCheckpoint starts the log over if its copy has ended, or else begins
// a copy if one is wanted.
func (e *sqliteEngine) advanceCheckpoint(wanted bool) {
	select {
	case <-e.log.copied:
		if e.log.truncate && e.log.stuck && !e.log.pinned {
			e.restartLog(urgentWait)
		} else {
			e.restartLog(briefWait)
		}
	default:
		if wanted && e.log.copied == nil {
			e.log.copied = make(chan struct{})
			go e.copyLog(e.log.copied)
		}
	}
}

func (e *sqliteEngine) copyLog(done chan<- struct{}) {
	defer close(done)
	for range copyPasses {
		_, _ = e.copierPool.ExecContext(context.Background(), `PRAGMA wal_checkpoint(PASSIVE)`)
	}
}

func (e *sqliteEngine) awaitCopy() {
	if e.log.copied != nil {
		<-e.log.copied
		e.log.copied = nil
	}
}

// restartLog copies what is left of the log into the database, and has the next
// write begin at the log's start. If that fails, the log stays whole.
func (e *sqliteEngine) restartLog(wait time.Duration) {
	e.awaitCopy()
	mode := "RESTART"
	if e.log.truncate {
		mode = "TRUNCATE"
	}
	var busy, pages, copied int64
	_ = e.pragma(fmt.Sprintf(`busy_timeout = %d`, wait.Milliseconds()))
	err := e.pragma(`wal_checkpoint(`+mode+`)`, &busy, &pages, &copied)
	_ = e.pragma(`busy_timeout = 2000`)
	if err == nil && busy == 0 {
		e.log = logState{}
		return
	}
	e.log.pinned = err == nil && e.log.stuck && copied == e.log.stuckAt
	e.log.stuck, e.log.stuckAt = true, copied
}

// emptyLog copies the log into the database and cuts its file to nothing, now.
// If it cannot, upkeep keeps trying.
func (e *sqliteEngine) emptyLog() {
	e.log.truncate = true
	e.restartLog(urgentWait)
}

// pragma runs a PRAGMA on the writing connection, and scans its row into dest
// if that is given. SQLite compiles a PRAGMA anew for each run, so none is kept.
func (e *sqliteEngine) pragma(text string, dest ...any) error {
	if len(dest) > 0 {
		return classifySQLite(e.conn.QueryRowContext(context.Background(), `PRAGMA `+text).Scan(dest...))
	}
	_, err := e.conn.ExecContext(context.Background(), `PRAGMA `+text)
	return classifySQLite(err)
}
