package gate

import (
	"context"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/sources"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// DuplicateHeader is "true" in the answer to a copy of a webhook that was already handled.
const DuplicateHeader = "Webhook-Duplicate"

var contentAtOtherURL = Problem{Status: otherURL.Status, Reason: otherURL.Reason,
	Detail: "this body and timestamp were handled at another URL, and the scheme signs nothing else to tell a replay by: send it with a new timestamp"}

// claimID reports whether this copy is the one for the app. If it is not, the
// sender has its answer. The caller must call releaseClaims.
func (x *exchange) claimID(ctx context.Context, identity verifier.Identity) bool {
	var err error
	source, url := inbound.Scope(x.gate.Source, x.tenant), x.origin.senderURL(x.r)
	if identity.ContentID != "" {
		// The content is remembered only while its timestamp is fresh. After that the verifier refuses a replay.
		x.contentClaim, err = x.stores.IDs.Claim(ctx, dedupe.Webhook{Source: source, ID: identity.ContentID, URL: url, Window: x.gate.Verifier.Replayable()})
	}
	if errors.Is(err, dedupe.ErrOtherURL) {
		x.refuse(contentAtOtherURL)
		return false
	}
	if err == nil {
		x.claim, err = x.stores.IDs.Claim(ctx, dedupe.Webhook{Source: source, ID: identity.ID, BodyDigest: identity.BodyDigest, URL: url, Window: x.gate.Window})
	}
	switch {
	case err == nil:
		return true
	case errors.Is(err, dedupe.ErrDuplicate):
		x.answerDuplicate()
	case errors.Is(err, dedupe.ErrOtherURL):
		x.refuse(otherURL)
	case errors.Is(err, dedupe.ErrInFlight):
		x.refuse(Problem{Status: http.StatusServiceUnavailable, Reason: "in_flight", Detail: err.Error()})
	default:
		x.refuse(StoreUnavailable(err))
	}
	return false
}

// commitContent remembers the signed content of a request that gets a 2xx. That
// includes a retry which its id shows to be a duplicate, as it may have a new timestamp.
func (x *exchange) commitContent() {
	if x.contentClaim == nil {
		return
	}
	// A failure here is only logged: the webhook's own id is already durable, and this process keeps the content's
	// digest in memory.
	if err := x.contentClaim.Commit(context.Background(), nil); err != nil {
		x.gate.Log.Warn("the digest that stops replays of a webhook was not stored", zap.String("id", x.receipt.WebhookID), zap.Error(err))
	}
}

// releaseClaims frees what has not been committed.
func (x *exchange) releaseClaims() {
	for _, claim := range []*dedupe.Claim{x.claim, x.contentClaim} {
		if claim != nil {
			claim.Release()
		}
	}
}

// answerDuplicate acknowledges a copy of a webhook that was already handled. It refuses a queue's own attempt at that
// webhook, since the queue would take the acknowledgement for the app's.
func (x *exchange) answerDuplicate() {
	if x.gate.Host.LoopedBack(x.r, x.gate.Source) {
		// refuse alone would record a Failed receipt, which a look-up by the sender's id would then find in place of
		// the queued one. Such look-ups pass over duplicates.
		x.noteReceipt(inbound.Duplicate, QueueLoop.Status)
		x.refuse(QueueLoop)
		return
	}
	status := x.gate.Verifier.Acknowledgement(http.StatusOK)
	x.gate.Stats.Record(sources.Duplicate, time.Now())
	x.gate.Log.Info("webhook already handled", zap.String("reason", "duplicate"), zap.String("id", x.receipt.WebhookID))
	x.noteReceipt(inbound.Duplicate, status)
	x.Header().Set(DuplicateHeader, "true")
	x.answer(status)
}
