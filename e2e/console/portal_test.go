package console

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

const exampleLogo = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 28 28" width="28" height="28"><circle cx="14" cy="14" r="12" style="fill:#ffb000"/></svg>`

// startOverHTTPS serves both sites of consoleConfig with TLS, at 127.0.0.1. The API is also on a third, without.
func startOverHTTPS(t *testing.T, options ...string) (c *testrig.Caddy, console, portal string) {
	t.Helper()
	c = testrig.New(t)
	id, ports := testrig.NewAuthority(t, "private").Issue("gateway"), []int{testrig.Port(t), testrig.Port(t)}
	console, portal = "https://"+testrig.Addr(ports[0]), "https://"+testrig.Addr(ports[1])
	c.WriteFile("logo.svg", exampleLogo)
	config := strings.NewReplacer("http://127.0.0.1:$PORT2", portal, "{\nwebhooks {", "{\nauto_https off\nservers {\nprotocols h1 h2\n}\nwebhooks {").
		Replace(consoleConfig(harness.SQLite, options...))
	c.Start(config + fmt.Sprintf("%s {\ntls %s %s\nimport dispatch\n}\n%s {\ntls %[2]s %[3]s\nhandle_path /hooks* {\nwebhook_portal\n}\n}\n",
		console, c.WriteFile("cert.pem", id.Certificate), c.WriteFile("key.pem", id.Key), portal))
	return c, console + "/console/", portal + "/hooks/"
}

func (b *browser) cookies(url string) (all []*network.Cookie) {
	browserRun(b, "reading cookies", chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		got, err := chromedp.Call(ctx, network.GetCookies, network.GetCookiesParams{URLs: []string{url}})
		all = got.Cookies
		return err
	}))
	return all
}

func TestSessionsOverHTTPSHaveSecureCookies(t *testing.T) {
	t.Parallel()
	b := newWholeBrowser(t)
	c, console, portal := startOverHTTPS(t)
	consoleApp(c, "acme", "Acme")
	b.signIn(console)
	b.see("Overview")
	b.open(consoleAccess(c, "acme", "{}").URL)
	b.see("Where webhooks for Acme")
	for _, site := range []string{console, portal} {
		if got := b.cookies(site); len(got) != 1 || !got[0].Secure || !got[0].HTTPOnly || got[0].SameSite != "Lax" {
			t.Errorf("%s has the cookies %+v", site, got)
		}
		b.open(site)
		if b.follow("Sign out"); len(b.cookies(site)) != 0 {
			t.Errorf("%s keeps its cookie after signing out", site)
		}
	}
}

func TestPortalWorksInTheFrameOfANamedSiteWithoutThirdPartyCookies(t *testing.T) {
	t.Parallel()
	product := func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/cookie":
			w.Header().Set("Set-Cookie", "probe=1; Secure; SameSite=None")
			fmt.Fprint(w, "<script>document.write('cookies: [' + document.cookie + ']')</script>")
		default:
			fmt.Fprintf(w, `<!doctype html><body><iframe width=1200 height=800 src=%q onload="document.title = 'loaded'"></iframe>`, r.FormValue("frame"))
		}
	}
	named, other, r := testrig.NewReceiver(t, product), testrig.NewReceiver(t, product), testrig.NewReceiver(t)
	// To a browser, localhost and 127.0.0.1 are two sites.
	origin := func(r *testrig.Receiver) string { return strings.Replace(r.URL, "127.0.0.1", "localhost", 1) }
	c, console, portal := startOverHTTPS(t, "portal {\nname \"Parcel & Co\"\nframe_ancestors "+origin(named)+"\n}")
	consoleApp(c, "acme", "Acme")
	b := newWholeBrowser(t)
	b.tolerate("frame-ancestors", "autofocus")
	frame := func(site *testrig.Receiver, url string) *browser {
		b.open(origin(site) + "/?frame=" + strings.ReplaceAll(url, "#", "%23"))
		return b.inFrame()
	}
	frame(named, other.URL+"/cookie").see("cookies: []")

	f := frame(named, consoleAccess(c, "acme", "{}").URL)
	f.see("Parcel & Co", "No endpoints yet")
	f.eval(`document.querySelector("a.primary").click()`)
	f.see("Add an endpoint")
	f.eval(`document.querySelector("[name=url]").value = "` + r.URL + `", document.querySelector("button.primary").click()`)
	f.see("whsec_")
	harness.Send(c, "acme", 1)
	f.see("HTTP 200")
	if address := f.eval("location"); strings.Contains(address, "portal_") {
		t.Errorf("the token is in %s", address)
	}
	// The session belongs to the site with the frame.
	b.open(portal)
	b.see("Parcel & Co", "You need a link")
	f = frame(named, portal)
	f.see(r.URL)
	f.eval(`document.querySelector("form[action^=logout] button").click()`)
	f.see("Parcel & Co", "You are signed out")

	for site, url := range map[*testrig.Receiver]string{other: consoleAccess(c, "acme", "{}").URL, named: console + "login"} {
		if at := frame(site, url).eval("location.protocol"); at != "chrome-error:" {
			t.Errorf("%s has %s in a frame", origin(site), url)
		}
	}
}

func TestPortalHasTheServicesLookAndAPublicCatalogue(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	c, _, portal := startOverHTTPS(t, "header_names svix", "portal {\nname \"Parcel <&> Co\"\nlogo $DIR/logo.svg\ncolor \"#ffb000\"\npublic_catalogue\n}")
	consoleApp(c, "acme", "Acme")
	c.API(http.MethodPost, "/event-type", `{"name":"parcel.shipped","description":"A parcel <b>left</b> the depot.","schemas":{"1":{"type":"object",
		"properties":{"trackingId":{"type":"string"}},"examples":[{"trackingId":"PX-1042"}]}}}`).Want(http.StatusCreated)
	c.API(http.MethodPost, "/event-type", `{"name":"parcel.old","archived":true}`).Want(http.StatusCreated)

	b.open(portal)
	b.inspect("brand-signed-out")
	b.follow("event types")
	b.see("Parcel <&> Co", "A parcel <b>left</b> the depot.")
	b.lacks("parcel.old", "Sign out")
	b.inspect("catalogue")
	b.follow("parcel.shipped")
	b.see(`"trackingId": "PX-1042"`, "JSON Schema", `"type": "string"`)
	b.inspect("catalogue-type")
	b.follow("Verifying")
	b.see("svix-signature", "HMAC-SHA256")
	b.inspect("catalogue-verifying")
	b.open(portal + "catalogue/type/parcel.old")
	b.see("There is no such event type")

	b.open(consoleAccess(c, "acme", "{}").URL)
	b.see("No endpoints yet")
	const look = `[document.querySelector(".brand img").naturalWidth, getComputedStyle(document.querySelector(".primary")).backgroundColor, document.title]`
	if got := b.eval(look); got != "28,rgb(255, 176, 0),Endpoints · Acme · Parcel <&> Co" {
		t.Errorf("the logo's width, the button and the title are %s", got)
	}
	b.inspect("brand-portal")
}

func TestPortalHasNoCatalogueOrFrameUnlessAskedAndNamesBadSettings(t *testing.T) {
	t.Parallel()
	c := testrig.Start(t, consoleConfig(harness.SQLite))
	testrig.Do(t, http.MethodGet, c.URL2+"/hooks/catalogue", "").Want(http.StatusNotFound)
	c.WriteFile("large.png", strings.Repeat("x", 512<<10+1))
	for option, cause := range map[string]string{
		"portal {\ncolor #ffb000\n}": "in quotes", "portal {\ncolor red\n}": "is not a colour", "portal {\nlogo logo.gif\n}": "must end in .svg",
		"portal {\nlogo none.svg\n}": "no such file", "portal {\nlogo large.png\n}": "512 KiB", "portal {\nframe_ancestors *\n}": "is not an origin",
		"portal {\nframe_ancestors \"https://a.example; script-src *\"\n}": "is not an origin", "portal {\nframe_ancestors https://a.example/path\n}": "is not an origin",
		"token another-token-for-the-tests {\nrole writer\n}": "admin, read or publish", "token $TOKEN {\nrole read\n}": "the same text",
	} {
		if err := c.Validate(consoleConfig(harness.SQLite, option)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s must be refused with %q: %v", option, cause, err)
		}
	}
}

func TestABrowserKeepsOnlyItsNewestPortalSessions(t *testing.T) {
	t.Parallel()
	b, c := newBrowser(t), testrig.Start(t, consoleConfig(harness.SQLite))
	for i := range 18 {
		consoleApp(c, fmt.Sprint("app", i), fmt.Sprintf("Shop %d", i))
		b.open(consoleAccess(c, fmt.Sprint("app", i), "{}").URL)
		b.see(fmt.Sprintf("for Shop %d are", i))
	}
	if b.open(c.URL2 + "/hooks/apps/app2"); len(b.cookies(c.URL2+"/hooks/")) != 16 {
		t.Errorf("the browser has %d cookies", len(b.cookies(c.URL2+"/hooks/")))
	}
	b.see("for Shop 2 are")
}
