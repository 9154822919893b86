package released

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

var releasedBinary = flag.String("write", "", "the binary of release 0.1.0 (commit a6629ba), with which to write the stores in testdata")

// TestWriteStores is the program that made testdata/0.1.0:
//
//	go test ./e2e/released -run TestWriteStores -write /path/to/caddy
func TestWriteStores(t *testing.T) {
	if *releasedBinary == "" {
		t.Skip("runs only with -write")
	}
	must(t, os.MkdirAll(testdata(""), 0o755))
	for _, f := range fixtures {
		t.Run(f.name, func(t *testing.T) { newGateway(t, f).writeStore() })
	}
	t.Run("redis", writeRedis)
}

func (g *gateway) writeStore() {
	m := manifest{Addresses: g.addresses()}
	g.Binary = *releasedBinary
	g.Start(g.config("10ms"))
	g.writeInbound()
	if g.dispatches() {
		g.writeOutbound(&m)
	}

	// A start empties SQLite's journal of new ids, so the store ends with ids both in it and out of it.
	g.Stop()
	g.Restart()
	g.awaitNone(`inbound_journal`)
	for _, w := range proxiedLast {
		g.receive(w).Want(http.StatusOK)
	}
	g.Stop()
	m.Stopped = time.Now().UTC()

	writeJSON(g.t, g.name+".json", m)
	if !g.postgres {
		file, err := os.ReadFile(g.sqlitePath())
		must(g.t, err)
		must(g.t, os.WriteFile(testdata(g.name+".db"), file, 0o644))
		return
	}
	dump, err := exec.Command(testrig.Need(g.t, "pg_dump"), "--inserts", "--no-owner", "--no-privileges", g.postgresURL).Output()
	must(g.t, err)
	// What goes is comments, empty lines, and commands for psql.
	must(g.t, os.WriteFile(testdata(g.name+".sql"), regexp.MustCompile(`(?m)^(--.*|\\.*)?\n`).ReplaceAll(dump, nil), 0o644))
}

func (g *gateway) writeInbound() {
	var seen sync.Map
	for _, app := range []*testrig.Receiver{g.billing, g.ci, g.chat} {
		app.Answer(func(w http.ResponseWriter, r *http.Request) {
			id := r.Header.Get("X-Sent-As")
			if _, again := seen.LoadOrStore(id, true); !again || strings.Contains(id, "backlog") {
				http.Error(w, "not now", http.StatusInternalServerError)
			}
		})
	}
	for _, w := range proxied {
		g.receive(w).Want(http.StatusOK)
	}
	for _, w := range append(queuedAndDelivered, backlog...) {
		g.receive(w).Want(http.StatusAccepted)
	}
	g.awaitAttempts()
}

func (g *gateway) writeOutbound(m *manifest) {
	g.customer.Answer(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/failing" {
			http.Error(w, "not now", http.StatusInternalServerError)
		}
	})
	for _, endpoint := range []string{
		`{"uid":"healthy","url":"http://user:password@%s/healthy","eventTypes":["invoice.*"],"headers":{"X-Api-Key":"the customer's key"},"secret":%q}`,
		`{"uid":"failing","url":"http://%s/failing","eventTypes":["order.*"],"secret":%q}`,
		`{"uid":"disabled","url":"http://%s/disabled","eventTypes":["user.*"],"disabled":true,"secret":%q}`,
	} {
		g.API(http.MethodPost, "/app/acme/endpoint", fmt.Sprintf(endpoint, g.customer.Addr, oldSecret)).Want(http.StatusCreated)
	}
	g.API(http.MethodPost, "/event-type", `{"name":"invoice.paid","description":"An invoice was paid"}`).Want(http.StatusCreated)

	m.Messages, m.WebhookIDs = map[string]string{}, map[string]string{}
	send := func(eventTypes ...string) {
		for _, eventType := range eventTypes {
			m.Messages[eventType] = g.send(eventType)
			var deliveries struct{ Data []struct{ WebhookID string } }
			g.API(http.MethodGet, "/app/acme/msg/"+m.Messages[eventType]+"/endpoint", "").Want(http.StatusOK).Decode(&deliveries)
			for _, d := range deliveries.Data {
				m.WebhookIDs[eventType] = d.WebhookID
			}
		}
		g.awaitAttempts()
	}
	send("invoice.paid", "invoice.erased", "audit.logged", "order.abandoned", "user.held", "nobody.subscribes")
	g.Reload(g.config("1h"))
	send("order.due")
	g.Reload(g.config("12h"))
	send("order.later")

	g.API(http.MethodPost, "/app/acme/msg", `{"eventType":"nobody.subscribes","eventId":"event-1","channels":["eu"],"payload":{}}`).Want(http.StatusAccepted)
	g.API(http.MethodDelete, "/app/acme/msg/"+m.Messages["invoice.erased"]+"/content", "").Want(http.StatusNoContent)
	g.API(http.MethodPost, "/app/acme/endpoint/healthy/secret/rotate", `{"key":"`+newSecret+`"}`).Want(http.StatusNoContent)
	m.PortalAccess = g.portalAccess().Body
}

// awaitAttempts waits until every attempt that is planned for the next minutes has been recorded.
func (g *gateway) awaitAttempts() {
	g.awaitNone(fmt.Sprint(`deliveries WHERE wake < `, time.Now().Add(10*time.Minute).UnixMilli()))
}

func (g *gateway) awaitNone(rows string) {
	db := g.openDatabase()
	defer db.Close()
	testrig.Eventually(g.t, "no more "+rows, func() bool {
		var n int
		must(g.t, db.QueryRow(`SELECT count(*) FROM `+rows).Scan(&n))
		return n == 0
	})
}

func writeRedis(t *testing.T) {
	g, server := newGateway(t, fixture{}), testrig.StartRedis(t)
	g.Binary = *releasedBinary
	g.Start(g.redisConfig(server.URL))
	for _, w := range proxied {
		g.receive(w).Want(http.StatusOK)
	}
	g.Stop()

	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	names, err := client.Keys(t.Context(), "*").Result()
	must(t, err)
	var keys []redisKey
	for _, name := range names {
		keys = append(keys, redisKey{name, client.Get(t.Context(), name).Val(), client.PTTL(t.Context(), name).Val().Milliseconds()})
	}
	writeJSON(t, "redis.json", keys)
}

func writeJSON[T any](t *testing.T, name string, value T) {
	text, err := json.MarshalIndent(value, "", "\t")
	must(t, err)
	must(t, os.WriteFile(testdata(name), append(text, '\n'), 0o644))
}
