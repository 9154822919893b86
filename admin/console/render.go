package console

import (
	"bytes"
	"cmp"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/internal/fairshare"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

//go:embed assets templates
var files embed.FS

// templates returns each page's template by name. Each includes everything in templates/shared.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(templateFuncs).ParseFS(files, "templates/shared/*.html"))
	names, _ := fs.Glob(files, "templates/*.html")
	pages := map[string]*template.Template{}
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return pages
})

// notices are the messages shown after an action. The redirect's "done" parameter is a key of this map, so a
// crafted link cannot put its own text on a page. They are in the past tense, because the page refreshes
// itself and may soon show a newer state.
var notices = map[string]string{
	"repeated":    "That form had been sent already, so nothing was done twice.",
	"application": "The application was created.",
	"removed":     "The application was deleted.",
	"created":     "The endpoint was added. Verify what it gets with its signing secret.",
	"saved":       "Your changes were saved.",
	"enabled":     "The endpoint was enabled.",
	"disabled":    "The endpoint was disabled.",
	"deleted":     "The endpoint was deleted.",
	"recovering":  "What it missed was queued.",
	"retrying":    "Its retries were brought forward.",
	"skipped":     "The message was skipped.",
	"rotated":     "The endpoint was given a new signing secret.",
	"tested":      "A test message was queued.",
	"resent":      "The message was queued again.",
	"paused":      "The destination was paused.",
	"resumed":     "The destination was resumed.",
	"moving":      "The move was started.",
	"replaying":   "The replay was started.",
	"requeued":    "The webhook was queued again.",
	"discarded":   "The delivery was discarded.",
	"tenant":      "The tenant was added.",
	"rekeyed":     "The tenant's secrets were replaced.",
	"withdrawn":   "The tenant was deleted.",
	"erased":      "The request was erased.",
}

// A page is the data that the layout template gets. A handler sets the first group of fields, and Query.
// render fills in the rest.
type page struct {
	// Name is the name of the page's template. Tab is the entry of the navigation to highlight.
	Name, Title, Tab string
	// Refresh is the number of seconds between automatic updates (see assets/live.js), or 0 for none.
	Refresh int
	status  int

	Root, Here, Version, Notice, Query string
	Portal, SignedIn, Sends, Receives  bool
	Can                                permissions
	App                                *outbound.Application
	Brand                              Brand
	// Actor is the name of the operator's token. Public is set in the public catalogue.
	Actor  string
	Public bool
	// Home and Catalogue are the paths of the start page and of the event types. In the portal, AppQuery is
	// appended to each link whose path names no application, so that a browser tab stays with its own one.
	Home, Catalogue, AppQuery string
	// View is the page's own data.
	View any
}

// permissions only decide which controls a page shows. Package manage enforces them.
type permissions struct{ Operate, Manage, Send, SeeSecret, Rotate bool }

func (v *visit) permissions() permissions {
	if v.session == nil {
		return permissions{}
	}
	can := v.session.Can
	return permissions{can(manage.Operate), can(manage.ManageEndpoint), can(manage.CreateAttempts), can(manage.ViewEndpointSecret), can(manage.ManageEndpointSecret)}
}

// statusOf returns the HTTP status for a page with a form: that of the form's Problem, or 200 if it has none.
func statusOf(p *manage.Problem) int {
	if p == nil {
		return http.StatusOK
	}
	return p.Status
}

func (v *visit) render(p page, view any) error {
	p.Root, p.Here, p.Version, p.View = v.root, v.currentURL("", ""), v.version, view
	p.Portal, p.SignedIn, p.Can, p.App = v.portal, v.session != nil && !v.public, v.permissions(), v.app
	p.Sends, p.Receives, p.Brand, p.Public = v.sends(), v.receives, v.brand, v.public
	switch p.Home, p.Catalogue = "./", "event-types"; {
	case v.public:
		p.Home, p.Catalogue = "catalogue", "catalogue"
	case v.portal && v.app != nil:
		p.Home, p.AppQuery = appPath(v.app.ID), "?app="+v.appRef()
	case !v.portal && p.SignedIn:
		p.Actor = v.session.Name
	}
	if p.Notice = notices[v.r.Form.Get("done")]; p.Notice != "" {
		p.Refresh = min(p.Refresh, 1) // refresh quickly, so that the effect of the action shows soon
	}
	var out bytes.Buffer
	err := fairshare.Do(v.r.Context(), func() error { return templates()[p.Name].ExecuteTemplate(&out, "layout", p) })
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = out.WriteTo(v.w)
	return nil
}

// sendFile responds with content as a download, which no browser will open as a page.
func (v *visit) sendFile(name string, content []byte) error {
	v.w.Header().Set("Content-Type", "application/octet-stream")
	v.w.Header().Set("Content-Disposition", "attachment; filename="+name)
	_, _ = v.w.Write(content)
	return nil
}

var failureTitles = map[int]string{
	http.StatusNotFound:            "Not found",
	http.StatusForbidden:           "Not allowed",
	http.StatusTooManyRequests:     "Too many requests",
	http.StatusServiceUnavailable:  "Unavailable just now",
	http.StatusInternalServerError: "Something went wrong",
}

// fail responds with a page that explains an error.
func (v *visit) fail(err error) {
	problem := manage.Explain(err)
	if problem.Status >= http.StatusInternalServerError && v.r.Context().Err() == nil {
		v.log.Error("cannot serve a page", zap.String("reason", problem.Code), zap.String("route", v.r.Pattern), zap.Error(err))
	}
	if problem.Status == http.StatusTooManyRequests {
		v.w.Header().Set("Retry-After", "5")
	}
	title := cmp.Or(failureTitles[problem.Status], "That could not be done")
	if v.render(page{Name: "failure", Title: title, status: problem.Status}, problem) != nil {
		http.Error(v.w, problem.Detail, problem.Status)
	}
}
