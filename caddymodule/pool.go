package caddymodule

import (
	"slices"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"
)

var (
	// pool has the process's open databases, services and dedupers. Each is closed when its last storeHandle leaves.
	pool = caddy.NewUsagePool()
	// poolMu keeps a database from being opened again while its last user is still closing it.
	poolMu sync.Mutex
)

type closer interface{ Close() error }

type pooled struct{ closer }

func (p pooled) Destruct() error { return p.Close() }

// share returns the process's one value for key, and calls open if there is none yet. The value stays open
// at least until h calls leavePool.
func share[T closer](h *storeHandle, key any, open func() (T, error)) (value T, err error) {
	poolMu.Lock()
	defer poolMu.Unlock()
	found, _, err := pool.LoadOrNew(key, func() (caddy.Destructor, error) {
		opened, err := open()
		return pooled{opened}, err
	})
	if err != nil {
		return value, err
	}
	h.held = append(h.held, key)
	return found.(pooled).closer.(T), nil
}

// leavePool gives up all that share has returned for h. A value that no other handle uses is closed.
func (h *storeHandle) leavePool() {
	poolMu.Lock()
	defer poolMu.Unlock()
	for _, key := range slices.Backward(h.held) {
		if _, err := pool.Delete(key); err != nil {
			runningLog.Error("closing the store", zap.String("reason", "store_unavailable"), zap.Error(err))
		}
	}
	h.held = nil
}
