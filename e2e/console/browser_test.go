package console

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// A browser is a tab of headless Chromium. A script error, a violation of the
// Content-Security-Policy or a request to another host fails its test.
type browser struct {
	t      *testing.T
	ctx    context.Context
	framed bool

	mu                sync.Mutex
	faults, tolerated []string
	requests          []*network.Request
}

// newBrowser starts Chromium's headless shell, or where that is not installed, the
// whole browser. The shell has the same engine, and starts in a quarter of the time.
func newBrowser(t *testing.T) *browser {
	t.Helper()
	if shell, err := exec.LookPath("chromium-headless-shell"); err == nil {
		return startBrowser(t, shell)
	}
	return newWholeBrowser(t)
}

// newWholeBrowser is for a test of what the browser adds to its engine, such as
// the blocking of third-party cookies.
func newWholeBrowser(t *testing.T) *browser {
	t.Helper()
	return startBrowser(t, testrig.Need(t, "chromium"))
}

func startBrowser(t *testing.T, program string) *browser {
	t.Helper()
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.Flag("ignore-certificate-errors", true), chromedp.Flag("test-third-party-cookie-phaseout", true),
		chromedp.Flag("disable-site-isolation-trials", true), // so that the tab's connection reaches a frame from another site
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WindowSize(1280, 900))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	b := &browser{t: t, ctx: ctx}
	t.Cleanup(func() {
		closeTab()
		release()
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, fault := range b.faults {
			if !slices.ContainsFunc(b.tolerated, func(text string) bool { return strings.Contains(fault, text) }) {
				t.Errorf("in the browser: %s", fault)
			}
		}
	})
	if err := chromedp.Listen(ctx, b.record); err != nil {
		t.Fatalf("starting Chromium: %v", err)
	}
	return b
}

var ownURL = regexp.MustCompile(`^(data:|https?://(127\.0\.0\.1|localhost):)`)

// record notes the requests and the faults among the browser's events.
func (b *browser) record(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.faults = append(b.faults, e.ExceptionDetails.Exception.Description)
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" && e.Entry.Source != "network" {
			b.faults = append(b.faults, e.Entry.Text)
		}
	case *network.EventRequestWillBeSent:
		b.requests = append(b.requests, e.Request)
		// A data: URL is one of the browser's own icons, such as a date field's.
		if url := e.Request.URL; !ownURL.MatchString(url) {
			b.faults = append(b.faults, "a request for "+url)
		}
	}
}

func browserRun[T any](b *browser, what string, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testrig.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatalf("%s: %v\nthe page says:\n%s", what, err, b.text())
	}
	return result
}

func (b *browser) open(url string) {
	b.t.Helper()
	browserRun(b, "opening "+url, chromedp.Navigate(url))
}

// eval returns the value of a JavaScript expression, as a string.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	return browserRun(b, expression, b.evaluate("Promise.resolve(("+expression+")).then(String)"))
}

// text is what the page shows, or "" while a page is loading.
func (b *browser) text() string {
	ctx, cancel := context.WithTimeout(b.ctx, testrig.Patience)
	defer cancel()
	text, _ := chromedp.Run(ctx, b.evaluate(`document.readyState == "complete" ? document.body.innerText : ""`))
	return text
}

// see waits until the page shows all of the texts.
func (b *browser) see(texts ...string) {
	b.t.Helper()
	var shown string
	defer func() {
		if b.t.Failed() {
			b.t.Logf("the page says:\n%s", shown)
		}
	}()
	testrig.Eventually(b.t, fmt.Sprintf("the page to show %q", texts), func() bool {
		shown = b.text()
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(shown, text) })
	})
}

// control returns the XPath of the first link, button, summary or label that has the text.
// It also gives that element the focus, as pressing the mouse button would, so that the
// page's live updates do not replace the element before it is clicked.
func (b *browser) control(text string) string {
	b.t.Helper()
	path := fmt.Sprintf(`(//*[self::a or self::button or self::summary or self::label][contains(normalize-space(), %q)])[1]`, text)
	b.eval(fmt.Sprintf(`document.evaluate(%q, document).iterateNext().focus()`, path))
	return path
}

// click clicks the first link, button, summary or label that has the text.
func (b *browser) click(text string) {
	b.t.Helper()
	browserRun(b, "clicking "+text, chromedp.Click(b.control(text)))
}

// follow clicks a control that leads to another page, and waits for that page.
func (b *browser) follow(text string) {
	b.t.Helper()
	b.leave("following "+text, chromedp.Click(b.control(text)))
}

// leave takes a step that leads to another page, and waits for that page.
func (b *browser) leave(what string, step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	browserRun(b, what, chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.RunResponse(ctx, step)
		return err
	}))
}

// fill types into the field with a name, in place of what it has.
func (b *browser) fill(name, text string) {
	b.t.Helper()
	field := fmt.Sprintf("[name=%s]:not([type=checkbox])", name)
	b.eval(fmt.Sprintf(`document.querySelector(%q).value = ""`, field))
	browserRun(b, "filling in "+name, chromedp.SendKeys(chromedp.CSS(field), text))
}

var browserEnter = chromedp.KeyEvent("\r")

// referers lists the Referer of each request so far.
func (b *browser) referers() (list string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range b.requests {
		list += fmt.Sprintln(r.Headers["Referer"])
	}
	return list
}

// press sends keys to whatever has the focus.
func (b *browser) press(keys string) {
	b.t.Helper()
	browserRun(b, "pressing keys", chromedp.KeyEvent(keys))
}

// signIn logs in to a console by keyboard alone.
func (b *browser) signIn(console string) {
	b.t.Helper()
	b.open(console)
	testrig.Eventually(b.t, "the token's field to have the focus", func() bool { return b.eval("document.activeElement.name") == "token" })
	b.press(testrig.Token)
	b.leave("signing in", browserEnter)
}
