// Package timeid makes the ids of stored things, which sort by the time of their making.
package timeid

import (
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"time"
)

// An ID names a stored thing, such as a message or a receipt. Its upper
// bits are the milliseconds of its making, so ids sort by time. The rest is
// random, and the store refuses the rare repeat.
type ID int64

const (
	idEpoch      = 1767225600000 // 2026 began, in Unix milliseconds
	idRandomBits = 22
	idDigits     = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

	// Length is that of an id's public form, without its prefix.
	Length = 11
	// Max is above every id.
	Max ID = math.MaxInt64
)

var lastID struct {
	sync.Mutex
	ID
}

// New returns an id of the present time.
func New() ID {
	lastID.Lock()
	defer lastID.Unlock()
	first := min(FirstAt(time.Now()), Max-1<<idRandomBits)
	if lastID.ID>>idRandomBits == first>>idRandomBits {
		lastID.ID++
	} else {
		lastID.ID = first + 1 + rand.N[ID](1<<(idRandomBits-1))
	}
	return lastID.ID
}

// NewAbove returns an id above floor: that of New if it is, and otherwise one a little above floor.
func NewAbove(floor ID) ID {
	if id := New(); id > floor {
		return id
	}
	return floor + 1 + rand.N[ID](1<<12) // the maker of floor may go on to floor+1
}

// FirstAt returns the bound between the ids made before t and the others.
func FirstAt(t time.Time) ID {
	millis := max(t.UnixMilli()-idEpoch, 0)
	if millis > int64(Max>>idRandomBits) {
		return Max
	}
	return ID(millis << idRandomBits)
}

// Time returns when the id was made.
func (id ID) Time() time.Time { return time.UnixMilli(int64(id>>idRandomBits) + idEpoch).UTC() }

// A Prefix says what kind of thing an id names, in its public form.
type Prefix string

// Format returns the public form of an id. These sort as the ids do.
func (p Prefix) Format(id ID) string {
	var digits [Length]byte
	for i := Length - 1; i >= 0; i-- {
		digits[i] = idDigits[id%ID(len(idDigits))]
		id /= ID(len(idDigits))
	}
	return string(p) + string(digits[:])
}

// Parse is the inverse of Format. It returns 0 for any other text.
func (p Prefix) Parse(text string) (id ID) {
	digits, ok := strings.CutPrefix(text, string(p))
	if !ok || len(digits) != Length {
		return 0
	}
	for _, c := range []byte(digits) {
		digit := ID(strings.IndexByte(idDigits, c))
		if digit < 0 || id > (Max-digit)/ID(len(idDigits)) {
			return 0
		}
		id = id*ID(len(idDigits)) + digit
	}
	return id
}
