package database

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// A Counter is a table of running totals. What a transaction adds to one row
// is summed and written once, just before the commit and in key order, so that
// nodes hold these rows briefly and cannot deadlock on them.
type Counter struct {
	table        string
	keys, totals int
	upsert       *Bulk
}

// NewCounter returns the Counter of a table. Its primary key is the columns in keys (at most two) and then
// "shard", and totals are the columns that are added to. Each node adds to one shard, so a total is the sum of its
// shards.
func NewCounter(table string, keys []string, totals ...string) *Counter {
	key := strings.Join(append(slices.Clone(keys), "shard"), ", ")
	sums := make([]string, len(totals))
	for i, total := range totals {
		sums[i] = total + ` = ` + table + `.` + total + ` + excluded.` + total
	}
	return &Counter{table, len(keys), len(totals),
		BulkInsert(table, key+", "+strings.Join(totals, ", "), `ON CONFLICT (`+key+`) DO UPDATE SET `+strings.Join(sums, ", "))}
}

type counterRow struct {
	counter *Counter
	a, b    int64
}

// Add adds n to one of the totals in the counter's row with the keys a and b.
// A key that the counter does not have is 0.
func (tx *Tx) Add(c *Counter, a, b int64, total int, n int64) {
	g, row := tx.group, counterRow{c, a, b}
	if g.failure != nil {
		return
	}
	if g.sums == nil {
		g.sums = map[counterRow][]int64{}
	}
	amounts := g.sums[row]
	if amounts == nil {
		amounts = make([]int64, c.totals)
		g.sums[row] = amounts
	}
	amounts[total] += n
	tx.job.writes++
}

// addSums adds more to sums, which may be nil, and returns the result.
func addSums(sums, more map[counterRow][]int64) map[counterRow][]int64 {
	if sums == nil {
		return more
	}
	for row, amounts := range more {
		for total, n := range sums[row] {
			amounts[total] += n
		}
		sums[row] = amounts
	}
	return sums
}

func (g *group) writeCounters() {
	sorted := slices.SortedFunc(maps.Keys(g.sums), func(x, y counterRow) int {
		return cmp.Or(cmp.Compare(x.counter.table, y.counter.table), cmp.Compare(x.a, y.a), cmp.Compare(x.b, y.b))
	})
	for _, row := range sorted {
		rows := g.rowsOf(row.counter.upsert)
		if rows == nil {
			rows = &bulkRows{bulk: row.counter.upsert}
			g.bulks = append(g.bulks, rows)
		}
		rows.values = append(append(rows.values, []any{row.a, row.b}[:row.counter.keys]...), g.db.shard)
		for _, n := range g.sums[row] {
			rows.values = append(rows.values, n)
		}
	}
	g.sendBulks()
}
