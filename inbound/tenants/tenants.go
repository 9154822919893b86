// Package tenants keeps every tenant's secrets in memory, so that no request has to read them from the
// store. Requests that name made-up tenants therefore cause no queries.
//
// Start reading at [Directory.Secrets], which answers a request, and [Directory.Refresh], which copies
// changes from the store.
package tenants

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
)

const (
	// PollInterval is how often a node of a cluster should call Refresh.
	PollInterval = 500 * time.Millisecond
	// MaxAge is how old a cluster node's copy of the secrets may be. Once it is older, requests wait for a
	// Refresh, because a secret that another node has withdrawn must not go on working.
	MaxAge = 2 * time.Second
	// maxWait is how long a request waits for a Refresh when the copy is too old, or has not been loaded yet.
	maxWait = 5 * time.Second

	changesAtOnce = 4096
)

var errBehind = fmt.Errorf("%w: the tenants' secrets could not be read from it", database.ErrUnavailable)

// Changes returns up to n changes to tenants with a revision above after, in order. In production it is
// store.Store.TenantChanges.
type Changes func(ctx context.Context, after int64, n int) ([]store.TenantChange, error)

// A Directory has the secrets of all the tenants of a store. It is safe for concurrent use.
type Directory struct {
	changes Changes
	// shared is set if other nodes change tenants too.
	shared bool

	// refreshing lets one Refresh run at a time, and guards revision.
	refreshing  sync.Mutex
	revision    int64
	keysChanged atomic.Bool

	mu sync.RWMutex
	// secrets and unreadable are keyed by inbound.Scope. secrets has a tenant's secrets, one on each line.
	// unreadable has the error for a tenant whose secrets could not be decrypted.
	secrets    map[string]string
	unreadable map[string]error
	// asOf is when the last Refresh that succeeded began. It is zero while the directory is known to be behind.
	asOf time.Time
	// refreshed is closed, and replaced, after each Refresh that succeeds.
	refreshed chan struct{}
}

// New returns a Directory that knows nothing until its first Refresh.
func New(changes Changes, shared bool) *Directory {
	return &Directory{changes: changes, shared: shared, secrets: map[string]string{}, unreadable: map[string]error{}, refreshed: make(chan struct{})}
}

// Secrets returns a tenant's secrets, newest first, or none if there is no such tenant.
func (d *Directory) Secrets(ctx context.Context, source, tenant string) ([]string, error) {
	scope := inbound.Scope(source, tenant)
	var timeout <-chan time.Time
	for {
		d.mu.RLock()
		secrets, err, refreshed := d.secrets[scope], d.unreadable[scope], d.refreshed
		current := !d.asOf.IsZero() && (!d.shared || time.Since(d.asOf) <= MaxAge)
		d.mu.RUnlock()
		if current && secrets == "" {
			return nil, err
		} else if current {
			return strings.Split(secrets, "\n"), nil
		}
		if timeout == nil {
			timeout = time.After(maxWait)
		}
		select {
		case <-refreshed:
		case <-timeout:
			return nil, errBehind
		case <-ctx.Done():
			return nil, errBehind
		}
	}
}

// Refresh reads what has changed in the store. Call it after each change that this node makes.
func (d *Directory) Refresh(ctx context.Context) error {
	d.refreshing.Lock()
	defer d.refreshing.Unlock()
	// With new encryption keys, read all tenants again. The store returns only each tenant's last change, so
	// that brings no old secret back. Only Refresh writes unreadable, so reading it here needs no mu.
	if d.keysChanged.Swap(false) && len(d.unreadable) > 0 {
		d.revision = 0
	}
	for {
		began := time.Now()
		changes, err := d.changes(ctx, d.revision, changesAtOnce)
		d.mu.Lock()
		d.apply(changes)
		done := len(changes) < changesAtOnce
		if err != nil && !d.shared {
			d.asOf = time.Time{} // on a single node MaxAge does not apply, and the copy may now lack this node's own change
		} else if err == nil && done {
			close(d.refreshed)
			d.asOf, d.refreshed = began, make(chan struct{})
		}
		d.mu.Unlock()
		if err != nil || done {
			return err
		}
	}
}

func (d *Directory) apply(changes []store.TenantChange) {
	for _, c := range changes {
		scope := inbound.Scope(c.Source, c.Name)
		delete(d.secrets, scope)
		delete(d.unreadable, scope)
		if d.revision = c.Revision; c.Unreadable != nil {
			d.unreadable[scope] = c.Unreadable
		} else if c.Secrets != "" {
			d.secrets[scope] = c.Secrets
		}
	}
}

// Behind reports whether a Refresh is due even though this node has changed nothing.
func (d *Directory) Behind() bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.shared || d.asOf.IsZero()
}

// KeysChanged tells the Directory that the encryption keys have changed. The next Refresh then retries the
// secrets that could not be decrypted.
func (d *Directory) KeysChanged() { d.keysChanged.Store(true) }
