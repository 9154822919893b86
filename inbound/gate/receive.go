package gate

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

func (x *exchange) receive(next Handler) {
	g := x.gate
	defer x.closeBody()
	sent := verifier.Request{Method: x.r.Method, URL: g.signedURL(x.origin, x.r), Header: x.r.Header}
	pending, refusal := x.verifier.CheckRequest(sent, time.Now())
	if refusal != nil {
		x.refuseUnlessHandshake(sent, refusal)
		return
	}
	// The stores are held open before the body is read, because a reload could close them while it arrives.
	stores, leave, err := g.Host.Enter(x.r.Context())
	if err != nil {
		x.refuse(StoreUnavailable(err))
		return
	}
	defer leave()
	if err := x.readBody(g.MaxBody); err != nil {
		x.refuse(g.unreadable(err))
		return
	}
	x.stores = stores
	identity, isWebhook := x.verify(sent, pending)
	if !isWebhook {
		return
	}
	ctx, done := detach(x.r.Context(), g.Host.Exit())
	defer done()
	defer x.releaseClaims()
	if g.Window > 0 && identity.ID != "" && !x.claimID(ctx, identity) {
		return
	}
	x.forward(x.request(ctx), next)
}

// verify checks the body, and begins the receipt. If the request is refused or is
// a handshake, the sender has its answer.
func (x *exchange) verify(sent verifier.Request, pending verifier.Pending) (identity verifier.Identity, isWebhook bool) {
	var reply *verifier.Reply
	verified, refusal, err := pending.VerifyBody(x.r.Context(), x.body, time.Now())
	if refusal == nil && err == nil {
		reply, err = verified.AnswerHandshake(x.r.Context())
	}
	switch {
	case err != nil:
		x.refuse(undecided(err))
	case refusal != nil:
		x.refuseUnlessHandshake(sent, refusal)
	case reply != nil:
		x.answerHandshake(reply)
	default:
		x.removeCredential()
		x.receipt = inbound.Receipt{
			Source: x.gate.Source, Tenant: x.tenant, WebhookID: verified.ID, EventType: verified.EventType,
			Path: x.origin.URL.EscapedPath(), Size: x.body.Size(),
		}
		return verified.Identity, true
	}
	return identity, false
}

// finishReceipt returns the receipt with what became of the request.
func (x *exchange) finishReceipt(outcome inbound.Outcome, status int) inbound.Receipt {
	r := x.receipt
	if r.Outcome, r.Status = outcome, status; !x.forwarded.IsZero() {
		r.Duration = time.Since(x.forwarded)
	}
	return r
}

// noteReceipt has a verified request's receipt written in the background, unless it was already stored together
// with the id. Such a receipt is not needed to detect duplicates, so the answer does not wait for it.
func (x *exchange) noteReceipt(outcome inbound.Outcome, status int) {
	if x.receipt.Source != "" && x.stores.Queue != nil && !x.recorded {
		x.recorded = true
		x.stores.Queue.Store().Note(x.finishReceipt(outcome, status), x.gate.receiptLife())
	}
}

// request returns the request for the next handler, with the verified body. It removes trailers, chunking, Expect
// and Connection, with which a sender could make a proxy change the request after it was verified.
func (x *exchange) request(ctx context.Context) *http.Request {
	r := x.r
	if r.ContentLength < 0 {
		r.ContentLength = x.body.Size()
		r.Header.Set("Content-Length", strconv.FormatInt(x.body.Size(), 10))
	}
	r.TransferEncoding, r.Trailer = nil, nil
	delete(r.Header, "Expect")
	delete(r.Header, "Connection")
	// Placeholders read the request that the server began with.
	r.Body = io.NopCloser(x.body.Open())
	x.gate.Host.Verified(r, &x.receipt)

	r = r.WithContext(context.WithValue(ctx, exchangeKey{}, x))
	r.Body = io.NopCloser(x.body.Open())
	return r
}
