package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
	"github.com/caddywebhooks/caddy-webhooks/service"
)

const (
	portalCookiePrefix = "webhooks_portal_"
	// maxPortalCookies is how many applications a browser stays signed in to. Support staff
	// open many, and a proxy refuses a request whose cookies have grown too long.
	maxPortalCookies = 16
)

var errOtherApplication = &manage.Problem{Status: http.StatusNotFound,
	Detail: "your link does not lead here, or is no longer valid: go back to the app that sent you here for a new one"}

// portalSessions keep the application's token itself in the cookie, so a session has exactly the token's
// capabilities and expires with it. Each application has its own cookie, and each URL names its application,
// so browser tabs for different customers do not affect each other.
type portalSessions struct{}

func portalCookie(app outbound.ID) string {
	return portalCookiePrefix + outbound.ApplicationIDs.Format(app)
}

// portalCookies returns a request's portal cookies, newest first (a browser sends the oldest first). Their
// number is capped, because each may cost a query.
func portalCookies(r *http.Request) []*http.Cookie {
	cookies := slices.DeleteFunc(r.Cookies(), func(c *http.Cookie) bool { return !strings.HasPrefix(c.Name, portalCookiePrefix) })
	slices.Reverse(cookies)
	return cookies[:min(len(cookies), 2*maxPortalCookies)]
}

func (portalSessions) open(ctx context.Context, svc *service.Service, token string) (signIn, error) {
	session, err := manage.Authenticate(ctx, svc, token)
	if err != nil {
		return signIn{}, err
	}
	app := session.Caller.Application
	return signIn{portalCookie(app), token, session.Expires, appPath(app)}, nil
}

// resume finds the session for the application that the request names, in its path or in the query parameter
// "app". If the request names none, it finds the newest session.
func (portalSessions) resume(v *visit) (*manage.Session, error) {
	ctx, ref, missing := v.r.Context(), cmp.Or(v.r.PathValue("app"), v.r.URL.Query().Get("app")), manage.ErrUnauthorized
	cookies := portalCookies(v.r)
	own := portalCookie(outbound.ApplicationIDs.Parse(ref))
	if slices.ContainsFunc(cookies, func(c *http.Cookie) bool { return c.Name == own }) {
		cookies = slices.DeleteFunc(cookies, func(c *http.Cookie) bool { return c.Name != own })
	}
	for _, cookie := range cookies {
		session, err := manage.Authenticate(ctx, v.svc, cookie.Value)
		if errors.Is(err, manage.ErrUnauthorized) {
			continue
		}
		if err != nil || ref == "" || cookie.Name == own {
			return session, err
		}
		// ref matched no cookie's name, but it may be the uid of this session's application.
		if _, err = session.Application(ctx, ref); !manage.IsNotFound(err) {
			return session, err
		}
		missing = errOtherApplication
	}
	return nil, missing
}

func (portalSessions) end(v *visit) error {
	err := v.session.Logout(v.r.Context())
	if err == nil {
		v.setCookie(portalCookie(v.app.ID), "", -1)
	}
	return err
}

// dropOldPortalCookies deletes the oldest portal cookies, so that adding the named one does not exceed
// maxPortalCookies.
func (v *visit) dropOldPortalCookies(name string) {
	others := slices.DeleteFunc(portalCookies(v.r), func(c *http.Cookie) bool { return c.Name == name })
	if v.portal && len(others) >= maxPortalCookies {
		for _, old := range others[maxPortalCookies-1:] {
			v.setCookie(old.Name, "", -1)
		}
	}
}
