package database

import (
	"bytes"
	"database/sql"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/diskspace"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// volumes has the *volume that some directories pretend to be.
var volumes sync.Map

// A volume stops no write, but notes if its files were ever too large for it.
type volume struct {
	size     atomic.Int64
	overfull atomic.Bool
}

func init() {
	freeSpace = func(dir string) (int64, error) {
		found, ok := volumes.Load(dir)
		if !ok {
			return diskspace.Free(dir)
		}
		v, path := found.(*volume), filepath.Join(dir, "test.db")
		free := v.size.Load() - fileSize(path) - fileSize(path+"-wal")
		if free < 0 {
			v.overfull.Store(true)
		}
		return max(free, 0), nil
	}
}

func newVolume(t *testing.T, size int64) (v *volume, dir string) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	v = new(volume)
	v.size.Store(size)
	volumes.Store(dir, v)
	t.Cleanup(func() {
		if v.overfull.Load() {
			t.Error("the files outgrew their volume")
		}
	})
	return v, dir
}

// fill adds items from several goroutines until each is refused.
func (f *fileFixture) fill(body []byte) {
	var writers sync.WaitGroup
	for range 16 {
		writers.Go(func() {
			var err error
			for tries := 0; err == nil && tries < 1000; tries++ {
				err = f.add(body)
			}
			if !errors.Is(err, ErrFull) {
				f.t.Errorf("filling the volume ended with %v", err)
			}
		})
	}
	writers.Wait()
}

func (f *fileFixture) awaitRecovery(size int64) {
	f.t.Helper()
	testrig.Eventually(f.t, "the files to shrink", func() bool { return f.size() < size && f.Ping(f.t.Context()) == nil })
	f.ok(f.add(make([]byte, 1<<20)))
	f.checkIntegrity()
}

func TestAFullVolumeRefusesNewWorkAndRecoversByDeleting(t *testing.T) {
	t.Parallel()
	const size = 24 << 20
	_, dir := newVolume(t, size)
	f := openFixture(t, dir)
	f.fill(make([]byte, 256<<10))
	if stored := f.count(`items`) * 256 << 10; stored < size*2/3 || !errors.Is(f.Ping(t.Context()), ErrFull) {
		t.Fatalf("%d MiB of %d were stored, and Ping gives %v", stored>>20, size>>20, f.Ping(t.Context()))
	}

	// Other writes go on into the reserve, but never into the log's part of it.
	var err error
	history := map[bool]int{}
	for n := 0; err == nil && n < 1000; n++ {
		err = f.Write(t.Context(), func(tx *Tx) error {
			history[tx.HasRoomForHistory(50000)]++
			tx.Exec(`INSERT INTO notes VALUES (1, ?, zeroblob(50000))`, n)
			return nil
		})
	}
	if !errors.Is(err, ErrUnavailable) || history[true] == 0 || history[false] == 0 {
		t.Fatalf("the writes ended with %v, and had room for history: %v", err, history)
	}

	f.ok(f.exec(0, `DELETE FROM notes`))
	f.ok(f.exec(0, `DELETE FROM items WHERE id % 10 > 0`))
	f.awaitRecovery(size / 4)
}

func TestHistoryInLargeTransactionsNeverFillsTheFile(t *testing.T) {
	t.Parallel()
	_, dir := newVolume(t, 24<<20)
	f := openFixture(t, dir)
	f.fill(make([]byte, 256<<10))
	for n, stored := 0, -1; stored != 0; {
		f.ok(f.Write(t.Context(), func(tx *Tx) error {
			for stored = 0; stored < 1000 && tx.HasRoomForHistory(4096); stored++ {
				n++
				tx.Exec(`INSERT INTO notes VALUES (1, ?, zeroblob(4096))`, n)
			}
			return nil
		}))
	}
	if f.count(`notes`) == 0 {
		t.Error("no history was stored")
	}
}

func TestNewWorkIsAdmittedAgainWhenTheVolumeGrows(t *testing.T) {
	t.Parallel()
	v, dir := newVolume(t, 8<<20)
	f := openFixture(t, dir)
	f.fill(make([]byte, 64<<10))
	v.size.Store(64 << 20)
	f.awaitRecovery(64 << 20)
}

func TestALongReadDoesNotLetTheLogFillTheVolume(t *testing.T) {
	t.Parallel()
	_, dir := newVolume(t, 16<<20)
	f := openFixture(t, dir)
	endBackup := f.beginBackup()
	var err error
	for n := 0; err == nil && n < 1000; n++ {
		err = f.exec(100<<10, `INSERT OR REPLACE INTO items VALUES (1, ?)`, bytes.Repeat([]byte{byte(n)}, 100<<10))
	}
	if !errors.Is(err, ErrFull) {
		t.Fatalf("the writes ended with %v", err)
	}
	endBackup()
	f.awaitRecovery(2 << 20)
}

func TestFreedSpaceGoesBackToAVolumeThatHasPlenty(t *testing.T) {
	t.Parallel()
	f := openFixture(t, t.TempDir())
	for range 12 {
		f.ok(f.add(make([]byte, 1<<20)))
	}
	f.ok(f.exec(0, `DELETE FROM items WHERE id < 12`))
	f.awaitRecovery(2 << 20)
}

// writePlainFile makes a database as SQLite's defaults do, with no auto_vacuum and no secure_delete.
func writePlainFile(t *testing.T, dir string, statements string, args ...any) {
	t.Helper()
	pool, err := sql.Open("sqlite", sqliteDSN(filepath.Join(dir, "test.db"), []string{"journal_mode(WAL)"}))
	if err == nil {
		_, err = pool.Exec(fixtureTables+";"+statements, args...)
	}
	if err := errors.Join(err, pool.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestAFileWithoutAutoVacuumIsRewrittenAtTheStart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writePlainFile(t, dir, `INSERT INTO items VALUES (1, ?), (2, 'kept'); UPDATE items SET body = NULL WHERE id = 1`,
		bytes.Repeat([]byte("private"), 1<<20))
	if f := openFixture(t, dir); f.size() > 1<<20 || f.holds("private") || f.count(`items`) != 2 {
		t.Errorf("the files have %d bytes, still hold what was erased, or lost a row", f.size())
	}
}

func TestAFullFileWithoutAutoVacuumRecoversByDeleting(t *testing.T) {
	t.Parallel()
	const size = 20 << 20
	_, dir := newVolume(t, size)
	writePlainFile(t, dir, `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 18)
		INSERT INTO items SELECT i, zeroblob(1000000) FROM n`)
	f := openFixture(t, dir)
	if err := f.add([]byte("new")); !errors.Is(err, ErrFull) {
		t.Fatalf("new work got %v", err)
	}
	f.ok(f.exec(0, `DELETE FROM items; INSERT INTO items VALUES (1, 'kept')`))
	f.awaitRecovery(size / 4)
}

func TestARefusalSaysHowMuchRoomTheLogNeeds(t *testing.T) {
	full := space{file: 10 << 20, logFile: 30 << 20, used: 1 << 20, unused: 34 << 20}
	if err := full.refusal(); !full.low() || !errors.Is(err, ErrFull) || !strings.Contains(err.Error(), "26 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestADeleteOnAFullVolumeHasRoomForItsAuditEntry(t *testing.T) {
	t.Parallel()
	_, dir := newVolume(t, 8<<20)
	f := openFixture(t, dir)
	f.ok(f.exec(0, `INSERT INTO items VALUES (-1, 'a row whose deletion frees no page')`))
	f.fill(make([]byte, 64<<10))
	const addPage = `INSERT INTO items (body) VALUES (zeroblob(4000))`
	for n := 0; f.exec(0, addPage) == nil; n++ {
		if n > 2000 {
			t.Fatal("the file never stopped growing")
		}
	}

	audited := WithCompanion(t.Context(), func(tx *Tx) error {
		tx.Exec(`INSERT INTO notes VALUES (1, 1, zeroblob(10000))`)
		return nil
	})
	f.ok(f.Write(audited, func(tx *Tx) error {
		tx.Exec(`DELETE FROM items WHERE id = -1`)
		return nil
	}))
	if f.count(`notes`) != 1 {
		t.Error("the audit entry was not stored")
	}
	if err := f.exec(0, addPage); !errors.Is(err, ErrUnavailable) {
		t.Errorf("a write that is no audit entry got %v", err)
	}
}
