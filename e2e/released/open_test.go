package released

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

func TestReleasedStoresOpenWhole(t *testing.T) {
	t.Parallel()
	for _, f := range fixtures {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			g := newGateway(t, f)
			g.checkOpensWhole(g.restore())
		})
	}
}

// No node of today's has run on the file, so the copy has queues in the release's form.
func TestAReleasedFileOpensWholeAfterAMoveToPostgres(t *testing.T) {
	t.Parallel()
	g := newGateway(t, fixture{name: "sqlite-encrypted", encrypted: true})
	m := g.restore()
	g.moveToPostgres()
	g.checkOpensWhole(m)
}

func (g *gateway) moveToPostgres() {
	g.t.Helper()
	g.postgres, g.postgresURL = true, testrig.PostgresURL(g.t)
	if res := g.Run("", "webhooks", "migrate", "--from", g.sqlitePath(), "--to", g.postgresURL); res.Code != 0 {
		g.t.Fatalf("migrate gave %+v", res)
	}
	db := g.openDatabase()
	defer db.Close()
	if _, err := db.Exec(`INSERT INTO messages (id, application, event_type, envelope) VALUES (1, 1, 'billing', '')`); err == nil {
		g.t.Error("after the move, a node of the release could queue where no other looks")
	}
}

func (g *gateway) checkOpensWhole(m manifest) {
	g.Start(g.config("1h"))
	g.checkBacklogArrives()
	g.checkRemembered(slices.Concat(proxied, proxiedLast, queuedAndDelivered, backlog))
	if g.dispatches() {
		g.checkHistory(m)
		g.checkUnsentWork(m)
		g.checkIdempotencyKeys(m)
		g.checkSecrets()
		g.checkPortalLink(m)
	} else {
		// The API needs a dispatcher, which on PostgreSQL needs a key.
		g.Stop()
		g.encrypted = true
		g.Start(g.config("1h"))
	}
	g.checkQueueHistory()
	g.checkForget()
}

func TestReleasedRedisKeysAreRemembered(t *testing.T) {
	t.Parallel()
	g, server := newGateway(t, fixture{}), testrig.StartRedis(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	for _, k := range readJSON[[]redisKey](t, "redis.json") {
		must(t, client.Set(t.Context(), k.Key, k.Value, time.Duration(k.TTLMillis)*time.Millisecond-downtime).Err())
	}
	g.Start(g.redisConfig(server.URL))
	g.checkRemembered(proxied)
	g.forget(proxied[1])
	g.wantNew(proxied[1], http.StatusOK)
}

func (g *gateway) queueOf(w webhook) *testrig.Receiver {
	path, _, _ := strings.Cut(w.uri, "?")
	return map[string]*testrig.Receiver{"/billing": g.billing, "/github/ci": g.ci, "/github/chat": g.chat}[path]
}

func (g *gateway) checkBacklogArrives() {
	for _, w := range backlog {
		r := await(g.queueOf(w), w.id, func(r testrig.Request) bool { return r.Header.Get("X-Sent-As") == w.id })
		if r.Header.Get("X-Forwarded-For") != "127.0.0.1" || r.Method != http.MethodPost || r.Host != "hooks.example" || r.URI != w.uri || r.Body != w.body {
			g.t.Errorf("%+v arrived as %+v", w, r)
		}
	}
}

func await(receiver *testrig.Receiver, what string, is func(testrig.Request) bool) testrig.Request {
	all := receiver.WaitFor(what, func(all []testrig.Request) bool { return slices.ContainsFunc(all, is) })
	return all[slices.IndexFunc(all, is)]
}

// checkRemembered sends each webhook again. The release kept no digest of a
// body, so an id that it remembered is a duplicate with any body.
func (g *gateway) checkRemembered(webhooks []webhook) {
	for _, w := range webhooks {
		for _, body := range []string{w.body, `{"another":"body"}`} {
			res := g.receive(webhook{w.uri, w.id, body})
			if res.Status/100 != 2 || res.Header.Get("Webhook-Duplicate") != "true" {
				g.t.Errorf("%s with the body %q is no duplicate: %d %s", w.id, body, res.Status, res.Body)
			}
		}
	}
	g.receive(webhook{"/shop/elsewhere", proxied[0].id, proxied[0].body}).Want(http.StatusConflict)
	if n := g.app.Count(); n != 0 {
		g.t.Errorf("the app got %d duplicates", n)
	}
	g.wantNew(webhook{"/repo", "guid-new", `{}`}, http.StatusOK)
}

func (g *gateway) wantNew(w webhook, status int) {
	g.t.Helper()
	if g.receive(w).Want(status).Header.Get("Webhook-Duplicate") != "" {
		g.t.Errorf("%s is a duplicate", w.id)
	}
}

func (g *gateway) forget(w webhook) {
	g.t.Helper()
	source := strings.FieldsFunc(w.uri, func(c rune) bool { return c == '/' || c == '?' })[0]
	if res := g.Run("", "webhooks", "forget", source, w.id); res.Code != 0 {
		g.t.Fatalf("forgetting %s: %+v", w.id, res)
	}
}

func (g *gateway) checkForget() {
	g.forget(proxied[1])
	g.wantNew(proxied[1], http.StatusOK)
	g.forget(queuedAndDelivered[1])
	g.wantNew(queuedAndDelivered[1], http.StatusAccepted)
	g.ci.Wait(3)
}

func get[T any](g *gateway, path string) (value T) {
	g.t.Helper()
	g.API(http.MethodGet, path, "").Want(http.StatusOK).Decode(&value)
	return value
}

type list[T any] struct{ Data []T }

type message struct {
	ID, EventType string
	Channels      []string
	Payload       json.RawMessage
}

// statuses returns the status code of each attempt of a message, sorted.
func (g *gateway) statuses(app, id string) string {
	type attempt struct {
		ResponseStatusCode int
		Response           string
	}
	var statuses []int
	for _, a := range get[list[attempt]](g, "/app/"+app+"/attempt/msg/"+id).Data {
		if a.ResponseStatusCode == http.StatusInternalServerError && a.Response != "not now\n" {
			g.t.Errorf("a failed attempt of %s has the response %q", id, a.Response)
		}
		statuses = append(statuses, a.ResponseStatusCode)
	}
	slices.Sort(statuses)
	return fmt.Sprint(statuses)
}

func (g *gateway) checkQueueHistory() {
	for _, w := range slices.Concat(queuedAndDelivered, backlog) {
		source, destination, want := "billing", "default", "[200 500]"
		if w.fromGitHub() {
			source, destination = "github", g.queueOf(w).Addr
		}
		if slices.Contains(backlog, w) {
			want = "[200 500 500]"
		}
		var r harness.Receipt
		testrig.Eventually(g.t, w.id+" to be delivered", func() bool {
			r = get[harness.Receipt](g, "/source/"+source+"/receipt/"+w.id+"?payload_encoding=base64")
			return r.Deliveries[0].Status == "delivered"
		})
		var statuses []int
		for _, a := range r.Deliveries[0].Attempts {
			if statuses = append(statuses, a.ResponseStatusCode); a.ResponseStatusCode == http.StatusInternalServerError && a.Response != "not now\n" {
				g.t.Errorf("a failed attempt of %s has the response %q", w.id, a.Response)
			}
		}
		var body []byte
		must(g.t, json.Unmarshal(r.Payload, &body))
		if fmt.Sprint(statuses) != want || r.Deliveries[0].Destination != destination || r.Target != w.uri || string(body) != w.body || w.fromGitHub() && r.EventType != "push" {
			g.t.Errorf("%s is now %+v", w.id, r)
		}
	}
	g.API(http.MethodGet, "/app/caddy.queue", "").Want(http.StatusNotFound)
	if billing, ci, chat := g.billing.Count(), g.ci.Count(), g.chat.Count(); billing != 1 || ci != 2 || chat != 1 {
		g.t.Errorf("the queues' apps got %d, %d and %d requests, want 1, 2 and 1", billing, ci, chat)
	}
}

func (g *gateway) checkHistory(m manifest) {
	for eventType, id := range m.Messages {
		want := payloadOf(eventType)
		if eventType == "invoice.erased" {
			want = `{"expired":true}`
		}
		if got := get[message](g, "/app/acme/msg/"+id); got.EventType != eventType || string(got.Payload) != want {
			g.t.Errorf("%s is now %s with %s", eventType, got.EventType, got.Payload)
		}
	}
	if n := len(get[list[message]](g, "/app/acme/msg").Data); n != len(m.Messages)+1 {
		g.t.Errorf("%d messages are listed, want %d", n, len(m.Messages)+1)
	}
	if got := get[message](g, "/app/acme/msg/event-1"); !slices.Equal(got.Channels, []string{"eu"}) {
		g.t.Errorf("the message with an eventId is %+v", got)
	}
	for eventType, want := range map[string]string{"invoice.paid": "[200]", "order.abandoned": "[500 500]", "order.later": "[500]", "user.held": "[]"} {
		if got := g.statuses("acme", m.WebhookIDs[eventType]); got != want {
			g.t.Errorf("%s has the attempts %s, want %s", eventType, got, want)
		}
	}
	if got := get[struct{ Description string }](g, "/event-type/invoice.paid"); got.Description != "An invoice was paid" {
		g.t.Errorf("the event type is %+v", got)
	}
}

// stats count an endpoint's deliveries. Fail is abandoned, and Canceled is held.
type stats struct{ Success, Pending, Sending, Fail, Canceled int }

func (g *gateway) awaitStats(endpoint string, want stats) {
	g.t.Helper()
	testrig.Eventually(g.t, fmt.Sprintf("%s to have %+v", endpoint, want), func() bool {
		return get[stats](g, "/app/acme/endpoint/"+endpoint+"/stats") == want
	})
}

func (g *gateway) awaitDelivery(eventType string) testrig.Request {
	return await(g.customer, eventType, func(r testrig.Request) bool { return r.Body == payloadOf(eventType) })
}

func (g *gateway) wantSigned(r testrig.Request, secret string) {
	g.t.Helper()
	official, err := standardwebhooks.NewWebhook(secret)
	must(g.t, err)
	if err := official.Verify([]byte(r.Body), r.Header); err != nil {
		g.t.Errorf("%s is not signed with %s: %v", r.Body, secret, err)
	}
}

// checkUnsentWork sees that only what is due goes out by itself, and the rest when it is asked for.
func (g *gateway) checkUnsentWork(m manifest) {
	g.awaitStats("healthy", stats{Success: 2})
	g.awaitStats("declared", stats{Success: 1})
	g.awaitStats("failing", stats{Success: 1, Pending: 1, Fail: 1})
	g.awaitStats("disabled", stats{Canceled: 1})

	const since = `{"since":"2026-01-01T00:00:00Z"}`
	g.API(http.MethodPost, "/app/acme/msg/"+m.Messages["order.later"]+"/endpoint/failing/resend", "").Want(http.StatusAccepted)
	g.API(http.MethodPost, "/app/acme/endpoint/failing/recover", since).Want(http.StatusAccepted)
	g.API(http.MethodPatch, "/app/acme/endpoint/disabled", `{"disabled":false}`).Want(http.StatusOK)
	g.API(http.MethodPost, "/app/acme/endpoint/disabled/replay-missing", since).Want(http.StatusAccepted)
	g.awaitStats("failing", stats{Success: 3})
	g.awaitStats("disabled", stats{Success: 1})

	unsent := []string{"order.due", "order.later", "order.abandoned", "user.held"}
	for _, eventType := range unsent {
		r := g.awaitDelivery(eventType)
		if g.wantSigned(r, oldSecret); r.ID() != m.WebhookIDs[eventType] {
			g.t.Errorf("%s has the webhook-id %s, and had %s", eventType, r.ID(), m.WebhookIDs[eventType])
		}
	}
	if n := g.customer.Count(); n != len(unsent) {
		g.t.Errorf("the customer got %d requests, want %d", n, len(unsent))
	}
}

func (g *gateway) checkIdempotencyKeys(m manifest) {
	for eventType, id := range m.Messages {
		if again := g.send(eventType); again != id {
			g.t.Errorf("the key of %s made a second message", eventType)
		}
	}
	g.Send("acme", "invoice.paid", `{}`, "Idempotency-Key", "invoice.paid").Want(http.StatusUnprocessableEntity)
	g.API(http.MethodPost, "/app/acme/msg", `{"eventType":"a","eventId":"event-1","payload":{}}`).Want(http.StatusConflict)
	if again := g.portalAccess().Body; again != m.PortalAccess {
		g.t.Errorf("a repeat was answered %s, and the first call %s", again, m.PortalAccess)
	}
}

func (g *gateway) checkSecrets() {
	g.send("invoice.new")
	r := g.awaitDelivery("invoice.new")
	g.wantSigned(r, newSecret)
	g.wantSigned(r, oldSecret)
	user, password, _ := (&http.Request{Header: r.Header}).BasicAuth()
	if user != "user" || password != "password" || r.Header.Get("X-Api-Key") != "the customer's key" {
		g.t.Errorf("the credentials or the custom header are missing from %v", r.Header)
	}
	if got := get[struct{ Key string }](g, "/app/acme/endpoint/healthy/secret"); got.Key != newSecret {
		g.t.Errorf("the secret is %s", got.Key)
	}
}

func (g *gateway) checkPortalLink(m manifest) {
	var access struct{ URL string }
	must(g.t, json.Unmarshal([]byte(m.PortalAccess), &access))
	_, form, _ := strings.Cut(access.URL, "#")
	login := testrig.Do(g.t, http.MethodPost, g.URL+"/portal/login", form, "Content-Type", "application/x-www-form-urlencoded").Want(http.StatusSeeOther)
	cookie, _, _ := strings.Cut(login.Header.Get("Set-Cookie"), ";")
	if page := testrig.Do(g.t, http.MethodGet, g.URL+"/portal/apps/acme", "", "Cookie", cookie).Want(http.StatusOK); !strings.Contains(page.Body, ">healthy<") {
		g.t.Errorf("the portal shows no endpoint: %s", page.Body)
	}

	bearer := []string{"Authorization", "Bearer " + strings.TrimPrefix(form, "token=")}
	testrig.Do(g.t, http.MethodGet, g.URL+"/api/v1/app/acme/endpoint/healthy", "", bearer...).Want(http.StatusOK)
	testrig.Do(g.t, http.MethodGet, g.URL+"/api/v1/app/acme/endpoint/healthy/secret", "", bearer...).Want(http.StatusForbidden)
}
