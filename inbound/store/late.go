package store

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/internal/background"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

const (
	// maxLate bounds the receipts that wait in memory for a store that is slow or away.
	maxLate = 1 << 14
	// lateLinger is how long a receipt waits for others to share its commit.
	lateLinger = 10 * time.Millisecond
	// receiptSize is about what one takes on disk.
	receiptSize = 256
)

// Note stores a receipt that is not needed to detect duplicates, and keeps it for as long as life. It returns at
// once: the receipt is written a moment later, and is lost if that cannot be done.
func (s *Store) Note(r inbound.Receipt, life time.Duration) {
	r.ID = timeid.New()
	s.late.add(&Entry{Receipt: r, Completion: dedupe.Completion{Expires: s.db.Now().Add(life)}})
}

// lateReceipts are those that Note has taken and that are not yet written.
type lateReceipts struct {
	store    *Store
	loops    *background.Group
	failures *background.FailureLog
	wake     background.Signal

	mu      sync.Mutex
	waiting []*Entry
}

func (l *lateReceipts) start(s *Store, log *zap.Logger) {
	l.store, l.loops, l.wake = s, background.NewGroup(log), background.NewSignal()
	l.failures = l.loops.Failures("write receipts")
	l.loops.Go(func() {
		for l.loops.Pause(time.Hour, l.wake) && l.loops.Pause(lateLinger, nil) {
			if err := l.flush(); err != nil && l.loops.Pause(background.RetryPause, nil) {
				l.wake.Send()
			}
		}
	})
}

func (l *lateReceipts) add(e *Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) < maxLate {
		l.waiting = append(l.waiting, e)
	}
	l.wake.Send()
}

// flush writes the waiting receipts. If the store is unreachable they stay in memory. After any other failure,
// such as a full volume, they are dropped.
func (l *lateReceipts) flush() error {
	for {
		l.mu.Lock()
		batch := l.waiting[:min(len(l.waiting), batchSize)]
		l.mu.Unlock()
		if len(batch) == 0 {
			return nil
		}
		err := l.write(batch)
		if l.failures.Note(err); errors.Is(err, database.ErrUnavailable) && !errors.Is(err, database.ErrFull) {
			return err
		}
		l.mu.Lock()
		l.waiting = slices.Delete(l.waiting, 0, len(batch))
		l.mu.Unlock()
	}
}

func (l *lateReceipts) write(batch []*Entry) error {
	again := false
	return l.store.db.WriteNew(context.Background(), func(tx *database.Tx) error {
		if err := tx.Admit(len(batch) * receiptSize); err != nil {
			return err
		}
		for _, e := range batch {
			if again {
				e.ID = timeid.New() // another node may have chosen the first one too
			}
			if err := l.store.Insert(tx, e); err != nil {
				return err
			}
		}
		again = true
		return nil
	})
}

func (l *lateReceipts) stop() {
	l.loops.Stop()
	_ = l.flush() // there is nothing more to try
}
