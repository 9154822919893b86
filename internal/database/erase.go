package database

import (
	"cmp"
	"fmt"
	"slices"
)

// nearPages is how many pages on each side of a row are cleared of its copies.
// SQLite moves a row only between pages that are next to each other, but later
// rows can come between those.
const nearPages = 32

// EraseSize is about the most that Erase writes beside the erased data itself.
const EraseSize = 512 << 10

// Erase runs change, which overwrites or deletes the rows of these tables whose
// primary key begins with one of the integer keys. What those rows held is gone from
// SQLite's files a few seconds after the commit, or else when the last reader
// that began before it has ended, or at the next start.
//
// On PostgreSQL it only runs change: nothing short of rewriting a whole table
// makes the server overwrite a row's old version.
func (tx *Tx) Erase(keys []int64, tables []string, change func()) error {
	e, ok := tx.group.db.engine.(*sqliteEngine)
	if !ok {
		change()
		return nil
	}
	// secure_delete is relaxed while the volume is nearly full. In that case checkSpace relaxes it again afterwards.
	if err := e.pragma(`secure_delete = ON`); err != nil {
		return err
	}
	change()
	for _, table := range tables {
		if err := clearNear(tx, table, keys); err != nil {
			return fmt.Errorf("erasing from %s: %w", table, err)
		}
	}
	tx.AfterCommit(func() { e.log.truncate = true })
	return nil
}

// clearNear zeroes the unallocated part of a table's pages around some keys, at
// each level of its b-tree. secure_delete zeroes a row where it is, but not the
// copies that were left there when SQLite rebuilt a page that had the row.
func clearNear(tx *Tx, table string, keys []int64) error {
	level := []subtree{{lastKey: noLastKey}}
	if err := tx.Get(`SELECT rootpage FROM sqlite_schema WHERE name = ?`, table).Scan(&level[0].page); err != nil {
		return err
	}
	for len(level) > 0 {
		var below []subtree
		for _, tree := range level {
			var page btreePage
			if err := tx.Get(`SELECT data FROM sqlite_dbpage WHERE pgno = ?`, tree.page).Scan((*[]byte)(&page)); err != nil {
				return err
			}
			if !page.valid() {
				return fmt.Errorf("page %d is not part of a b-tree", tree.page)
			}
			if gap := page.unallocated(); slices.ContainsFunc(gap, func(b byte) bool { return b != 0 }) {
				clear(gap)
				tx.Exec(`UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?`, []byte(page), tree.page)
			}
			below = page.appendChildren(below, tree.lastKey)
		}
		level = around(below, keys)
	}
	return nil
}

// around returns, in their order, the subtrees that may have one of the keys, and nearPages on each side.
func around(level []subtree, keys []int64) (found []subtree) {
	near := make([]bool, len(level))
	for _, key := range keys {
		first, _ := slices.BinarySearchFunc(level, key, func(tree subtree, key int64) int { return cmp.Compare(tree.lastKey, key) })
		last := first
		for last < len(level) && level[last].lastKey == key {
			last++
		}
		for i := max(first-nearPages, 0); i < min(last+1+nearPages, len(level)); i++ {
			near[i] = true
		}
	}
	for i, tree := range level {
		if near[i] {
			found = append(found, tree)
		}
	}
	return found
}
