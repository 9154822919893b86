package database

import (
	"math"
	"time"
)

const (
	// With valuesPerWord values in each word, the Bloom filter has about one false positive in thirty.
	valuesPerWord = 8
	minWords      = 1 << 17 // 1 MiB
	maxValues     = 1 << 27
	// scanStep keeps each read short, as a long one holds up checkpoints.
	scanStep = 4096
	// After each step, the scan sleeps scanRest times as long as the step took. Look-ups work without the filter, and
	// a node that has just started needs its processors for requests.
	scanRest = 4
)

// A bloom is a Bloom filter with each value's bits in one word.
type bloom struct {
	words  []uint64
	values int
}

func (b *bloom) locate(print uint64) (word *uint64, bits uint64) {
	for shift := 0; shift < 24; shift += 6 {
		bits |= 1 << (print >> shift % 64)
	}
	return &b.words[(print>>24)%uint64(len(b.words))], bits
}

func (b *bloom) add(print uint64) {
	if b != nil {
		word, bits := b.locate(print)
		*word |= bits
		b.values++
	}
}

// A keyFilter saves a query for most values that a DeferredIndex does not have, by a Bloom filter of those that it
// has. The index's mutex guards it. A nil keyFilter says of every value that it may be there.
type keyFilter struct {
	// whole has every stored value, or is nil. next is its successor, being filled.
	whole, next *bloom
	fullAt      int // values in whole
	building    bool
}

func (f *keyFilter) mayHave(print uint64) bool {
	if f == nil || f.whole == nil {
		return true
	}
	word, bits := f.whole.locate(print)
	return *word&bits == bits
}

func (f *keyFilter) add(print uint64) {
	if f != nil {
		f.whole.add(print)
		f.next.add(print)
	}
}

// needsBuilding reports true once for each new filter that is needed. Making one
// also rids it of the values that have been deleted.
func (f *keyFilter) needsBuilding() bool {
	if f == nil || f.building || f.whole != nil && f.whole.values < f.fullAt {
		return false
	}
	f.building = true
	return true
}

// buildFilter tries until it succeeds, or the database is closed.
func (x *DeferredIndex[K]) buildFilter() {
	for x.fillFilter() != nil && pause(x.db.ctx, time.Second) {
	}
}

func (x *DeferredIndex[K]) fillFilter() error {
	read := x.db.Read(x.db.ctx)
	values, err := All(read, Column[K], `SELECT value FROM `+x.Name+` ORDER BY value LIMIT ?`, scanStep)
	if err != nil {
		return err
	}
	next := &bloom{words: make([]uint64, max(minWords, 2*estimateValues(values)/valuesPerWord))}
	// From here on a value is either in memory now, added later, or found by the scan.
	x.mu.Lock()
	x.filter.next = next
	for _, shard := range x.shards {
		for print := range shard.byPrint {
			next.add(print)
		}
	}
	x.mu.Unlock()

	values, err = All(read, Column[K], `SELECT value FROM `+x.Name+` ORDER BY value LIMIT ?`, scanStep)
	for began := time.Now(); err == nil && len(values) > 0; {
		x.mu.Lock()
		for _, value := range values {
			next.add(fingerprint(value))
		}
		x.mu.Unlock()
		pause(x.db.ctx, scanRest*time.Since(began))
		began = time.Now()
		values, err = All(read, Column[K], `SELECT value FROM `+x.Name+` WHERE value > ? ORDER BY value LIMIT ?`, values[len(values)-1], scanStep)
	}
	if err == nil {
		x.mu.Lock()
		defer x.mu.Unlock()
		*x.filter = keyFilter{whole: next, fullAt: max(valuesPerWord*len(next.words), next.values*3/2)}
	}
	return err
}

// estimateValues estimates how many values an index has from its lowest ones. Hashes are spread evenly, so the
// part of the range that these cover is also their part of all values.
func estimateValues[K IndexKey](first []K) int {
	if len(first) < scanStep {
		return len(first)
	}
	reach := float64(fingerprint(first[len(first)-1])-fingerprint(first[0])+1) / math.MaxUint64
	return int(min(scanStep/reach, maxValues))
}
