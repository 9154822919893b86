package database

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/caddywebhooks/caddy-webhooks/internal/diskspace"
)

// ErrFull is the refusal of new work by a store whose volume is nearly full.
var ErrFull = fmt.Errorf("%w: its volume is nearly full", ErrUnavailable)

// The bounds of the reserve, which is otherwise a quarter of the capacity.
const minReserve, maxReserve = 4 << 20, 256 << 20

// freeSpace is replaced by tests.
var freeSpace = diskspace.Free

// space is the disk usage of an SQLite database and the free space on its volume, in bytes.
//
// Even to delete, SQLite has to write its log, and then to grow the file by all
// that the log adds. So a store that took the last byte could never give one
// back. It keeps a reserve instead, and gives things up as that is used:
//
//	room below the reserve    new work is refused
//	below a half of it        history is left out
//	at three eighths of it    the file grows only for the audit entries of changes
//	at 11/32 of it            the file may not grow; the rest is for the log
type space struct {
	free           int64 // on the volume
	file, logFile  int64 // the sizes of the two files
	used, unused   int64 // the database's pages that hold data, and its free ones
	autoVacuumIsOn bool
}

// capacity is what the store's files could take together.
func (s space) capacity() int64 { return s.free + s.file + s.logFile }

func (s space) reserve() int64 { return min(max(s.capacity()/4, minReserve), maxReserve) }

func (s space) logLimit() int64 { return min(s.reserve()/4, maxLogSize) }

// room is the capacity that holds no data, and no log beyond the log's limit.
func (s space) room() int64 { return s.capacity() - s.used - max(s.logFile-s.logLimit(), 0) }

// missing is how much more free space a checkpoint needs to copy the log into the file. Thanks to the reserve it
// is 0, unless another program has filled the volume.
func (s space) missing() int64 { return max(s.used+s.unused-s.file-s.free, 0) }

func (s space) low() bool { return s.room() < s.reserve() || s.missing() > 0 }

// refusal is the error for new work that is not admitted.
func (s space) refusal() error {
	if s.missing() > 0 {
		return fmt.Errorf("%w: make %d MiB of room on it, so that the write-ahead log can be copied into the database", ErrFull, s.missing()>>20+1)
	}
	return fmt.Errorf("%w: new work is refused until data has been removed, or the volume has grown", ErrFull)
}

// takesHistory reports whether history of this size may be stored. As pages are not filled, it counts twice.
func (s space) takesHistory(bytes int64) bool { return s.room()-2*bytes >= s.reserve()/2 }

// admits reports whether new data of this size may be stored. For a while it is
// in both the log and the file, and for that it may dip into the reserve.
func (s space) admits(bytes int64) bool { return !s.low() && s.room()-2*bytes >= s.reserve()*3/4 }

// maxPages is the most pages that the file may have. It leaves three eighths of the reserve free.
func (s space) maxPages() int64 { return s.pagesLeaving(s.reserve() * 3 / 8) }

// maxPagesForAudit is maxPages for audit entries, which may take a further 1/32 of the reserve.
func (s space) maxPagesForAudit() int64 { return s.pagesLeaving(s.reserve() * 11 / 32) }

func (s space) pagesLeaving(free int64) int64 {
	const sqliteMost = math.MaxUint32 - 1
	return min(max((s.capacity()-free)/pageSize, 1), sqliteMost)
}

// withAuditRoom runs write, which stores the audit entry of a change, with the file's limit raised to
// maxPagesForAudit. Without that, a delete could fail on a full volume, where it is needed most.
func (tx *Tx) withAuditRoom(write func(*Tx) error) error {
	e, ok := tx.group.db.engine.(*sqliteEngine)
	if !ok || !e.space.low() {
		return write(tx)
	}
	if err := tx.Flush(); err != nil { // rows that are held back must keep to the usual limit
		return err
	}
	e.limitPages(e.space.maxPagesForAudit())
	defer e.limitPages(e.space.maxPages())
	if err := write(tx); err != nil {
		return err
	}
	return tx.Flush()
}

// limitPages sets how many pages the file may grow to. SQLite never sets the limit below the present size.
func (e *sqliteEngine) limitPages(pages int64) {
	_ = e.pragma(fmt.Sprintf(`max_page_count = %d`, pages))
}

func (e *sqliteEngine) measure() (s space, err error) {
	const incremental = 2
	var pages, unused, mode int64
	err = e.conn.QueryRowContext(context.Background(), `SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_auto_vacuum`).
		Scan(&pages, &unused, &mode)
	if err != nil {
		return s, err
	}
	s = space{file: fileSize(e.path), logFile: fileSize(e.path + "-wal"),
		used: (pages - unused) * pageSize, unused: unused * pageSize, autoVacuumIsOn: mode == incremental}
	if s.free, err = freeSpace(filepath.Dir(e.path)); err != nil {
		s.free = math.MaxInt64 / 2 // a volume that will not tell is no reason to refuse work
	}
	return s, nil
}

func fileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// checkSpace measures the space anew, and sets SQLite's limits by it.
func (e *sqliteEngine) checkSpace() {
	s, err := e.measure()
	if err != nil {
		return
	}
	e.space, e.unmeasured = s, 0
	e.sharedSpace.Store(&s)
	// On a small volume the log's file may not stay as long as it once was.
	e.log.truncate = e.log.truncate || s.logLimit() < maxLogSize && s.logFile > s.logLimit()*3/2
	e.limitPages(s.maxPages())
	// Zeroing a freed page takes a page of log. While there is no room for that,
	// vacuum.go cuts such pages off the file instead.
	if s.low() {
		_ = e.pragma(`secure_delete = FAST`)
	} else {
		_ = e.pragma(`secure_delete = ON`)
	}
}

// Admit is called before a write stores new work of about this size. It returns
// ErrFull if that would take the room which is kept for the work already stored.
// PostgreSQL does not tell how much room it has, and admits everything.
func (tx *Tx) Admit(bytes int) error {
	e, ok := tx.group.db.engine.(*sqliteEngine)
	if !ok {
		return nil
	}
	if !e.space.admits(e.admitted + int64(bytes)) {
		return e.space.refusal()
	}
	e.admitted += int64(bytes)
	return nil
}

// HasRoomForHistory reports whether there is room for a row of history, such as an attempt, with a value of about
// this size. If not, the caller leaves the row out, so that the room remains for finishing stored work.
func (tx *Tx) HasRoomForHistory(bytes int) bool {
	const rowBytes = 256
	e, ok := tx.group.db.engine.(*sqliteEngine)
	if !ok {
		return true
	}
	// What this transaction has already admitted counts too, because its history alone could take the file to its
	// limit.
	if !e.space.takesHistory(e.admitted + int64(bytes) + rowBytes) {
		return false
	}
	e.admitted += int64(bytes) + rowBytes
	return true
}
