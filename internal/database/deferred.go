package database

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

const (
	// indexEvery is the time between two batches of index entries, measured by the timestamps in the rows' ids. All
	// other writes wait for a batch, so batches are frequent and small.
	indexEvery = 32 * time.Millisecond
	// A row stays unindexed for about indexEvery times the number of shards. Hashes have more shards than ids, and so
	// wait longer: they are spread over the whole index, so more have to gather before several fall on the same page.
	hashShards, idShards = 256, 8
	// loadWait is the longest that reading an index's newest rows holds up a start.
	loadWait = time.Second
	// passEvery is how often Pass advances indexed_up_to, the stored id up to which all rows are in the index.
	passEvery = time.Second
)

// An IndexKey is an id or a hash of at least 8 bytes.
type IndexKey interface{ int64 | []byte }

// IndexOptions describe a DeferredIndex.
type IndexOptions struct {
	// Table has a primary key "id" that is a timeid.ID, and Column may be NULL.
	Table, Column string
	// Name is that of the SQLite table (value, id) that holds the index, and of
	// its row in deferred_indexes. A trigger removes the entries of deleted rows.
	Name string
	// Hashes says that the values are spread evenly, and mostly new when looked up.
	Hashes bool
}

// A DeferredIndex finds a table's rows by a column whose values arrive in no order.
//
// Each such value falls on another page of an index, so entering them as they
// came would be most of what a commit writes. On SQLite they are entered later,
// many at a time. Until then they are in memory, and after a restart they are
// read back from the table's newest rows. PostgreSQL keeps an ordinary index on
// (column, id), and the methods here only spell the queries for it.
type DeferredIndex[K IndexKey] struct {
	IndexOptions
	db *DB

	mu sync.Mutex
	// shards has the rows that may not be in the index table yet, divided by value. It is nil until load. A batch
	// writes one shard, whose values lie together, so it touches few of the index's pages.
	shards []unindexed
	// newest is the id of the row that triggered the last batch. It can be ahead of what is stored, after a rollback.
	newest timeid.ID
	// entering is set while the open transaction has written a batch. A second batch would advance indexed_up_to past
	// the rows of the first, which may yet be rolled back.
	entering bool
	added    int        // rows since the last batch
	filter   *keyFilter // nil without Hashes
}

// NewDeferredIndex returns an index. On SQLite, every row that is inserted with
// a value must be passed to Add.
//
// It reads the rows that the last process left unindexed, so that the first write need not
// wait for that. If that takes longer than loadWait, or fails, the first use finishes it.
func NewDeferredIndex[K IndexKey](db *DB, o IndexOptions) *DeferredIndex[K] {
	x := &DeferredIndex[K]{IndexOptions: o, db: db}
	if !db.shared {
		loading, loaded := context.WithTimeout(db.ctx, loadWait)
		db.background.Go(func() {
			defer loaded()
			x.mu.Lock()
			defer x.mu.Unlock()
			_ = x.load()
		})
		<-loading.Done()
	}
	return x
}

func fingerprint[K IndexKey](value K) uint64 {
	if hash, ok := any(value).([]byte); ok {
		return binary.BigEndian.Uint64(hash)
	}
	return uint64(any(value).(int64))
}

func (x *DeferredIndex[K]) shard(print uint64) *unindexed {
	if x.Hashes {
		return &x.shards[print>>56] // a range of values, and so of the index's pages
	}
	return &x.shards[print%idShards]
}

// load reads what the last process left unindexed. The caller holds mu.
func (x *DeferredIndex[K]) load() error {
	if x.shards != nil {
		return nil
	}
	q := x.db.Read(x.db.ctx) // a transaction would hide what it deleted, and may be undone
	if err := q.Get(`SELECT indexed_up_to FROM deferred_indexes WHERE name = ?`, x.Name).Scan(&x.newest); err != nil {
		return err
	}
	if x.shards = make([]unindexed, idShards); x.Hashes {
		x.shards = make([]unindexed, hashShards)
	}
	err := q.Query(`SELECT id, `+x.Column+` FROM `+x.Table+` WHERE id > ? AND `+x.Column+` IS NOT NULL ORDER BY id`, func(r Row) error {
		var id timeid.ID
		var value K
		if err := r.Scan(&id, &value); err != nil {
			return err
		}
		x.shard(fingerprint(value)).add(fingerprint(value), id)
		return nil
	}, x.newest)
	if err != nil {
		x.shards = nil
	} else if x.Hashes {
		x.filter = &keyFilter{}
	}
	return err
}

// Add notes a row that tx has inserted.
func (x *DeferredIndex[K]) Add(tx *Tx, value K, id timeid.ID) error {
	if x.db.shared {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if err := x.load(); err != nil {
		return err
	}
	print := fingerprint(value)
	x.shard(print).add(print, id)
	x.filter.add(print)
	x.added++
	tx.AfterUndo(func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.shard(print).remove(print, id)
	})
	// After a restart, load reads only the rows above indexed_up_to. So a row whose id is older than the last batch,
	// as when the clock was set back, is written to the index at once.
	if id <= x.newest {
		x.enter(tx, x.shard(print), []timeid.ID{id})
	} else if !x.entering && id.Time().Sub(x.newest.Time()) >= indexEvery {
		x.enterOldestShards(tx, id)
	}
	return nil
}

// Pass notes a row that tx has inserted with NULL in the column. It keeps indexed_up_to advancing. Otherwise each
// start would read all the rows since the last one that had a value.
func (x *DeferredIndex[K]) Pass(tx *Tx, id timeid.ID) {
	if x.db.shared || !x.mu.TryLock() { // a load may be under way, and no write needs to wait for it
		return
	}
	defer x.mu.Unlock()
	if x.shards != nil && !x.entering && id.Time().Sub(x.newest.Time()) >= passEvery {
		x.enterOldestShards(tx, id)
	}
}

// enterOldestShards writes the shard that has waited longest to the index. If transactions are long, one shard for
// each would not keep up. So it goes on to other shards that are overdue, until it has written as many rows as
// were added since the last batch.
func (x *DeferredIndex[K]) enterOldestShards(tx *Tx, newest timeid.ID) {
	overdue := timeid.FirstAt(newest.Time().Add(-indexEvery * time.Duration(len(x.shards))))
	var entered []*unindexed
	next := x.oldestShard(nil)
	for next != nil && (entered == nil || x.added > 0 && next.least() < overdue) {
		ids := next.ids()
		x.enter(tx, next, ids)
		x.added, entered = x.added-len(ids), append(entered, next)
		next = x.oldestShard(entered)
	}
	indexedUpTo := newest
	if next != nil {
		indexedUpTo = min(newest, next.least()-1)
	}
	x.newest, x.entering, x.added = newest, true, 0
	ended := func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.entering = false
	}
	tx.AfterCommit(ended)
	tx.AfterUndo(ended)
	tx.Exec(`UPDATE deferred_indexes SET indexed_up_to = ? WHERE name = ?`, indexedUpTo, x.Name)
}

// oldestShard returns the shard with the oldest row, apart from some. It returns nil if all the others are empty.
func (x *DeferredIndex[K]) oldestShard(except []*unindexed) (oldest *unindexed) {
	least := timeid.Max
	for i := range x.shards {
		if shard := &x.shards[i]; shard.least() < least && !slices.Contains(except, shard) {
			oldest, least = shard, shard.least()
		}
	}
	return oldest
}

func (x *DeferredIndex[K]) enter(tx *Tx, from *unindexed, ids []timeid.ID) {
	slices.Sort(ids)
	tx.Exec(`INSERT OR IGNORE INTO `+x.Name+` (value, id) SELECT `+x.Column+`, id FROM `+x.Table+`
		WHERE `+x.Column+` IS NOT NULL AND `+x.db.In("id"), List(x.db, ids))
	tx.AfterCommit(func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		from.removeAll(ids)
	})
}

// A Range is the ids from one to before another, and how many of them are wanted.
type Range struct {
	From, Until timeid.ID
	// Limit takes the first, or with Descending the last. 0 takes all.
	Limit      int
	Descending bool
}

// AllIDs is the Range that leaves nothing out.
var AllIDs = Range{Until: timeid.Max}

// Find returns a query, with its arguments, for the column "id" of the rows in
// a range that have a value. Its rows come in no order, may repeat, and may be
// more than the limit. The query is "" if there certainly are none.
func (x *DeferredIndex[K]) Find(value K, r Range) (query string, args []any, err error) {
	order, limit := ` ORDER BY id`, ``
	if r.Descending {
		order += ` DESC`
	}
	args = []any{value, r.From, r.Until}
	if r.Limit > 0 {
		limit, args = ` LIMIT ?`, append(args, r.Limit)
	}
	if x.db.shared {
		// Given a plain "=", PostgreSQL may read the table in the order of its ids.
		equals := ` = ?`
		if id, ok := any(value).(int64); ok {
			equals, args[0] = ` = ANY(?::text::bigint[])`, List(x.db, []int64{id})
		}
		order = ` ORDER BY ` + x.Column + order[len(` ORDER BY id`):] + `,` + order[len(` ORDER BY`):]
		return `SELECT id FROM ` + x.Table + ` WHERE ` + x.Column + equals + ` AND id >= ? AND id < ?` + order + limit, args, nil
	}
	// Memory is read before the query runs, so a row that is entered in between is not missed.
	recent, possible, err := x.recent(fingerprint(value), r)
	if err != nil || !possible {
		return "", nil, err
	}
	return `SELECT id FROM (SELECT id FROM ` + x.Name + ` WHERE value = ? AND id >= ? AND id < ?` + order + limit + `)
		UNION ALL SELECT id FROM ` + x.Table + ` WHERE ` + x.db.In("id") + ` AND ` + x.Column + ` = ?`, append(args, List(x.db, recent), value), nil
}

// recent returns the unindexed rows that may have a value, and whether any row can have it.
func (x *DeferredIndex[K]) recent(print uint64, r Range) (ids []timeid.ID, possible bool, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if err := x.load(); err != nil {
		return nil, false, err
	}
	if x.filter.needsBuilding() {
		x.db.background.Go(x.buildFilter)
	}
	for _, id := range x.shard(print).byPrint[print] {
		if r.From <= id && id < r.Until {
			ids = append(ids, id)
		}
	}
	return ids, x.filter.mayHave(print), nil
}

// unindexed has the rows of one shard, by the fingerprint of their value. A row
// may have lost its value since, or be gone.
type unindexed struct {
	byPrint map[uint64][]timeid.ID
	// from is at or below the least id in byPrint.
	from timeid.ID
}

func (u *unindexed) least() timeid.ID {
	if len(u.byPrint) == 0 {
		return timeid.Max
	}
	return u.from
}

func (u *unindexed) add(print uint64, id timeid.ID) {
	if u.from = min(u.least(), id); u.byPrint == nil {
		u.byPrint = map[uint64][]timeid.ID{}
	}
	u.byPrint[print] = append(u.byPrint[print], id)
}

func (u *unindexed) remove(print uint64, id timeid.ID) {
	if rest := slices.DeleteFunc(u.byPrint[print], func(other timeid.ID) bool { return other == id }); len(rest) > 0 {
		u.byPrint[print] = rest
	} else {
		delete(u.byPrint, print)
	}
}

// removeAll removes the rows with these ids, which must be sorted.
func (u *unindexed) removeAll(entered []timeid.ID) {
	before := u.byPrint
	*u = unindexed{}
	for print, ids := range before {
		for _, id := range ids {
			if _, found := slices.BinarySearch(entered, id); !found {
				u.add(print, id)
			}
		}
	}
}

func (u *unindexed) ids() (all []timeid.ID) {
	for _, ids := range u.byPrint {
		all = append(all, ids...)
	}
	return all
}
