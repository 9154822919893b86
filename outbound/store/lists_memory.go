package store

import (
	"errors"
	"iter"

	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

const (
	// maxHeldBytes ends a page early, once the metadata, filters or schemas of its
	// items add up to this much. Unlike payloads, these are in memory all at once.
	maxHeldBytes = 1 << 20
	// A batch ends at this many items, or once its payloads add up to this many bytes.
	batchItems, batchBytes = 50, 256 << 10
)

var errPageFull = errors.New("the page is full")

// fillPage is database.All for rows that can be large. It stops at the first
// row past maxHeldBytes, and returns that too, which shows that the list goes on.
func fillPage[T any](q database.Querier, scan func(database.Row) (T, error), size func(T) int, query string, args ...any) (rows []T, err error) {
	bytes := 0
	err = q.Query(query, func(r database.Row) error {
		row, err := scan(r)
		if err != nil {
			return err
		}
		if rows = append(rows, row); bytes >= maxHeldBytes {
			return errPageFull
		}
		bytes += size(row)
		return nil
	}, args...)
	if errors.Is(err, errPageFull) {
		err = nil
	}
	return rows, err
}

func applicationSize(a *outbound.Application) int { return mapSize(a.Metadata) }

func endpointSize(e *outbound.Endpoint) int {
	size := mapSize(e.Metadata)
	for _, name := range e.EventTypes {
		size += len(name)
	}
	return size
}

func mapSize(m map[string]string) (size int) {
	for key, value := range m {
		size += len(key) + len(value)
	}
	return size
}

// Batches splits a page into the parts whose payloads are read and sent
// together. size is that of an item's payload.
func Batches[T any](items []T, size func(T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		first, bytes := 0, 0
		for i, item := range items {
			if bytes += size(item); bytes < batchBytes && i+1-first < batchItems && i+1 < len(items) {
				continue
			}
			if !yield(items[first : i+1]) {
				return
			}
			first, bytes = i+1, 0
		}
	}
}
