package api

import (
	"bytes"
	"context"
	"net/http"

	"github.com/caddywebhooks/caddy-webhooks/internal/fairshare"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

// A listOut is a page of a list. Its items are encoded and sent a batch at a
// time, so Data is never set: it is there for the OpenAPI document.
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

// A streamed answer sends itself.
type streamed interface{ send(*call) error }

func (l listOut[T]) send(c *call) error { return l.sender(c) }

func showList[From, To any](list store.List[From], show func(From) To) listOut[To] {
	return showListWithPayloads(list, show, func(From) *store.MessageRecord { return nil })
}

// showListWithPayloads is showList where show needs the payload of each item's
// message. Only one batch of payloads is in memory at a time, and no query is
// open while the client reads.
func showListWithPayloads[From, To any](list store.List[From], show func(From) To, message func(From) *store.MessageRecord) listOut[To] {
	page := pageOut{orNull(list.Next), orNull(list.Previous), list.Done}
	size := func(item From) int {
		if m := message(item); m != nil {
			return m.Size
		}
		return 0
	}
	return listOut[To]{pageOut: page, sender: func(c *call) error {
		out, sent := bytes.NewBufferString(`{"data":[`), 0
		for batch := range store.Batches(list.Items, size) {
			if err := encodeBatch(c.ctx, c.service.Store(), out, batch, show, message); err != nil {
				return err
			}
			if sent += len(batch); sent == len(list.Items) {
				out.Truncate(out.Len() - len(","))
				break
			}
			if !c.streaming {
				c.streaming = true
				c.w.Header().Set("Content-Type", "application/json")
				c.write(store.Answer{Status: http.StatusOK})
			}
			if _, err := out.WriteTo(c.w); err != nil {
				return nil // a caller that has gone needs no answer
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

// encodeBatch appends each item to out, with a comma after it.
func encodeBatch[From, To any](ctx context.Context, s *store.Store, out *bytes.Buffer, batch []From, show func(From) To, message func(From) *store.MessageRecord) error {
	var messages []*store.MessageRecord
	for _, item := range batch {
		if m := message(item); m != nil {
			messages = append(messages, m)
		}
	}
	if len(messages) > 0 {
		if err := s.LoadPayloads(ctx, messages...); err != nil {
			return err
		}
	}
	return fairshare.Do(ctx, func() error {
		for _, item := range batch {
			if err := newEncoder(out).Encode(show(item)); err != nil {
				return err
			}
			out.Bytes()[out.Len()-1] = ',' // in place of the encoder's newline
		}
		for _, m := range messages {
			m.Payload = nil
		}
		return nil
	})
}
