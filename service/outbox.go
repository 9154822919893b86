package service

import (
	"sync"
	"sync/atomic"

	"github.com/caddywebhooks/caddy-webhooks/outbound/outbox"
)

// An outboxRelay holds the Relay of the config in force, if that has an outbox.
type outboxRelay struct {
	running atomic.Pointer[outbox.Relay]

	mu      sync.Mutex
	stopped bool
}

// Outbox returns nil unless a config with an outbox is in force.
func (s *Service) Outbox() *outbox.Relay { return s.outbox.running.Load() }

// followOutbox starts or stops the Relay as a config asks. A Relay whose settings are unchanged keeps
// running. The store has the config's endpoints by now, so no row is refused for an application that the
// config declares.
func (s *Service) followOutbox(c *Config) error {
	o := &s.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	want := outbox.Config{Outbox: c.Sending.Outbox, MaxPayload: c.Sending.MaxPayload}
	if r := o.running.Load(); r != nil && r.Config() == want {
		return nil
	}
	if o.endRelay(); want.URL == "" || o.stopped {
		return nil
	}
	r, err := outbox.Start(want, s.Store(), s.log.Named("outbox"))
	o.running.Store(r)
	return err
}

// suspend ends the Relay until followOutbox is called again.
func (o *outboxRelay) suspend() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.endRelay()
}

// stop ends the Relay for good.
func (o *outboxRelay) stop() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stopped = true
	o.endRelay()
}

func (o *outboxRelay) endRelay() {
	if r := o.running.Swap(nil); r != nil {
		r.Stop()
	}
}
