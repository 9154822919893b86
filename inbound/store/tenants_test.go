package store

import (
	"errors"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
)

func TestATenantIsReplacedOnlyIfThePreconditionHolds(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		stale := errors.New("stale")
		put := func(verdict error, secrets ...string) (created bool, err error) {
			_, created, err = f.PutTenantIf(t.Context(), "shop", "acme", secrets, func(inbound.Tenant) error { return verdict })
			return created, err
		}
		wantSecrets := func(want string) {
			t.Helper()
			if changes, err := f.TenantChanges(t.Context(), 0, 10); len(changes) != 1 || changes[0].Secrets != want {
				t.Fatalf("got %+v, %v, want the secrets %q", changes, err, want)
			}
		}
		if created, err := put(stale, "a"); !created || err != nil {
			t.Fatalf("a new tenant has no precondition, but got created = %v, %v", created, err)
		}
		_, err := put(stale, "b")
		f.is(err, stale)
		wantSecrets("a")
		if created, err := put(nil, "c", "a"); created || err != nil {
			t.Fatalf("replacing got created = %v, %v", created, err)
		}
		wantSecrets("c\na")
	})
}
