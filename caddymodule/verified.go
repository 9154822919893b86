package caddymodule

import (
	"context"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/internal/intake"
)

// A verified is what webhook_verify knows about a request that it let through.
type verified struct {
	// Its Window is 0 if the id is not to be remembered: with "dedupe off", and
	// for a webhook that has none.
	dedupe.Webhook
	// Body is open until webhook_verify returns.
	Body *intake.Body

	by *Verify
}

type verifiedKey struct{}

// verifiedFrom returns nil for a request that no verifier guarded.
func verifiedFrom(ctx context.Context) *verified {
	v, _ := ctx.Value(verifiedKey{}).(*verified)
	return v
}
