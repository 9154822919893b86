package console

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

func TestAReadOnlyLinkShowsNoSecretInAURLOrAnAnswer(t *testing.T) {
	s := newScene(t, "retry_schedule 1h")
	echo := testrig.NewReceiver(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "/login?next="+url.QueryEscape(r.RequestURI))
		http.Error(w, fmt.Sprint(r.Header, r.RequestURI), http.StatusFound)
	})
	consoleEndpoint(s.c, "acme/main", echo.URL+"/in/hush4in4the4path4of4the4url?token=hush-in-query", `"headers":{"X-Api-Key":"hush-in-header"}`)
	message := s.publish("{}")
	harness.Attempts(t, s.c, "acme/main", 1)
	pages := []string{"apps/acme", mainEndpoint, "apps/acme/messages/" + message}

	link := consoleAccess(s.c, "acme", `{"readOnly":true}`)
	s.open(link.URL)
	s.see("Read-only")
	for _, page := range pages {
		if s.open(s.c.URL2 + "/hooks/" + page); strings.Contains(s.eval("document.documentElement.outerHTML"), "hush") {
			t.Errorf("%s shows a secret", page)
		}
		s.shows(echo.URL + "/***")
	}
	for _, path := range []string{"endpoint", "endpoint/main", "attempt/endpoint/main", "attempt/msg/" + message, "msg/" + message + "/endpoint"} {
		res := testrig.Do(t, http.MethodGet, s.c.URL+"/api/v1/app/acme/"+path, "", "Authorization", "Bearer "+link.Token).Want(http.StatusOK)
		if strings.Contains(res.Body, "hush") || !strings.Contains(res.Body, echo.URL) {
			t.Errorf("%s gives %s", path, res.Body)
		}
	}

	s.visit(mainEndpoint)
	s.click("HTTP 302")
	s.see("?token=hush-in-query", "hush-in-header")
}

func TestSearchKnowsAllCasesAndGoesOnPastItsFirstPage(t *testing.T) {
	harness.OnEachStore(t, func(t *testing.T, store string) {
		s := newSceneOn(t, store)
		consoleApp(s.c, "one", "Émile Zola")
		consoleApp(s.c, "two", "Chez émile")
		s.search("émile")
		s.shows("Émile Zola", "Chez émile")
		s.paste("q", "E\u0301MILE Z") // as macOS may spell it
		s.leave("searching", browserEnterIn("q"))
		s.shows("Émile Zola", "No endpoints yet")

		for i := range 60 {
			consoleApp(s.c, fmt.Sprint("shop", i), fmt.Sprintf("Store %d.", i))
			s.c.API(http.MethodPost, fmt.Sprint("/app/shop", i, "/msg"), `{"eventType":"a","eventId":"evt_1","payload":{}}`).Want(http.StatusAccepted)
		}
		for _, text := range []string{"STORE", "evt_1"} {
			found := map[string]bool{}
			for s.search(text); ; s.follow("Next page") {
				for _, name := range regexp.MustCompile(`Store \d+\.`).FindAllString(s.text(), -1) {
					found[name] = true
				}
				if !strings.Contains(s.text(), "Next page") {
					break
				}
			}
			if len(found) != 60 {
				t.Errorf("%s finds %d of 60", text, len(found))
			}
		}
	})
}

func TestSigningInKeepsTheQuery(t *testing.T) {
	t.Parallel()
	b, c := newBrowser(t), testrig.Start(t, consoleConfig(harness.SQLite))
	b.signIn(c.URL + "/ops/console/search?q=" + url.QueryEscape("a & é?"))
	b.shows("Nothing matches “a & é?”")
}

func TestLongURLsAreShownWhole(t *testing.T) {
	s, r := newScene(t), testrig.NewReceiver(t, testrig.Status(http.StatusInternalServerError))
	for _, end := range []string{"orders", "refunds"} {
		consoleEndpoint(s.c, "acme/"+end, r.URL+strings.Repeat("/integrations", 15)+"/"+end)
	}
	message := s.publish("{}")
	harness.Attempts(t, s.c, "acme/orders", 1)
	for _, page := range []string{"", "apps/acme", "apps/acme/messages/" + message} {
		s.visit(page)
		const whole = `[...document.querySelectorAll("a")].filter((a) => a.textContent.endsWith("/orders")).map((a) => a.scrollWidth <= a.clientWidth)`
		if got := s.eval(whole); got != "true" {
			t.Errorf("on %q the URL is whole: %s", page, got)
		}
	}
}

func TestEveryEventTypeIsOffered(t *testing.T) {
	s := newScene(t)
	harness.InParallel(t, 300, http.StatusCreated, func(i int) (testrig.Response, error) {
		return testrig.Try(http.MethodPost, s.c.URL+"/api/v1/event-type", fmt.Sprintf(`{"name":"type.%03d"}`, i), testrig.Bearer()...)
	})
	consoleEndpoint(s.c, "acme/main", testrig.NewReceiver(t).URL)
	for page, offered := range map[string]string{mainEndpoint + "/edit": `input[value^="type."]`, mainEndpoint: "option:not(:first-child)"} {
		if s.visit(page); s.eval(fmt.Sprintf("document.querySelectorAll(%q).length", offered)) != "300" {
			t.Errorf("%s does not offer all 300", page)
		}
	}
}

func TestABadFilterStaysOnItsPageAndNamesTheEntry(t *testing.T) {
	s := newScene(t)
	s.publish("{}")
	for _, c := range []struct{ page, field, button string }{
		{"apps/acme/messages", "type", "Filter"}, {"apps/acme/endpoints/new", "event_types", "Add endpoint"}, {"sources/billing/receipts", "type", "Filter"},
	} {
		if s.visit(c.page); c.field == "event_types" {
			s.fill("url", "https://example.com/")
		}
		s.fill(c.field, "zoo.visit, a!b, b.c")
		s.follow(c.button)
		if got := s.eval(`[document.querySelector("[aria-invalid]")?.value, document.querySelector(".fault")?.textContent]`); !strings.Contains(got, "zoo.visit") ||
			!strings.Contains(got, `"a!b" is not`) {
			t.Errorf("%s has the field and the fault %s", c.page, got)
		}
	}
}

func TestARedirectShowsItsLocation(t *testing.T) {
	s, r := newScene(t, "retry_schedule 1h"), testrig.NewReceiver(t, testrig.Status(http.StatusMovedPermanently, "Location", "https://example.com/moved/<b>"))
	consoleEndpoint(s.c, "acme/main", r.URL)
	s.publish("{}")
	harness.Attempts(t, s.c, "acme/main", 1)
	s.visit(mainEndpoint)
	s.click("HTTP 301")
	s.shows("https://example.com/moved/<b>")

	c := testrig.Start(t, receivingConfig(harness.SQLite, "to app "+r.URL))
	queueTyped(t, c, "evt_1", "a.b").Want(http.StatusAccepted)
	awaitAttempt(t, c, "evt_1")
	s.signIn(c.URL + "/console/sources/shop/receipts/evt_1")
	s.click("HTTP 301")
	s.shows("https://example.com/moved/<b>")
}

func TestCustomersAreToldNothingOfTheConfig(t *testing.T) {
	r := testrig.NewReceiver(t)
	s := newScene(t, "max_endpoints 2", harness.Endpoint("globex/declared", r.URL), harness.Endpoint("globex/retired", r.URL))
	s.c.Reload(strings.Replace(s.c.Config(), harness.Endpoint("globex/retired", r.URL), "", 1))
	s.open(consoleAccess(s.c, "globex", "{}").URL)
	s.see("Where webhooks")
	for _, page := range []string{"declared", "retired", "declared/edit", "new"} {
		if s.open(s.c.URL2 + "/hooks/apps/globex/endpoints/" + page); strings.Contains(page, "/") || page == "new" {
			s.fill("url", r.URL+"/other")
			s.leave("saving", browserEnter)
			if s.eval(`document.querySelector(".fault")`) == "null" {
				t.Errorf("%s was saved", page)
			}
		}
		s.lacks("config", "max_endpoints")
	}
}
