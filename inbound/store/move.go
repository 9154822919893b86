package store

import (
	"cmp"
	"context"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/paging"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

// StartMove starts a task that gives a destination's pending and abandoned
// deliveries to another, with their attempts. A small backlog has moved when it returns.
func (s *Store) StartMove(ctx context.Context, from, to inbound.ID) (Task, error) {
	until := timeid.FirstAt(time.Now().Add(time.Millisecond))
	return s.addTask(ctx, Task{Kind: MoveTask, Destination: from, options: taskOptions{MoveTo: to}, until: until}, true)
}

func (s *Store) moveSome(tx *database.Tx, t *Task) error {
	from, to, at := t.Destination, t.options.MoveTo, paging.Span{From: t.position, Until: t.until}
	pending, err := s.unsentReceipts(tx, from, inbound.Pending, at, batchSize)
	abandoned, otherErr := s.unsentReceipts(tx, from, inbound.Abandoned, at, batchSize)
	ids := firstOf(append(pending, abandoned...), at, batchSize)
	if t.Running = len(ids) == batchSize; len(ids) == 0 || err != nil || otherErr != nil {
		return cmp.Or(err, otherErr)
	}
	t.position = ids[len(ids)-1] + 1
	locked, err := s.lock(tx, ids...)
	for _, r := range locked {
		if d := r.deliveries[from]; d.State.Unsent() {
			s.move(tx, r, d, to)
			t.Done++
		}
	}
	s.settle(tx, ids...)
	tx.AfterCommit(func() {
		s.watcher.Changed(from)
		s.watcher.Due(to)
	})
	return err
}

func (s *Store) move(tx *database.Tx, r *lockedReceipt, d inbound.Delivery, to inbound.ID) {
	if own, has := r.deliveries[to]; has {
		// The other destination already has a delivery of this webhook, so d is discarded. If the other's delivery was
		// abandoned or discarded, it takes on d's state.
		if r.put(tx, d.In(inbound.Discarded)); own.State == inbound.Made || own.State == inbound.Pending {
			return
		}
		if d.State == inbound.Pending {
			r.put(tx, own.SentAgain(time.UnixMilli(s.now()), false))
		} else {
			r.put(tx, own.In(inbound.Abandoned))
		}
		return
	}
	tx.Exec(`DELETE FROM queue_deliveries WHERE receipt = ? AND destination = ?`, d.Receipt, d.Destination)
	countDelivery(tx, d, -1)
	tx.Exec(`UPDATE queue_attempts SET destination = ? WHERE receipt = ? AND destination = ?`, to, d.Receipt, d.Destination)
	tx.Exec(`UPDATE receipts SET retained_by = ? WHERE id = ? AND retained_by = ?`, to, d.Receipt, d.Destination)
	moved := inbound.Delivery{Receipt: d.Receipt, Destination: to, State: d.State, Due: time.UnixMilli(s.now())}
	r.put(tx, moved)
}
