package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/service"
)

// sessions is how a Site signs visitors in: operatorSessions for the console, and portalSessions for the
// portal. open exchanges a token for a cookie, and resume exchanges the cookie for a manage.Session. Both
// return manage.ErrUnauthorized for what they do not accept. Their state is in the store, so a session works
// on every node and survives a restart.
type sessions interface {
	open(ctx context.Context, svc *service.Service, token string) (signIn, error)
	resume(v *visit) (*manage.Session, error)
	// end revokes the visit's session.
	end(v *visit) error
}

// A signIn is the cookie of a new session. home is the page to go to, unless the visitor had asked for
// another.
type signIn struct {
	cookie, value string
	expires       time.Time
	home          string
}

func (v *visit) resume() (err error) {
	if err := v.svc.Ready(); err != nil {
		return err
	}
	v.store = v.svc.Store()
	v.session, err = v.sessions.resume(v)
	return err
}

// setCookie must be called only from /login and /logout. The cookie has no Path attribute, so the browser
// scopes it to the directory of that URL, which is the site's prefix.
func (v *visit) setCookie(name, value string, maxAge int) {
	cookie := &http.Cookie{
		Name: name, Value: value, MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: v.r.TLS != nil || strings.HasPrefix(v.r.Header.Get("Origin"), "https://"), // TLS may end at a proxy
	}
	// A browser that blocks third-party cookies accepts one in a frame only if it is Partitioned. The cookie then
	// works only inside the site that embeds the frame.
	if len(v.brand.FrameAncestors) > 0 && v.r.Header.Get("Sec-Fetch-Dest") == "iframe" {
		cookie.SameSite, cookie.Secure, cookie.Partitioned = http.SameSiteNoneMode, true, true
	}
	http.SetCookie(v.w, cookie)
}

type loginView struct {
	// Next is the page to go to after signing in.
	Next      string
	SignedOut bool
	// Refusal says why a token was not accepted.
	Refusal string
}

func (v *visit) toLogin() error {
	if v.portal || v.r.Method != http.MethodGet || v.currentURL("", "") == "./" {
		return v.redirect("login", "")
	}
	return v.redirect("login?next="+url.QueryEscape(strings.TrimPrefix(v.currentURL("", ""), ".")), "")
}

func (v *visit) loginPage() error {
	return v.render(page{Name: "login", Title: "Sign in"}, loginView{Next: v.r.FormValue("next"), SignedOut: v.r.FormValue("done") != ""})
}

func (v *visit) login() error {
	if err := v.svc.Ready(); err != nil {
		return err
	}
	view := loginView{Next: v.r.PostFormValue("next"), Refusal: "That is not one of the tokens in the config."}
	in, err := v.sessions.open(v.r.Context(), v.svc, strings.TrimSpace(v.r.PostFormValue("token")))
	if errors.Is(err, errOnlyPublishes) {
		view.Refusal, err = "That token can only publish. Use one with the role admin or read.", manage.ErrUnauthorized
	}
	if errors.Is(err, manage.ErrUnauthorized) {
		v.log.Warn("sign-in refused", zap.String("reason", "authentication_failed"), zap.String("remote", v.r.RemoteAddr))
		return v.render(page{Name: "login", Title: "Sign in", status: http.StatusUnauthorized}, view)
	} else if err != nil {
		return err
	}
	v.dropOldPortalCookies(in.cookie)
	v.setCookie(in.cookie, in.value, int(time.Until(in.expires)/time.Second)+1)
	if view.Next == "" {
		return v.redirect(in.home, "")
	}
	return v.redirect(localAddress(view.Next), "")
}

func (v *visit) logout() error {
	if err := v.sessions.end(v); err != nil {
		return err
	}
	return v.redirect("login", "signed-out")
}
