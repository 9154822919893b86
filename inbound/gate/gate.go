// Package gate takes a request from its first byte to its receipt:
//
//	Serve            is the path guarded, and by which source?      gate.go
//	receive          check the headers, read the body, verify it     receive.go
//	answerHandshake  answer what is no webhook                       handshake.go
//	claimID          let one copy of the id through                  claim.go
//	forward          run the handlers that follow                    forward.go
//	  WriteHeader    remember the id before a 2xx leaves             forward.go
//	  Enqueue        or store the webhook for later                  enqueue.go
//
// Any step may end in a Problem (problem.go). The web server around it is a [Host].
package gate

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/dedupe"
	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/intake"
	"github.com/caddywebhooks/caddy-webhooks/inbound/queue"
	"github.com/caddywebhooks/caddy-webhooks/inbound/sources"
	"github.com/caddywebhooks/caddy-webhooks/inbound/tenants"
	"github.com/caddywebhooks/caddy-webhooks/inbound/widepath"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// A Handler is what follows a Gate. Its error is answered for it.
type Handler func(http.ResponseWriter, *http.Request) error

// Stores are what a request may use. Each is nil if the config has no use for it.
type Stores struct {
	IDs     *dedupe.Deduper
	Queue   *queue.Queue
	Tenants *tenants.Directory
}

// A Host is what a Gate needs of the web server that it stands in.
type Host interface {
	// Enter keeps the stores open for a request, until leave is called.
	Enter(ctx context.Context) (stores Stores, leave func(), err error)
	// Origin says where a request came from.
	Origin(r *http.Request) Origin
	// Verified makes a verified request's source, id and event type available to the handlers that follow.
	Verified(r *http.Request, receipt *inbound.Receipt)
	// Unhandled reports whether a request has run past the last handler.
	Unhandled(r *http.Request) bool
	// LoopedBack reports whether a request is a queue's attempt for a source that has come back to the gateway.
	LoopedBack(r *http.Request, source string) bool
	// Failure returns the status that a Handler's error stands for, or 0, and its cause.
	Failure(err error) (status int, cause error)
	// Exit ends when requests in flight have had their time, after the process began to exit.
	Exit() context.Context
}

// A Gate passes on one source's webhooks if they are signed, fresh and new.
type Gate struct {
	Source string
	Path   widepath.Path
	// Query narrows what it guards under Path, unless it is zero.
	Query    widepath.Query
	Verifier *verifier.Verifier
	// Tenants is set if the segment after Path names a tenant, which has its own
	// secrets. Verifier is then from verifier.NewForTenants.
	Tenants bool
	// PublicURL is the URL of Path as the sender has it, or "" to go by each request.
	PublicURL string
	MaxBody   int64
	// Window is how long a handled id is remembered, or 0 for not at all.
	Window time.Duration
	// Nested has the later gates with longer paths below this one's.
	Nested []*Gate

	Host  Host
	Stats *sources.Source
	Log   *zap.Logger
}

// DefaultWindow is the default of Gate.Window, and how long receipts last without one.
const DefaultWindow = 96 * time.Hour

func (g *Gate) receiptLife() time.Duration { return cmp.Or(g.Window, DefaultWindow) }

// Serve answers every request that g guards, and never with an error: the server's
// error page could turn that into a 2xx. It hands any other request to next.
func (g *Gate) Serve(w http.ResponseWriter, r *http.Request, next Handler) error {
	if !g.Path.Guards(widepath.Spell(r.URL.Path)) {
		return next(w, r)
	}
	if earlier := exchangeOf(r); earlier != nil && earlier.gate.outranks(g) {
		return next(w, r)
	}
	if !g.Query.IsZero() {
		return g.serveByQuery(w, r, next)
	}
	return g.guard(w, r, next)
}

func (g *Gate) guard(w http.ResponseWriter, r *http.Request, next Handler) error {
	spelling := widepath.Spell(r.URL.Path)
	x := &exchange{gate: g.longestFor(spelling), ResponseWriter: w, r: r, origin: g.Host.Origin(r)}
	switch x.verifier = x.gate.Verifier; {
	case spelling.HasDots():
		x.refuse(Problem{Status: http.StatusBadRequest, Reason: "dot_segments", Detail: "the path has a . or .. segment"})
	case x.gate.Tenants && !x.chooseTenant():
	case x.verifier.IsChallenge(r.Header) && !x.unknownTenant:
		x.answerChallenge()
	default:
		x.receive(next)
	}
	return nil
}

// longestFor returns the gate with the longest path for a request that g guards.
// g runs it in its own place, so that a request is verified even if it would
// never have reached the other.
func (g *Gate) longestFor(spelling widepath.Spelling) *Gate {
	longest := g
	for _, inner := range g.Nested {
		if inner.Path.Len() > longest.Path.Len() && inner.Path.Guards(spelling) {
			longest = inner
		}
	}
	return longest
}

// outranks reports whether a request that g has verified may skip the gate later. It may if both have one source,
// or if g has the longer path. The longer path does not count against a gate with a Query, because an app that
// routes by a parameter may do so at any path.
func (g *Gate) outranks(later *Gate) bool {
	return g.Source == later.Source || g.Path.Len() > later.Path.Len() && later.Query.IsZero()
}

// An exchange is one guarded request. It is also the ResponseWriter of the
// handlers that follow, so that an id is recorded before its 2xx leaves.
type exchange struct {
	http.ResponseWriter
	gate   *Gate
	r      *http.Request
	origin Origin
	stores Stores
	// verifier is the gate's, or that of the tenant which the path names.
	verifier      *verifier.Verifier
	tenant        string
	unknownTenant bool

	body *intake.Body // nil until it has been read
	// receipt has no Source until the request is verified.
	receipt inbound.Receipt
	claim   *dedupe.Claim // nil if the id is not to be remembered
	// contentClaim is on the signed content, where that does not cover the id.
	contentClaim *dedupe.Claim
	// detached is the context of the handlers that follow, which began at forwarded.
	detached  context.Context
	forwarded time.Time

	// recorded is set once the receipt has been stored, or handed to the store to be written later.
	recorded bool
	answered bool
	// replaced is set when the sender got our answer, and not the app's.
	replaced bool
}

type exchangeKey struct{}

// exchangeOf returns nil for a request that no gate has verified.
func exchangeOf(r *http.Request) *exchange {
	x, _ := r.Context().Value(exchangeKey{}).(*exchange)
	return x
}

// IsVerified reports whether a gate has verified a request.
func IsVerified(r *http.Request) bool { return exchangeOf(r) != nil }
