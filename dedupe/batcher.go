package dedupe

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"
)

const (
	maxBatch = 512
	// batchTimeout is how long a server that does not answer is waited for.
	batchTimeout = 4 * time.Second
	// maxLinger is how long a batch waits for writes that are known to be near.
	maxLinger = time.Millisecond
)

var errClosed = errors.New("the dedupe store is closed")

// A batcher sends, in one round trip, all the writes that arrived during the
// last one. Batches go out one at a time and in order.
type batcher struct {
	apply   func(context.Context, []write) ([]result, error)
	wake    chan struct{}
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	queue  []*batch
	closed bool
}

type batch struct {
	writes []write
	keys   map[Key]struct{}
	// full is closed once the batch has as many writes as submitAmong waits for.
	full    chan struct{}
	isFull  bool
	results []result
	err     error
	done    chan struct{}
}

// A ticket is one write's place in a batch.
type ticket struct {
	batch *batch
	index int
}

func newBatcher(apply func(context.Context, []write) ([]result, error)) *batcher {
	b := &batcher{apply: apply, wake: make(chan struct{}, 1)}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.running.Go(b.run)
	return b
}

// newCompletionBatcher is newBatcher for writes that have no result.
func newCompletionBatcher(complete func(context.Context, []write) error) *batcher {
	return newBatcher(func(ctx context.Context, writes []write) ([]result, error) {
		return make([]result, len(writes)), complete(ctx, writes)
	})
}

// submit queues a write, whether or not its ticket is ever waited for.
func (b *batcher) submit(w write) ticket { return b.submitAmong(w, 0) }

// submitAmong is submit when about expected writes are soon to come. Each commit has a fixed cost, so the batch
// waits up to maxLinger until it has half of them. It does not wait for all, so that the app has requests to work
// on during the commit.
func (b *batcher) submitAmong(w write, expected int) ticket {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		refused := &batch{done: make(chan struct{})}
		refused.finish(nil, errClosed)
		return ticket{batch: refused}
	}
	if len(b.queue) == 0 || !b.queue[len(b.queue)-1].admits(w.key) {
		b.queue = append(b.queue, &batch{keys: map[Key]struct{}{}, full: make(chan struct{}), done: make(chan struct{})})
		select {
		case b.wake <- struct{}{}:
		default:
		}
	}
	last := b.queue[len(b.queue)-1]
	last.keys[w.key] = struct{}{}
	last.writes = append(last.writes, w)
	if !last.isFull && len(last.writes) >= min(expected/2, maxBatch) {
		last.isFull = true
		close(last.full)
	}
	return ticket{last, len(last.writes) - 1}
}

func (t ticket) wait(ctx context.Context) (result, error) {
	select {
	case <-t.batch.done:
	case <-ctx.Done():
		return result{}, context.Cause(ctx)
	}
	if t.batch.err != nil {
		return result{}, t.batch.err
	}
	return t.batch.results[t.index], nil
}

func (b *batch) admits(key Key) bool {
	_, repeated := b.keys[key]
	return !repeated && len(b.writes) < maxBatch
}

func (b *batch) finish(results []result, err error) {
	b.results, b.err = results, err
	close(b.done)
}

func (b *batcher) run() {
	for {
		select {
		case <-b.wake:
			b.sendAll(b.gather())
		case <-b.ctx.Done():
			return
		}
	}
}

// gather takes the queue. It first lets other goroutines run, for as long as
// that brings more: on a busy node the batch grows, and on an idle one nothing
// is delayed.
func (b *batcher) gather() []*batch {
	b.linger()
	for seen := 0; ; {
		runtime.Gosched()
		b.mu.Lock()
		if queue := b.queue; len(queue) != 1 || len(queue[0].writes) == seen {
			b.queue = nil
			b.mu.Unlock()
			return queue
		}
		seen = len(b.queue[0].writes)
		b.mu.Unlock()
	}
}

func (b *batcher) linger() {
	b.mu.Lock()
	queue := b.queue
	b.mu.Unlock()
	if len(queue) == 1 {
		select {
		case <-queue[0].full:
		case <-time.After(maxLinger):
		}
	}
}

// sendAll stops at the first failure: a server that is away would make each
// batch wait out a timeout of its own.
func (b *batcher) sendAll(batches []*batch) {
	var err error
	for _, next := range batches {
		var results []result
		if err == nil {
			ctx, cancel := context.WithTimeout(b.ctx, batchTimeout)
			results, err = b.apply(ctx, next.writes)
			cancel()
		}
		next.finish(results, err)
	}
}

func (b *batcher) close() {
	b.cancel()
	b.running.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	for _, left := range b.queue {
		left.finish(nil, errClosed)
	}
	b.queue = nil
}
