package database

import (
	"encoding/binary"
	"math"
)

// A btreePage is a page of an SQLite table, other than the file's first page.
// In SQLite's file format it has a header, the offsets of its cells,
// unallocated space, and the cells.
type btreePage []byte

// The kinds of page. A WITHOUT ROWID table is stored as an index.
const (
	indexInterior = 2
	tableInterior = 5
	indexLeaf     = 10
	tableLeaf     = 13
)

// A subtree is a page and the pages below it. No row in it has a primary key
// that begins with more than lastKey.
type subtree struct{ page, lastKey int64 }

const noLastKey = math.MaxInt64

func (p btreePage) valid() bool { return p.isLeaf() || p[0] == indexInterior || p[0] == tableInterior }

func (p btreePage) isLeaf() bool { return p[0] == indexLeaf || p[0] == tableLeaf }

func (p btreePage) uint16At(offset int) int { return int(binary.BigEndian.Uint16(p[offset:])) }

func (p btreePage) cellCount() int { return p.uint16At(3) }

func (p btreePage) headerSize() int {
	if p.isLeaf() {
		return 8
	}
	return 12
}

// unallocated is the part of the page that SQLite never reads.
func (p btreePage) unallocated() []byte {
	firstCell := p.uint16At(5)
	if firstCell == 0 {
		firstCell = 1 << 16
	}
	return p[p.headerSize()+2*p.cellCount() : firstCell]
}

// appendChildren adds the page's subtrees, in key order. lastKey is the page's own.
func (p btreePage) appendChildren(to []subtree, lastKey int64) []subtree {
	if p.isLeaf() {
		return to
	}
	for i := range p.cellCount() {
		cell := p[p.uint16At(p.headerSize()+2*i):]
		// In an index this varint is the size of the record that follows it.
		key, record := readVarint(cell[4:])
		if p[0] == indexInterior {
			key = firstInteger(record)
		}
		to = append(to, subtree{int64(binary.BigEndian.Uint32(cell)), key})
	}
	return append(to, subtree{int64(binary.BigEndian.Uint32(p[8:])), lastKey})
}

// readVarint reads SQLite's variable-length integer: seven bits to a byte,
// highest first, and all eight of a ninth byte.
func readVarint(data []byte) (value int64, rest []byte) {
	for i := range 8 {
		if value = value<<7 | int64(data[i]&0x7f); data[i] < 0x80 {
			return value, data[i+1:]
		}
	}
	return value<<8 | int64(data[8]), data[9:]
}

// firstInteger returns a record's first column, which is an integer.
func firstInteger(record []byte) int64 {
	headerSize, types := readVarint(record)
	serialType, _ := readVarint(types)
	if serialType == 8 || serialType == 9 {
		return serialType - 8 // the constants 0 and 1
	}
	width := [...]int64{1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}[serialType]
	value := int64(int8(record[headerSize]))
	for _, b := range record[headerSize+1 : headerSize+width] {
		value = value<<8 | int64(b)
	}
	return value
}
