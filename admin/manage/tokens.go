package manage

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

const tokenPrefix = "portal_"

// TokenFields describe an application's token. The zero value asks for one
// with every capability, for MaxLifetime.
type TokenFields struct {
	Lifetime *time.Duration
	// Capabilities names the token's capabilities. Nil means all. ReadOnly overrides it with ViewBase alone.
	Capabilities []string
	ReadOnly     bool
	// Session is the token's sessionId, by which ExpireTokens can revoke it and the audit log names it.
	Session string
	// Create, if set, is the application to create if it does not exist.
	Create *ApplicationFields
}

// An IssuedToken is a new application's token. Only its hash is stored, so it cannot be read again.
type IssuedToken struct {
	Token string
	// URL signs in to the portal. It is empty without a portal_url.
	URL     string
	Expires time.Time
}

// CreateToken creates a token for one application.
func (s *Session) CreateToken(ctx context.Context, app string, f TokenFields) (issued IssuedToken, err error) {
	lifetime, capabilities := *cmp.Or(f.Lifetime, new(MaxLifetime)), AppTokenCapabilities
	if f.Capabilities != nil {
		capabilities, err = ParseCapabilities(f.Capabilities)
	}
	err = cmp.Or(s.Require(Operate), err, checkLifetime("expiry", lifetime, time.Second), checkLine("sessionId", f.Session), f.Create.checkNested())
	if err != nil {
		return issued, err
	}
	if f.ReadOnly {
		capabilities = ViewBase
	}
	a, err := s.writableApplication(ctx, Operate, app)
	if IsNotFound(err) && f.Create != nil {
		if err = s.ensureApplication(ctx, app, *f.Create); err == nil {
			a, err = s.writableApplication(ctx, Operate, app)
		}
	}
	if err != nil {
		return issued, err
	}

	issued = IssuedToken{Token: tokenPrefix + rand.Text() + rand.Text(), Expires: time.Now().Add(lifetime).UTC().Truncate(time.Millisecond)}
	if portal := s.service.Settings().PortalURL; portal != "" {
		issued.URL = portal + "/login#token=" + issued.Token // a fragment reaches no log, and no Referer
	}
	detail := []string{capabilities.String(), "until " + issued.Expires.Format(time.RFC3339)}
	if f.Session != "" {
		detail = append(detail, "sessionId "+f.Session)
	}
	return issued, orMissing(s.store.CreateToken(s.withAudit(ctx, applicationEntry("link.create", a, detail...)), store.Token{
		Hash: hashToken(issued.Token), Application: a.ID, Capabilities: capabilities.String(), Session: f.Session, Expires: issued.Expires,
	}), "application")
}

// Logout revokes the caller's token.
func (s *Session) Logout(ctx context.Context) error {
	if s.TokenHash == nil {
		return forbidden("the operator's token is revoked by taking it out of the config")
	}
	a, err := s.Application(ctx, outbound.ApplicationIDs.Format(s.Caller.Application))
	if err != nil {
		return err
	}
	return s.store.DeleteToken(s.withAudit(ctx, applicationEntry("link.sign_out", a)), s.TokenHash)
}

// ExpireTokens makes an application's tokens expire after within at the latest, or at once if that is 0. It
// applies to the tokens with the given sessionIds, or to all if sessions is empty.
func (s *Session) ExpireTokens(ctx context.Context, app string, sessions []string, within time.Duration) error {
	a, err := s.application(ctx, Operate, app)
	valid := func(session string) bool { return session != "" && checkLine("", session) == nil }
	err = cmp.Or(err, checkLifetime("expiry", within, 0), checkList("sessionIds", sessions, MaxSessions, valid, "a line of 1 to 256 characters"))
	if err != nil {
		return err
	}
	return s.store.ExpireTokens(s.withAudit(ctx, applicationEntry("link.revoke", a, sessions...)), a.ID, sessions, within)
}
