package console

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	_ "modernc.org/sqlite"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// consoleFlaws is a script that lists what is wrong with the layout of a page, or with its use by keyboard.
const consoleFlaws = `[
	document.documentElement.scrollWidth > document.documentElement.clientWidth && "scrolls sideways",
	[...document.querySelectorAll("h1")].filter((e) => e.checkVisibility()).length != 1 && "has not one main heading",
	[...document.styleSheets].filter((sheet) => sheet.cssRules.length).length < 3 && "lacks a style sheet",
	matchMedia("(prefers-color-scheme: dark)").matches != (getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128) && "ignores the colour scheme",
	...[...document.querySelectorAll("input:not([type=hidden]), select, textarea")].map((e) => !e.labels.length && !e.ariaLabel && "has no label for " + e.name),
	...[...document.querySelectorAll("a, button, summary")].map((e) => (e.tabIndex < 0 || !e.textContent.trim()) && "has a control without focus or name"),
].filter(Boolean).join(", ")`

// axeFindings is a script that lists what axe-core finds serious or critical. resultTypes
// spares axe-core from describing each element that passes, which is slow.
const axeFindings = `axe.run({ preload: false, resultTypes: ["violations"] }).then(({ violations }) => violations.filter((v) => ["serious", "critical"].includes(v.impact))
	.map((v) => v.id + ": " + v.nodes.map((n) => n.target + " " + n.failureSummary).join("; ")).join("\n"))`

func (b *browser) loadAxe() {
	b.t.Helper()
	script, err := os.ReadFile("node_modules/axe-core/axe.min.js")
	if err != nil {
		testrig.Missing(b.t, `axe-core (run "npm ci" in e2e/console)`)
	}
	browserRun(b, "loading axe-core", b.evaluate(string(script)+`; "loaded"`))
}

// inspect checks the page wide and narrow, light and dark. It saves pictures of
// it in the folder that WEBHOOKS_SCREENSHOTS names, if any.
func (b *browser) inspect(name string) {
	b.t.Helper()
	b.loadAxe()
	for _, scheme := range []string{"light", "dark"} {
		browserRun(b, "choosing colours", chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
			_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			})
			return err
		}))
		for _, width := range []int64{360, 1200} {
			browserRun(b, "resizing", chromedp.EmulateViewport(width, 640))
			if flaws := b.eval(consoleFlaws) + b.eval(axeFindings); flaws != "" {
				b.t.Errorf("%s, %s and %d wide, %s", name, scheme, width, flaws)
			}
			if folder := os.Getenv("WEBHOOKS_SCREENSHOTS"); folder != "" {
				picture := browserRun(b, "taking a picture", chromedp.FullScreenshot(100))
				if err := os.WriteFile(filepath.Join(folder, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), picture, 0o644); err != nil {
					b.t.Fatal(err)
				}
			}
		}
	}
}

// consolePast writes made-up hourly counts of attempts for the past week into the store, so
// that the charts have something to draw. It returns how many of them succeeded.
func consolePast(t *testing.T, c *testrig.Caddy, app string) (succeeded int) {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(c.Dir, "webhooks.db")+"?_pragma=busy_timeout(60000)")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	query, now := "INSERT INTO activity VALUES ", time.Now().Unix()/3600
	for ago := int64(1); ago < 160; ago++ {
		n, failed := 34+int(14*math.Cos(float64(ago-6)*math.Pi/12))+int(ago*7%9), max(12-3*ago, 0)+ago%11/10*2
		query += fmt.Sprintf("(%[1]d, 0, 99, %[3]d, %[4]d), (%[1]d, %[2]d, 99, %[3]d, %[4]d),", now-ago, outbound.ApplicationIDs.Parse(app), n, failed)
		succeeded += n
	}
	if _, err := db.Exec(query[:len(query)-1]); err != nil {
		t.Fatal(err)
	}
	return succeeded
}

func TestConsolePagesFitAnyScreen(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	c := testrig.Start(t, consoleConfig(harness.SQLite, "retry_schedule 1h"))
	root := c.URL + "/ops/console/"
	visit := func(name, path string) {
		t.Helper()
		b.open(root + path)
		b.inspect(name)
	}
	visit("login", "login")
	b.signIn(root)
	visit("first-overview", "")
	visit("first-applications", "apps")
	visit("first-event-types", "event-types")

	acme := consoleApp(c, "acme", "Acme Freight")
	consoleApp(c, "globex", "Globex Retail")
	consoleApp(c, "initech", "Initech")
	for name, description := range map[string]string{"invoice.paid": "An invoice was paid in full.", "invoice.overdue": "An invoice passed its due date.", "customer.created": "A customer signed up."} {
		c.API(http.MethodPost, "/event-type", `{"name":"`+name+`","description":"`+description+`"}`).Want(http.StatusCreated)
	}
	gone := testrig.NewReceiver(t, testrig.Status(http.StatusOK), testrig.Status(http.StatusGone))
	failing := testrig.NewReceiver(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error":"the ledger is locked for maintenance"}`, http.StatusInternalServerError)
	})
	consoleEndpoint(c, "acme/orders", testrig.NewReceiver(t).URL+"/webhooks/orders", `"description":"Order service"`)
	consoleEndpoint(c, "acme/ledger", failing.URL+"/integrations/ledger/v2/incoming-webhooks", `"description":"Accounting sync"`,
		`"eventTypes":["invoice.*"]`, `"throttleRate":50`, `"headers":{"Authorization":"Bearer abc","X-Region":"eu"}`)
	consoleEndpoint(c, "globex/billing", gone.URL+"/hooks/billing", `"description":"Billing"`)
	publish := func(app string, n int) (id string) {
		return c.API(http.MethodPost, "/app/"+app+"/msg", fmt.Sprintf(`{"eventType":"invoice.paid","eventId":"evt_%d","payload":
			{"type":"invoice.paid","timestamp":"2026-03-02T09:30:00Z","data":{"id":"inv_%[1]d","amount":4200,"currency":"EUR"}}}`, 1040+n)).Want(http.StatusAccepted).ID()
	}
	var message string
	for n := range 6 {
		message = publish("acme", n)
		publish("globex", n)
		harness.Attempts(t, c, "globex/billing", min(n+1, 2))
	}
	harness.Attempts(t, c, "acme/ledger", 6)
	harness.Await(t, c, "acme/orders", harness.Stats{Delivered: 6})
	consoleInbound(t, c)
	past := consolePast(t, c, acme)

	visit("overview", "")
	b.open(root + "?period=7d")
	b.see(fmt.Sprintf("%d,%03d delivered", (past+7)/1000, (past+7)%1000))
	b.inspect("overview-week")
	visit("applications", "apps")
	visit("application-form", "apps/new")
	visit("application", "apps/acme")
	visit("messages", "apps/acme/messages")
	visit("message", "apps/acme/messages/"+message)
	visit("search", "search?q=evt_1041")
	visit("search-nothing", "search?q=msg_nothing")
	visit("not-found", "apps/nobody")
	visit("endpoint-disabled", "apps/globex/endpoints/billing")
	gone.Answer(testrig.Status(http.StatusOK), testrig.Status(http.StatusOK), testrig.Hold(nil, 0))
	b.follow("Re-enable endpoint")
	b.see("2 of 5 arrived")
	b.inspect("endpoint-recovering")
	b.open(root + "apps/acme")
	b.click("Portal link")
	b.follow("Make link")
	b.inspect("link")

	link := b.eval(`document.querySelector(".copyable code").textContent`)
	root = c.URL2 + "/hooks/"
	b.open(link)
	b.see("Where webhooks for Acme Freight are sent")
	b.inspect("portal")
	visit("portal-event-types", "event-types")
	visit("portal-endpoint-form", "apps/acme/endpoints/ledger/edit")
	b.open(root + "apps/acme/endpoints/ledger?secret=shown")
	b.click("HTTP 500")
	b.see("the ledger is locked", `"amount": 4200`, "Next attempt in ")
	b.inspect("portal-endpoint-failing")
	b.click("Rotate")
	b.inspect("portal-dialog")
	b.press("\x1b")
	if state := b.eval(`[document.querySelector("dialog[open]"), document.activeElement.textContent]`); state != ",Rotate" {
		t.Errorf("after Escape, the dialog and the focus are %s", state)
	}

	b.open(consoleAccess(c, "initech", "{}").URL)
	b.see("No endpoints yet")
	b.inspect("portal-first")
	visit("portal-first-messages", "apps/initech/messages")
	b.follow("Sign out")
	b.see("You are signed out")
}
