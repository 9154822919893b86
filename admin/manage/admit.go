package manage

import (
	"context"

	"github.com/caddywebhooks/caddy-webhooks/internal/fairshare"
)

// Admit counts a request against its caller's concurrency limit on this node, and waits if that is reached.
// The request goes on with the context that Admit returns, and calls done once its answer has been sent.
func (s *Session) Admit(ctx context.Context) (_ context.Context, done func(), err error) {
	return s.store.DB().Callers().Admit(ctx, fairshare.Caller{Application: int64(s.Caller.Application), Token: string(s.TokenHash)})
}
