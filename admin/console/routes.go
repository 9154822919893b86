package console

import (
	"net/http"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/service"
)

// NewConsole returns the operator's console. svc is called for each request, to get the current service.
func NewConsole(svc func() *service.Service, tokens manage.Tokens, log *zap.Logger) *Site {
	s := newSite(svc, operatorSessions(tokens), Brand{}, log)
	s.page("GET /{$}", (*visit).overview)
	s.page("GET /audit", (*visit).audit)
	s.sendingPage("GET /apps", (*visit).applications)
	s.sendingPage("GET /apps/new", (*visit).newApplication)
	s.sendingPage("POST /apps/new", (*visit).createApplication)
	s.sendingPage("GET /apps/{app}/edit", (*visit).editApplication)
	s.sendingPage("POST /apps/{app}/edit", (*visit).updateApplication)
	s.sendingPage("POST /apps/{app}/delete", (*visit).deleteApplication)
	s.sendingPage("POST /apps/{app}/link", (*visit).portalLink)

	const source = "/sources/{source}"
	const receipt, destination = source + "/receipts/{receipt}", source + "/destinations/{destination}"
	s.page("GET /sources", (*visit).sources)
	s.page("GET "+source, (*visit).source)
	s.page("GET "+source+"/refusals", (*visit).refusals)
	s.page("GET "+source+"/tenants", (*visit).tenants)
	s.page("POST "+source+"/tenants", (*visit).putTenant)
	s.page("POST "+source+"/tenants/{tenant}/delete", (*visit).deleteTenant)
	s.page("GET "+source+"/receipts", (*visit).receipts)
	s.page("GET "+receipt, (*visit).receipt)
	s.page("GET "+receipt+"/payload", (*visit).downloadRequest)
	s.page("POST "+receipt+"/resend", (*visit).resendWebhook)
	s.page("POST "+receipt+"/discard", (*visit).discard)
	s.page("POST "+receipt+"/erase", (*visit).eraseRequest)
	s.page("GET "+destination, (*visit).destination)
	s.page("POST "+destination+"/pause", (*visit).pause)
	s.page("POST "+destination+"/resume", (*visit).unpause)
	s.page("POST "+destination+"/move", (*visit).move)
	s.page("GET "+destination+"/replay", (*visit).replayForm)
	s.page("POST "+destination+"/replay", (*visit).startReplay)
	return s
}

// NewPortal returns the customers' portal, which is entered with an application's token.
func NewPortal(svc func() *service.Service, brand Brand, log *zap.Logger) *Site {
	s := newSite(svc, portalSessions{}, brand, log)
	s.portal = true
	s.page("GET /{$}", func(v *visit) error { return v.redirect(appPath(v.app.ID), "") })
	if brand.PublicCatalogue {
		s.publicPage("GET /catalogue", (*visit).eventTypes)
		s.publicPage("GET /catalogue/type/{name}", (*visit).eventType)
		s.publicPage("GET /catalogue/verifying", (*visit).verifying)
	}
	return s
}

func newSite(svc func() *service.Service, sessions sessions, brand Brand, log *zap.Logger) *Site {
	s := &Site{service: svc, log: log, sessions: sessions, brand: brand, version: assetVersion() + brand.version(), mux: http.NewServeMux()}
	s.handle("/", func(*visit) error { return errNoPage })
	s.handle("GET /assets/{name}", withForm(maxLoginForm, (*visit).asset))
	s.handle("GET /login", withForm(maxLoginForm, (*visit).loginPage))
	s.handle("POST /login", withForm(maxLoginForm, (*visit).login))
	s.page("POST /logout", (*visit).logout)
	s.page("GET /search", (*visit).search)

	const app, endpoint, message = "/apps/{app}", "/apps/{app}/endpoints/{endpoint}", "/apps/{app}/messages/{message}"
	s.sendingPage("GET /event-types", (*visit).eventTypes)
	s.sendingPage("GET /event-types/type/{name}", (*visit).eventType)
	s.sendingPage("GET /event-types/verifying", (*visit).verifying)
	s.sendingPage("GET "+app, (*visit).application)
	s.sendingPage("GET "+app+"/endpoints/new", (*visit).newEndpoint)
	s.sendingPage("POST "+app+"/endpoints/new", (*visit).createEndpoint)
	s.sendingPage("GET "+endpoint, (*visit).endpoint)
	s.sendingPage("GET "+endpoint+"/edit", (*visit).editEndpoint)
	s.sendingPage("POST "+endpoint+"/edit", (*visit).updateEndpoint)
	s.sendingPage("GET "+endpoint+"/access", (*visit).access)
	s.sendingPage("POST "+endpoint+"/tls", (*visit).saveTLS)
	s.sendingPage("POST "+endpoint+"/oauth", (*visit).saveOAuth)
	s.sendingPage("POST "+endpoint+"/legacy-secret", (*visit).saveLegacySecret)
	s.sendingPage("POST "+endpoint+"/enable", (*visit).enable)
	s.sendingPage("POST "+endpoint+"/disable", (*visit).disable)
	s.sendingPage("POST "+endpoint+"/recover", (*visit).recoverAll)
	s.sendingPage("POST "+endpoint+"/retry", (*visit).retryNow)
	s.sendingPage("GET "+endpoint+"/replay", (*visit).bulkReplayForm)
	s.sendingPage("POST "+endpoint+"/replay", (*visit).startBulkReplay)
	s.sendingPage("POST "+endpoint+"/rotate", (*visit).rotate)
	s.sendingPage("POST "+endpoint+"/test", (*visit).sendTest)
	s.sendingPage("POST "+endpoint+"/resend", (*visit).resend)
	s.sendingPage("POST "+endpoint+"/skip", (*visit).skip)
	s.sendingPage("POST "+endpoint+"/delete", (*visit).deleteEndpoint)
	s.sendingPage("GET "+app+"/messages", (*visit).messages)
	s.sendingPage("GET "+message, (*visit).message)
	s.sendingPage("GET "+message+"/payload", (*visit).download)
	return s
}

// Routes returns the pattern of each of the site's pages and forms.
func (s *Site) Routes() []string { return s.routes }
