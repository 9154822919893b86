// Package manage implements every operation that the API and the console offer, with its validation, its
// permission check and its audit entry. The operations are methods of Session. They take applications,
// endpoints and messages as a URL names them: by public id, or by uid or event id.
//
// Start at session.go, then read the file of the resource that you need, such as endpoints.go. Explain turns
// any error from this package into a status and a message that the caller may see.
package manage

import (
	"context"
	"crypto/sha256"
	"errors"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
	"github.com/caddywebhooks/caddy-webhooks/service"
)

// A Caller is an authenticated identity: one of the operator's tokens from the config, or the token of one
// application, which a portal link carries.
type Caller struct {
	Capabilities Capability
	// Name identifies the caller in the audit log. It is the name of the operator's token, or the sessionId of an
	// application's token.
	Name string
	// Role is empty for an application's token.
	Role Role
	// Application, Expires and TokenHash are set only for an application's token.
	Application outbound.ID
	Expires     time.Time
	TokenHash   []byte
}

// Can reports whether the caller has a capability.
func (c Caller) Can(needed Capability) bool { return c.Capabilities&needed == needed }

// Require returns a Problem unless the caller has a capability.
func (c Caller) Require(needed Capability) error {
	switch {
	case c.Can(needed):
		return nil
	case c.Role != "":
		return forbidden("this token has the role " + string(c.Role) + ", which does not allow this")
	case needed&^AppTokenCapabilities != 0:
		return forbidden("this needs the operator's token, not an application's")
	}
	return forbidden("this token lacks the capability " + needed.String())
}

// wording chooses between two texts for an error, so that a customer is not told about settings that only the
// operator can change.
func (c Caller) wording(forOperator, forCustomer string) string {
	if c.Role != "" {
		return forOperator
	}
	return forCustomer
}

// A Session runs operations on behalf of one Caller, for the length of one request.
type Session struct {
	Caller
	service *service.Service
	store   *store.Store
}

// Operator returns the session of a caller that has presented one of the operator's tokens.
func Operator(svc *service.Service, t Token) (*Session, error) {
	return newSession(svc, Caller{Capabilities: t.Role.Capabilities(), Name: t.Name, Role: t.Role})
}

// Anonymous returns the session of a visitor to the public catalogue of event types. All such visitors count
// as one read-only token, and so share one request limit. Its application does not exist.
func Anonymous(svc *service.Service) (*Session, error) {
	return newSession(svc, Caller{Capabilities: ViewBase, Application: -1, TokenHash: []byte("anonymous")})
}

func newSession(svc *service.Service, c Caller) (*Session, error) {
	if err := svc.Ready(); err != nil {
		return nil, err
	}
	return &Session{c, svc, svc.Store()}, nil
}

// Authenticate returns the session of an application's token, or ErrUnauthorized.
func Authenticate(ctx context.Context, svc *service.Service, token string) (*Session, error) {
	if !strings.HasPrefix(token, tokenPrefix) {
		return nil, ErrUnauthorized
	}
	if err := svc.Ready(); err != nil {
		return nil, err
	}
	t, err := svc.Store().Token(ctx, hashToken(token))
	if errors.Is(err, store.ErrNotFound) {
		return nil, ErrUnauthorized
	} else if err != nil {
		return nil, err
	}
	capabilities, err := ParseCapabilities(strings.Split(t.Capabilities, ","))
	if err != nil {
		return nil, err
	}
	return newSession(svc, Caller{Capabilities: capabilities, Name: t.Session, Application: t.Application, Expires: t.Expires, TokenHash: t.Hash})
}

func hashToken(token string) []byte {
	hash := sha256.Sum256([]byte(token))
	return hash[:]
}

// application checks that the caller has the needed capability, and finds an application by its id or uid. An
// application's token gets "not found" for every application but its own.
func (s *Session) application(ctx context.Context, needed Capability, ref string) (*outbound.Application, error) {
	if err := s.Require(needed); err != nil {
		return nil, err
	}
	a, err := s.store.Application(ctx, ref)
	if err == nil && !s.Can(ViewAll) && a.ID != s.Caller.Application {
		err = store.ErrNotFound
	}
	if err != nil {
		return nil, orMissing(err, "application")
	}
	return a, nil
}

// writableApplication is like application, but refuses the gateway's own reserved applications.
func (s *Session) writableApplication(ctx context.Context, needed Capability, ref string) (*outbound.Application, error) {
	a, err := s.application(ctx, needed, ref)
	if err == nil && outbound.Reserved(a.UID) {
		return nil, store.ErrReserved
	}
	return a, err
}

func (s *Session) endpoint(ctx context.Context, needed Capability, app, ref string) (*outbound.Application, *outbound.Endpoint, error) {
	a, err := s.application(ctx, needed, app)
	if err != nil {
		return nil, nil, err
	}
	e, err := s.store.Endpoint(ctx, a.ID, ref)
	return a, e, orMissing(err, "endpoint")
}

func (s *Session) message(ctx context.Context, needed Capability, app, ref string) (*store.MessageRecord, error) {
	a, err := s.application(ctx, needed, app)
	if err != nil {
		return nil, err
	}
	m, err := s.store.FindMessage(ctx, a.ID, ref)
	return m, orMissing(err, "message")
}
