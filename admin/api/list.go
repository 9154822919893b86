package api

import (
	"bytes"
	"iter"
	"net/http"
	"reflect"
	"slices"

	"github.com/caddywebhooks/caddy-webhooks/internal/fairshare"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// A listOut is the response with one page of a list. sender encodes and writes the items in batches, so Data
// is never set. It exists only to describe the response in the OpenAPI document.
type listOut[T any] struct {
	Data []T `json:"data"`
	pageOut
	sender func(*call) error
}

type pageOut struct {
	Iterator     *string `json:"iterator"`
	PrevIterator *string `json:"prevIterator"`
	Done         bool    `json:"done"`
}

// streamed is implemented by a response that writes itself to the client.
type streamed interface{ send(*call) error }

func (l listOut[T]) send(c *call) error { return l.sender(c) }

func showList[From, To any](list paging.List[From], show func(From) To) listOut[To] {
	return showListWithPayloads(list, show, func(From) *store.MessageRecord { return nil })
}

// showListWithPayloads is showList for items that include a message's payload. message returns the item's
// message, or nil if its payload is not wanted. Only one batch of payloads is in memory at a time, and no
// query is open while the client reads.
func showListWithPayloads[From, To any](list paging.List[From], show func(From) To, message func(From) *store.MessageRecord) listOut[To] {
	size := func(item From) int {
		if m := message(item); m != nil {
			return m.Size
		}
		return 0
	}
	return streamList[From, To](list, store.Batches(list.Items, size), func(c *call, out *bytes.Buffer, batch []From) error {
		return encodeBatch(c, out, batch, show, message)
	})
}

// showListWithLookups is showList for a show function that queries the store for each item.
func showListWithLookups[From, To any](list paging.List[From], show func(*call, From) (To, error)) listOut[To] {
	return streamList[From, To](list, slices.Chunk(list.Items, 1), func(c *call, out *bytes.Buffer, one []From) error {
		item, err := show(c, one[0])
		if err != nil {
			return err
		}
		return fairshare.Do(c.ctx, func() error { return encodeItem(c, out, item) })
	})
}

// streamList returns a response that writes a page batch by batch. encode must append each item of a batch to
// the buffer, followed by a comma.
func streamList[From, To any](list paging.List[From], batches iter.Seq[[]From], encode func(*call, *bytes.Buffer, []From) error) listOut[To] {
	// flushBytes is how much is buffered before it is written to the client.
	const flushBytes = 32 << 10
	page := pageOut{orNull(list.Next), orNull(list.Previous), list.Done}
	return listOut[To]{pageOut: page, sender: func(c *call) error {
		out, sent := bytes.NewBufferString(`{"data":[`), 0
		for batch := range batches {
			if err := encode(c, out, batch); err != nil {
				return err
			}
			if sent += len(batch); sent == len(list.Items) {
				out.Truncate(out.Len() - len(","))
				break
			}
			if out.Len() < flushBytes {
				continue
			}
			if !c.streaming {
				c.streaming = true
				c.w.Header().Set("Content-Type", "application/json")
				c.write(store.Answer{Status: http.StatusOK})
			}
			if _, err := out.WriteTo(c.w); err != nil {
				return nil // the client has disconnected
			}
		}
		tail, _ := marshal(page) // it has only strings and a bool
		out.WriteString("]," + string(tail[len("{"):]))
		if c.streaming {
			_, _ = out.WriteTo(c.w)
		} else {
			c.write(store.Answer{Status: http.StatusOK, Body: out.Bytes()})
		}
		return nil
	}}
}

func encodeItem[T any](c *call, out *bytes.Buffer, item T) error {
	start := out.Len()
	if err := newEncoder(out).Encode(item); err != nil {
		return err
	}
	if c.sdk.refusesUnknownFields() {
		fitted := c.fit(reflect.TypeFor[T](), bytes.Clone(out.Bytes()[start:]))
		out.Truncate(start)
		out.Write(fitted)
	}
	out.Bytes()[out.Len()-1] = ',' // in place of the encoder's newline
	return nil
}

// encodeBatch loads a batch's payloads, appends each item and a comma to out, and then frees the payloads.
func encodeBatch[From, To any](c *call, out *bytes.Buffer, batch []From, show func(From) To, message func(From) *store.MessageRecord) error {
	var messages []*store.MessageRecord
	for _, item := range batch {
		if m := message(item); m != nil {
			messages = append(messages, m)
		}
	}
	if len(messages) > 0 {
		if err := c.service.Store().LoadPayloads(c.ctx, messages...); err != nil {
			return err
		}
	}
	return fairshare.Do(c.ctx, func() error {
		for _, item := range batch {
			if err := encodeItem(c, out, show(item)); err != nil {
				return err
			}
		}
		for _, m := range messages {
			m.Payload = nil
		}
		return nil
	})
}
