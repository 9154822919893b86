package harness

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "modernc.org/sqlite" // for AlterStore

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// QueueSite is a site block that verifies webhooks at $SITE2/hooks, as the source
// "shop", and queues them. The options are lines of its webhook_queue.
func QueueSite(upstream string, options ...string) string {
	return fmt.Sprintf("$SITE2 {\nwebhook_verify /hooks shop {\nsecret %s\n}\nwebhook_queue %s {\n%s\n}\nrespond \"passed on\"\n}\n",
		testrig.Secret, upstream, strings.Join(options, "\n"))
}

// TryQueue posts a signed webhook to QueueSite. It never fails the test, so it suits
// any goroutine, and a node that may be down.
func TryQueue(c *testrig.Caddy, id, body string, header ...string) (testrig.Response, error) {
	return testrig.Try(http.MethodPost, c.URL2+"/hooks", body, append(testrig.Signed(testrig.Secret, id, time.Now(), body), header...)...)
}

// Queue posts a signed webhook to QueueSite, with its id as its body.
func Queue(t *testing.T, c *testrig.Caddy, id string) testrig.Response {
	t.Helper()
	return testrig.Do(t, http.MethodPost, c.URL2+"/hooks", id, testrig.Signed(testrig.Secret, id, time.Now(), id)...)
}

// AlterStore runs SQL on a node's SQLite file, without the node's knowledge.
func AlterStore(t *testing.T, c *testrig.Caddy, statement string) {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(c.Dir, "webhooks.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec(statement); err != nil {
		t.Fatal(err)
	}
}

// Admin is a site block with webhook_admin at $SITE: the API and the console of a
// gateway that only receives.
func Admin(options ...string) string {
	return "$SITE {\nwebhook_admin {\ntoken $TOKEN\n" + strings.Join(options, "\n") + "\n}\n}\n"
}

// A Receipt is the record of one verified request, as the API returns it.
type Receipt struct {
	ID, WebhookID, EventType, Outcome, Path string
	Timestamp                               time.Time
	ResponseStatusCode, Size                int
	Stored                                  bool
	Deliveries                              []Delivery
	Target, PayloadEncoding                 string
	Headers                                 map[string]string
	Payload                                 json.RawMessage
}

// A Delivery is the state of a Receipt's webhook at one destination.
type Delivery struct {
	Destination, Status string
	Attempts            []struct {
		ResponseStatusCode, TriggerType int
		Response, Cause                 string
	}
}

// Receipts returns all of a source's receipts that a query string selects, oldest first.
func Receipts(c *testrig.Caddy, source, query string) (all []Receipt) {
	for iterator := ""; ; {
		var page struct {
			Data     []Receipt
			Iterator string
			Done     bool
		}
		c.API(http.MethodGet, "/source/"+source+"/receipt?order=ascending&limit=250&iterator="+iterator+"&"+query, "").Want(http.StatusOK).Decode(&page)
		if all, iterator = append(all, page.Data...), page.Iterator; page.Done {
			return all
		}
	}
}

// DestinationPath is the API's path of <source>/<destination>.
func DestinationPath(name string) string {
	return "/source/" + strings.Replace(name, "/", "/destination/", 1)
}

// QueueStatsOf counts the deliveries of <source>/<destination>, by reading every receipt.
func QueueStatsOf(c *testrig.Caddy, name string) (s Stats) {
	source, destination, _ := strings.Cut(name, "/")
	counts := map[string]*int{"delivered": &s.Delivered, "pending": &s.Pending, "abandoned": &s.Abandoned, "held": &s.Held, "discarded": new(int)}
	for _, r := range Receipts(c, source, "outcome=queued&with_content=false") {
		for _, d := range r.Deliveries {
			if d.Destination == destination {
				*counts[d.Status]++
			}
		}
	}
	return s
}

// AwaitQueue waits until <source>/<destination> has the wanted counts, both in the totals
// that the API gives for the destination and when its receipts are counted.
func AwaitQueue(t *testing.T, c *testrig.Caddy, name string, want Stats) {
	t.Helper()
	var got, totals Stats
	defer func() {
		if got != want || totals != want {
			t.Logf("%s has %+v, and the totals %+v", name, got, totals)
		}
	}()
	testrig.Eventually(t, fmt.Sprintf("%s to have %+v", name, want), func() bool {
		totals = Stats{Delivered: want.Delivered}
		if res := c.API(http.MethodGet, DestinationPath(name), ""); res.Status != http.StatusNotFound {
			res.Want(http.StatusOK).Decode(&totals)
		}
		if totals == want {
			got = QueueStatsOf(c, name)
		}
		return totals == want && got == want
	})
}
