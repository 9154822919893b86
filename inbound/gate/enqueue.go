package gate

import (
	"errors"
	"net/http"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
)

// A Block is one webhook_queue of a config.
type Block struct {
	Config *queue.Config
	// Number equals the Block field of the routes in Config that belong to this webhook_queue.
	Number int
}

// Enqueue stores a request that IsVerified, and answers once that is durable: 202,
// or what its sender insists on. The same commit remembers its id.
// The gate logs and answers the error, if there is one.
func (b Block) Enqueue(w http.ResponseWriter, r *http.Request) error {
	x := exchangeOf(r)
	body, release, err := x.body.Load(r.Context())
	if err != nil {
		return StoreUnavailable(err)
	}
	defer release()
	arrival := &store.Arrival{Webhook: inbound.Webhook{Receipt: x.receipt, Request: x.origin.queued(r, body)}}
	status := x.gate.Verifier.Acknowledgement(http.StatusAccepted)
	arrival.Status = status
	switch err := x.stores.Queue.Enqueue(r.Context(), b.Config, b.Number, arrival, x.claim, x.gate.receiptLife()); {
	case errors.Is(err, dedupe.ErrDuplicate):
		return errDuplicate
	case errors.Is(err, dedupe.ErrOtherURL):
		return otherURL
	case errors.Is(err, queue.ErrNoDestination):
		return Problem{Status: http.StatusInternalServerError, Reason: "no_destination", Detail: "when the config was loaded, no request of this " +
			"source was seen to reach this webhook_queue: give the queue a path matcher, or put it in one handle block with its webhook_verify"}
	case err != nil:
		return StoreUnavailable(err)
	}
	x.claim, x.recorded = nil, true
	w.WriteHeader(status)
	return nil
}

// errDuplicate is for a duplicate that Redis did not know, and that was found among the queue's receipts.
var errDuplicate = errors.New("the webhook is already queued")
