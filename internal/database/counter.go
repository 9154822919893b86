package database

import (
	"cmp"
	"maps"
	"slices"
)

// A Counter is a table of running totals. What a transaction adds to one row
// is summed and written once, just before the commit and in key order, so that
// nodes hold these rows briefly and cannot deadlock on them.
type Counter struct {
	// Upsert takes the keys, this node's shard, and an amount for each column.
	Upsert        string
	Keys, Columns int
}

type counterRow struct {
	counter *Counter
	a, b    int64
}

// Add adds n to a column of the counter's row with the keys a and b, as far as it has keys.
func (tx *Tx) Add(c *Counter, a, b int64, column int, n int64) {
	g, row := tx.group, counterRow{c, a, b}
	if g.failure != nil {
		return
	}
	if g.sums == nil {
		g.sums = map[counterRow][]int64{}
	}
	if g.sums[row] == nil {
		g.sums[row] = make([]int64, c.Columns)
	}
	g.sums[row][column] += n
	tx.job.writes++
}

// addSums adds more to sums, which may be nil, and returns the result.
func addSums(sums, more map[counterRow][]int64) map[counterRow][]int64 {
	if sums == nil {
		return more
	}
	for row, amounts := range more {
		for column, n := range sums[row] {
			amounts[column] += n
		}
		sums[row] = amounts
	}
	return sums
}

func (g *group) writeCounters() {
	rows := slices.SortedFunc(maps.Keys(g.sums), func(x, y counterRow) int {
		return cmp.Or(cmp.Compare(x.counter.Upsert, y.counter.Upsert), cmp.Compare(x.a, y.a), cmp.Compare(x.b, y.b))
	})
	for _, row := range rows {
		args := append(make([]any, 0, 3+row.counter.Columns), row.a, row.b)
		args = append(args[:row.counter.Keys], g.db.shard)
		for _, n := range g.sums[row] {
			args = append(args, n)
		}
		if g.failure == nil {
			g.note(g.session.exec(statement{query: row.counter.Upsert, args: args}))
		}
	}
}
