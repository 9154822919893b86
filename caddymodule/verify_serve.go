package caddymodule

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/internal/intake"
	"github.com/caddywebhooks/caddy-webhooks/internal/sources"
	"github.com/caddywebhooks/caddy-webhooks/internal/widepath"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// ServeHTTP answers every request that v guards, and never with an error: a
// handle_errors page could turn that into a 2xx.
func (v *Verify) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	placeholdersOf(r).Map(emptyUntilVerified)
	spelling := widepath.Spell(r.URL.Path)
	if !v.path.Guards(spelling) {
		return next.ServeHTTP(w, r)
	}
	if earlier := verifiedFrom(r.Context()); earlier != nil && earlier.by.outranks(v) {
		return next.ServeHTTP(w, r)
	}
	x := &exchange{v: v.longestFor(spelling), ResponseWriter: w, r: r}
	switch {
	case spelling.HasDots():
		x.refuse(problem{status: http.StatusBadRequest, reason: "dot_segments", detail: "the path has a . or .. segment"})
	case x.v.verifier.IsChallenge(r.Header):
		x.answerChallenge()
	default:
		x.receive(next)
	}
	return nil
}

// longestFor returns the verifier with the longest path for a request that v
// guards. v runs it in its own place, so that a request is verified even if it
// would never have reached the other.
func (v *Verify) longestFor(spelling widepath.Spelling) *Verify {
	v.app.verifiers.nest()
	longest := v
	for _, inner := range v.nested {
		if inner.path.Len() > longest.path.Len() && inner.path.Guards(spelling) {
			longest = inner
		}
	}
	return longest
}

// outranks reports whether what v has verified needs no word from later.
func (v *Verify) outranks(later *Verify) bool {
	return v.Source == later.Source || v.path.Len() > later.path.Len()
}

func (x *exchange) answerChallenge() {
	response, refusal := x.v.verifier.AnswerChallenge(x.r.Header)
	if refusal != nil {
		x.refuse(unverified(refusal))
		return
	}
	x.v.stats.Record(sources.Challenge, time.Now())
	x.Header().Set(verifier.ChallengeResponseHeader, response)
	x.answer(http.StatusNoContent)
}

func (x *exchange) receive(next caddyhttp.Handler) {
	v := x.v
	pending, refusal := v.verifier.Check(x.r.Header, time.Now())
	if refusal != nil {
		x.refuse(unverified(refusal))
		return
	}
	// Before the body, which may take longer to arrive than a reload.
	node, err := v.app.node.enter(x.r.Context())
	if err != nil {
		x.refuse(storeUnavailable(err))
		return
	}
	defer node.leave()
	body, err := bodies.Read(http.NewResponseController(x.ResponseWriter), x.r.Body, x.r.ContentLength, v.maxBody)
	if err != nil {
		x.refuse(v.unreadable(err))
		return
	}
	defer body.Close()
	x.bodyRead = true
	if !x.verify(pending, body) {
		return
	}
	ctx, done := detach(x.r.Context())
	defer done()
	if x.verified.Window > 0 {
		if !x.claimID(ctx, node.ids) {
			return
		}
		defer x.claim.Release()
	}
	x.forward(x.request(ctx), next)
}

// verify checks the body. If that fails, the sender has its answer.
func (x *exchange) verify(pending verifier.Pending, body *intake.Body) bool {
	identity, refusal, err := pending.VerifyBody(body)
	if err != nil {
		x.refuse(spoolUnavailable(err))
		return false
	}
	if refusal == nil {
		refusal = pending.CheckTime(time.Now())
	}
	if refusal != nil {
		x.refuse(unverified(refusal))
		return false
	}
	x.verified = verified{Body: body, by: x.v, Webhook: dedupe.Webhook{
		Source: x.v.Source, ID: identity.ID, BodyDigest: identity.BodyDigest, URL: senderURL(x.r),
	}}
	if identity.ID != "" {
		x.verified.Window = x.v.window
	}
	return true
}

// request returns the request for the next handler: the verified bytes, and
// nothing by which a sender could alter them or the headers on their way.
func (x *exchange) request(ctx context.Context) *http.Request {
	r, body := x.r, x.verified.Body
	if r.ContentLength < 0 {
		r.ContentLength = body.Size()
		r.Header.Set("Content-Length", strconv.FormatInt(body.Size(), 10))
	}
	r.TransferEncoding, r.Trailer = nil, nil
	delete(r.Header, "Expect")
	delete(r.Header, "Connection")
	// Placeholders read the request that Caddy began with.
	r.Body = io.NopCloser(body.Open())
	placeholders := placeholdersOf(r)
	placeholders.Set("http.webhook.id", x.verified.ID)
	placeholders.Set("http.webhook.source", x.verified.Source)

	r = r.WithContext(context.WithValue(ctx, verifiedKey{}, &x.verified))
	r.Body = io.NopCloser(body.Open())
	return r
}

func placeholdersOf(r *http.Request) *caddy.Replacer {
	return r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
}

// emptyUntilVerified is the value of each {http.webhook.*} that has not been
// set. Without it, header_up would send the placeholder's own text to the app.
func emptyUntilVerified(name string) (any, bool) {
	return "", strings.HasPrefix(name, "http.webhook.")
}
