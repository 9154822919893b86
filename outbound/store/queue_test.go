package store

import (
	"net/url"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

func TestTheQueueTellsBodiesUnderOneIDApart(t *testing.T) {
	eachStore(t, func(t *testing.T, f *fixture) {
		upstream := &url.URL{Scheme: "http", Host: "app:1"}
		endpoint, err := f.QueueEndpoint(t.Context(), upstream, outbound.QueueOptions{Source: "github"}, []*url.URL{upstream})
		f.ok(err)
		enqueue := func(id string, digest []byte, want bool) {
			t.Helper()
			request := QueuedRequest{Endpoint: endpoint, Source: "github", ID: id, BodyDigest: digest, Window: time.Hour}
			if _, repeat, err := f.Enqueue(t.Context(), request); err != nil || repeat != want {
				t.Fatalf("id %s with the digest %q: repeat %v (%v), want %v", id, digest, repeat, err, want)
			}
		}
		enqueue("without digest", nil, false)
		for range 2 {
			for _, repeat := range []bool{false, true} {
				enqueue("1", []byte("x"), repeat)
				enqueue("1", []byte("y"), repeat)
			}
			if found, err := f.ForgetQueued(t.Context(), "github", "1"); !found {
				t.Fatalf("the id was not found: %v", err)
			}
			enqueue("without digest", []byte("x"), true)
		}
	})
}
