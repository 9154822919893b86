package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

const (
	// MaxExamined is how many rows one page looks at, for a filter that no index serves.
	MaxExamined = 5000
	// MaxPageBytes ends a page early, once its payloads add up to this much.
	MaxPageBytes = 8 << 20

	examinedAtOnce = 500
	// backwards begins an iterator that leads to the page before.
	backwards = "~"
)

// ErrIterator is for an iterator that no page of this list gave.
var ErrIterator = errors.New("unknown iterator")

// An Order is the direction of a list. The zero value is the list's own: newest
// first, except for a message's deliveries and for event types.
type Order string

// The orders.
const (
	Ascending  Order = "ascending"
	Descending Order = "descending"
)

// A Page asks for part of a list.
type Page struct {
	Limit int
	// Iterator is the Next or Previous of another page, or empty for the first.
	Iterator string
	Order    Order
}

// A List is one page. It may be short, or empty, without being Done.
type List[T any] struct {
	Items          []T
	Next, Previous string
	// Done reports that nothing follows, in the direction that the iterator led.
	Done bool
}

// A Window is a span of time, without its ends. Either may be zero.
type Window struct{ After, Before time.Time }

// ids returns the ids made within the window, from the first to before the second.
func (w Window) ids() (from, until outbound.ID) {
	until = outbound.MaxID
	if !w.After.IsZero() {
		from = outbound.FirstIDAt(w.After.Add(time.Millisecond))
	}
	if !w.Before.IsZero() {
		until = outbound.FirstIDAt(w.Before.Add(time.Millisecond - 1))
	}
	return from, until
}

// Has reports whether an id was made within the window.
func (w Window) Has(id outbound.ID) bool {
	from, until := w.ids()
	return from <= id && id < until
}

// A cursor is a place in an index, and a direction.
type cursor struct {
	past       string // the key of the last row seen; empty at the start
	descending bool
}

// orderBy ends a query whose last parameter is a limit.
func (c cursor) orderBy(columns ...string) string {
	direction := " ASC"
	if c.descending {
		direction = " DESC"
	}
	return " ORDER BY " + strings.Join(columns, direction+", ") + direction + " LIMIT ?"
}

// A span is the ids from one to before another, and a direction.
type span struct {
	cursor
	from, until outbound.ID
}

// A listing describes a list to walk.
type listing[T any] struct {
	order Order
	key   func(T) string
	// fetch returns the next n rows, or fewer at the end.
	fetch func(c cursor, n int) ([]T, error)
	// keep may be nil.
	keep func(T) bool
	// A page ends once the bytes of its items add up to maxBytes. bytes may be nil.
	bytes    func(T) int
	maxBytes int
}

// byID describes a list of what was made within a window, newest first. fetch
// may return several ranges of an index one after another, with n rows of each.
func byID[T any](prefix outbound.Prefix, w Window, id func(T) outbound.ID, fetch func(at span, n int) ([]T, error)) listing[T] {
	return listing[T]{
		order: Descending,
		key:   func(row T) string { return prefix.Format(id(row)) },
		fetch: func(c cursor, n int) ([]T, error) {
			at := span{cursor: c}
			at.from, at.until = w.ids()
			switch past := prefix.Parse(c.past); {
			case c.past == "":
			case past == 0 || past == outbound.MaxID:
				return nil, ErrIterator
			case c.descending:
				at.until = min(at.until, past)
			default:
				at.from = max(at.from, past+1)
			}
			rows, err := fetch(at, n)
			slices.SortFunc(rows, func(a, b T) int { return cmp.Compare(id(a), id(b)) })
			if c.descending {
				slices.Reverse(rows)
			}
			return rows[:min(len(rows), n)], err
		},
	}
}

func (l listing[T]) walk(p Page) (list List[T], err error) {
	past, back := strings.CutPrefix(p.Iterator, backwards)
	c := cursor{past: past, descending: (cmp.Or(p.Order, l.order) == Descending) != back}
	if list.Items, list.Done, err = l.gather(&c, p.Limit); err != nil {
		return List[T]{}, err
	}
	var near, far string
	if len(list.Items) > 0 {
		near, far = l.key(list.Items[0]), l.key(list.Items[len(list.Items)-1])
	}
	if !list.Done {
		far = c.past
	}
	if back {
		slices.Reverse(list.Items)
		near, far = far, near
	}
	if list.Next = far; near != "" {
		list.Previous = backwards + near
	}
	return list, nil
}

// gather collects one page, and leaves c at the last row that it has dealt with.
func (l listing[T]) gather(c *cursor, limit int) (items []T, done bool, err error) {
	bytes := 0
	for examined, n := 0, limit+1; examined < MaxExamined; examined, n = examined+n, examinedAtOnce {
		rows, err := l.fetch(*c, n)
		if err != nil {
			return nil, false, err
		}
		for _, row := range rows {
			if l.keep == nil || l.keep(row) {
				if len(items) == limit || l.bytes != nil && bytes >= l.maxBytes {
					return items, false, nil
				}
				if items = append(items, row); l.bytes != nil {
					bytes += l.bytes(row)
				}
			}
			c.past = l.key(row)
		}
		if len(rows) < n {
			return items, true, nil
		}
	}
	return items, false, nil
}

// leading returns the condition, and its parameter, that the first column of
// an index is id. Order by that column too. Given a plain "=", PostgreSQL may
// read all history in the order of the primary key, and discard the rest.
func (s *Store) leading(column string, id outbound.ID) (condition string, arg any) {
	if s.db.Shared() {
		return s.db.In(column), database.List(s.db, []outbound.ID{id})
	}
	return column + " = ?", id
}

// ListApplications returns a page of the applications.
func (s *Store) ListApplications(ctx context.Context, p Page) (List[*outbound.Application], error) {
	l := byID(outbound.ApplicationIDs, Window{}, func(a *outbound.Application) outbound.ID { return a.ID },
		func(at span, n int) ([]*outbound.Application, error) {
			return fillPage(s.db.Read(ctx), scanApplication, applicationSize,
				selectApplications+`WHERE id >= ? AND id < ?`+at.orderBy("id"), at.from, at.until, n)
		})
	l.bytes, l.maxBytes = applicationSize, maxHeldBytes
	return l.walk(p)
}

// ListEndpoints returns a page of an application's endpoints.
func (s *Store) ListEndpoints(ctx context.Context, application outbound.ID, p Page) (List[*outbound.Endpoint], error) {
	l := byID(outbound.EndpointIDs, Window{}, func(e *outbound.Endpoint) outbound.ID { return e.ID },
		func(at span, n int) ([]*outbound.Endpoint, error) {
			owner, arg := s.leading("application", application)
			return fillPage(s.db.Read(ctx), s.scanEndpoint, endpointSize,
				selectEndpoints+`WHERE `+owner+` AND id >= ? AND id < ?`+at.orderBy("application", "id"), arg, at.from, at.until, n)
		})
	l.bytes, l.maxBytes = endpointSize, maxHeldBytes
	return l.walk(p)
}
