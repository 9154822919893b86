// Package admintest gives the tests under admin/ a running service, without Caddy.
package admintest

import (
	"net/netip"
	"testing"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
	"github.com/caddywebhooks/caddy-webhooks/inbound/sources"
	inboundstore "github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	outboundstore "github.com/caddywebhooks/caddy-webhooks/outbound/store"
	"github.com/caddywebhooks/caddy-webhooks/service"
)

// Source is the name of the service's only source. It has tenants, and accepts any secret for them.
const Source = "shop"

// NewService returns a service with the default settings, which is closed when the test ends.
func NewService(t *testing.T, db *database.DB) *service.Service {
	t.Helper()
	svc, err := service.New(db, service.Host{
		Log: zap.NewNop(), OwnPort: func(netip.AddrPort) bool { return false }, Exiting: func() bool { return false },
		Sent: func(*outboundstore.Outcome) {}, Forwarded: func(*inbound.Destination, *inboundstore.Outcome) {},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = svc.Close() })
	t.Cleanup(sources.Open(Source, "standard").Close)
	err = svc.Attach(&service.Config{
		Sending: outbound.DefaultSettings(), Queue: &queue.Config{}, Raise: func(string, any) {},
		EncryptionKeys: []string{"an encryption key that only these tests use"},
		TenantSources:  map[string]service.SecretCheck{Source: func(string) error { return nil }},
	})
	if err != nil {
		t.Fatal(err)
	}
	return svc
}
