package inbound

import (
	"cmp"
	"slices"
)

// Shared returns the destinations that several webhook_queue blocks declare, given what Bind has bound.
func Shared(declared []Declaration, bound []ID) map[ID]bool {
	shared, blocks := map[ID]bool{}, map[ID]int{}
	for i, id := range bound {
		if block, seen := blocks[id]; seen && block != declared[i].Block {
			shared[id] = true
		}
		blocks[id] = declared[i].Block
	}
	return shared
}

// A queueKey is one webhook_queue of a config. A destination that several of them
// share counts as a queue of its own: its webhooks say nothing of where they came in.
type queueKey struct {
	block  int
	shared ID
}

// joinQueues gives each of a source's destinations its Block. A queue keeps that id from
// one config to the next, as long as it keeps any destination, or is the source's
// only queue before and after. The destinations that it has lost stay with it, so
// its retention and its replays go on covering what they were sent.
func (b *binder) joinQueues() {
	var queues []queueKey
	for _, row := range b.declared {
		if !slices.Contains(queues, b.queueOf[row]) {
			queues = append(queues, b.queueOf[row])
		}
	}
	// heirs maps each Block of the last config to a destination of the queue that succeeds it. ids has each queue's
	// Block.
	heirs, ids := map[ID]*Destination{}, map[queueKey]ID{}
	inherit := func(block ID, row *Destination) {
		if block != 0 && heirs[block] == nil {
			heirs[block], ids[b.queueOf[row]] = row, cmp.Or(ids[b.queueOf[row]], block)
		}
	}
	for _, row := range b.declared {
		inherit(row.Block, row)
	}
	if first := b.rows[0].Block; len(queues) == 1 && b.find(func(d *Destination) bool { return d.Block != first && d.Block != 0 }) == nil {
		inherit(first, b.declared[0])
	}
	for _, row := range b.declared {
		if ids[b.queueOf[row]] == 0 {
			ids[b.queueOf[row]] = b.newID()
		}
		row.Block = ids[b.queueOf[row]]
	}
	for _, row := range b.rows {
		if heir := heirs[row.Block]; heir != nil && !b.taken[row] {
			row.Block, row.Retention = heir.Block, heir.Retention
		}
	}
}
