package docs

import (
	"crypto/hmac"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	_ "modernc.org/sqlite" // to copy the store

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// A gateway has the sources, applications and history that the manual's commands name.
type gateway struct {
	*testrig.Caddy
	// app takes queued webhooks and deliveries. refuser answers 503, and is the proxy
	// for every host but 127.0.0.1.
	app, refuser *testrig.Receiver
	// pendingMessage waits at the endpoint acme/ledger.
	pendingMessage string
}

const gatewayConfig = `{
	webhooks {
		encryption_key ` + harness.Key + `
	}
}
$SITE {
	webhook_verify /hooks/billing billing {
		secret $SECRET
	}
	webhook_verify /hooks/stripe stripe {
		scheme stripe
		secret $SECRET
	}
	webhook_verify /hooks/acme acme {
		$ACME_SCHEME
		secret $SECRET
	}
	webhook_verify /hooks/github github {
		scheme github
		tenants
	}
	handle /hooks/* {
		webhook_queue {
			to billing $APP
			$OLD_DESTINATION
		}
	}
	handle {
		webhook_dispatch {
			token $TOKEN
			allow_http
			allow_destinations 127.0.0.1/32
		}
	}
}`

// acmeScheme is the description of a sender in schemes.md.
func acmeScheme(t *testing.T) string {
	return regexp.MustCompile(`(?s)scheme hmac \{\n.*?\t\}\n`).FindString(readPage(t, "docs/schemes.md").source)
}

func startGateway(t *testing.T) *gateway {
	g := &gateway{app: testrig.NewReceiver(t), refuser: testrig.NewReceiver(t, testrig.Status(http.StatusServiceUnavailable))}
	config := strings.NewReplacer("$SECRET", testrig.Secret, "$APP", g.app.URL, "$ACME_SCHEME", acmeScheme(t)).Replace(gatewayConfig)
	g.Caddy = testrig.Start(t, strings.Replace(config, "$OLD_DESTINATION", "to old "+g.refuser.URL, 1))

	const body = `{"id":"evt_123","type":"invoice.paid"}`
	receive := func(source string, header ...string) {
		testrig.Do(t, http.MethodPost, g.URL+"/hooks/"+source, body, append(header, "Connection", "close")...).Want(http.StatusAccepted)
	}
	receive("stripe", "Stripe-Signature", stripeSignature(body))
	for _, id := range []string{"evt_123", "msg_2KWPBgLlAfxdpx2AI54pPJ85f4W"} {
		receive("billing", testrig.Signed(testrig.Secret, id, time.Now(), body)...)
	}
	// The backlog of the destination "old" is now held.
	g.Reload(strings.Replace(config, "$OLD_DESTINATION", "", 1))

	harness.CreateEndpoint(g.Caddy, fmt.Sprintf(`{"uid":"main","url":%q}`, g.app.URL))
	g.API(http.MethodPut, "/app/acme/endpoint/ledger", fmt.Sprintf(`{"url":%q,"ordered":true}`, g.refuser.URL)).Want(http.StatusCreated)
	g.API(http.MethodPut, "/app/globex", `{"name":"Globex"}`).Want(http.StatusCreated)
	g.pendingMessage = g.Send("acme", "invoice.paid", body).Want(http.StatusAccepted).ID()
	return g
}

// stripeSignature signs as both Stripe and the sender in schemes.md do.
func stripeSignature(body string) string {
	now, mac := time.Now().Unix(), hmac.New(sha256.New, []byte(testrig.Secret))
	_, _ = fmt.Fprintf(mac, "%d.%s", now, body)
	return fmt.Sprintf("t=%d,v1=%x", now, mac.Sum(nil))
}

// harmlessPrograms are all that a page's script finds on its PATH, beside Caddy.
var harmlessPrograms = []string{"cat", "curl", "date", "install", "jq", "mkdir", "mv", "openssl", "pg_dump", "pg_restore", "psql", "sqlite3"}

// workspace returns a new folder and an environment with what a page's script expects to
// find. It sets up a program or a database only if the script names it.
func (g *gateway) workspace(t *testing.T, script string) (dir string, env []string) {
	dir = t.TempDir()
	write := func(name, content string) {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	for name, content := range exampleFiles(t) {
		write(name, content)
	}
	must(t, os.Symlink(testrig.Binary(t), filepath.Join(dir, "caddy")))
	for _, program := range harmlessPrograms {
		if regexp.MustCompile(`\b` + program + ` `).MatchString(script) {
			must(t, os.Symlink(testrig.Need(t, program), filepath.Join(dir, program)))
		}
	}
	env = []string{
		"PATH=" + dir, "HOME=" + dir, "XDG_DATA_HOME=" + filepath.Join(dir, "data"), "GORACE=atexit_sleep_ms=0",
		"http_proxy=" + g.refuser.URL, "https_proxy=" + g.refuser.URL, "no_proxy=127.0.0.1",
		"PGHOST=" + dir, // so that a command without a URL finds no server of this machine
		"CADDY_ADMIN=" + g.Admin, "WEBHOOKS_URL=" + g.URL, "WEBHOOKS_TOKEN=" + testrig.Token,
		"MESSAGE=" + g.pendingMessage, "CUSTOMER_URL=" + g.app.URL, "TOKEN_URL=" + g.refuser.URL, "OLD_SECRET=an old secret",
	}
	if strings.Contains(script, "webhooks.db") || strings.Contains(script, "webhooks migrate") {
		g.copyStore(t, dir)
	}
	if strings.Contains(script, "webhooks migrate") {
		write("secrets/postgres_url", testrig.PostgresURL(t))
	}
	for name, create := range map[string]func(*testing.T) string{
		"DATABASE_URL":       g.postgresCopy,
		"APP_DATABASE_URL":   appDatabase,
		"EMPTY_DATABASE_URL": func(t *testing.T) string { return testrig.PostgresURL(t) },
	} {
		if strings.Contains(script, "$"+name) {
			env = append(env, name+"="+create(t))
		}
	}
	return dir, env
}

// exampleFiles returns the files that the manual's commands read, by name.
func exampleFiles(t *testing.T) map[string]string {
	const body = `{"type":"invoice.paid","data":{"id":"inv_42"}}`
	standard := testrig.Signed(testrig.Secret, "msg_1", time.Now(), body)
	authority := testrig.NewAuthority(t, "docs")
	client := authority.Issue("acme")
	return map[string]string{
		// These two make an HTTP error and an SQL error end the script.
		".curlrc": "fail-with-body\nsilent\nshow-error\n",
		".psqlrc": `\set ON_ERROR_STOP on` + "\n",

		".run/token": testrig.Token, "secrets/token": testrig.Token,
		".run/secret": testrig.Secret, "secrets/billing": testrig.Secret, "secrets/stripe": testrig.Secret, "secrets/acme": testrig.Secret,
		"ca.pem": authority.Certificate, "client.pem": client.Certificate, "client-key.pem": client.Key, "client-secret.txt": "a client secret\n",

		"event.json":       body,
		"request.txt":      fmt.Sprintf("%s: %s\n%s: %s\n%s: %s\n\n%s", standard[0], standard[1], standard[2], standard[3], standard[4], standard[5], body),
		"acme.scheme":      acmeScheme(t),
		"acme-request.txt": "Acme-Signature: " + stripeSignature(body) + "\n\n" + body,
		"openapi.yaml":     "openapi: 3.1.0\nwebhooks:\n  invoice.paid:\n    post:\n      summary: An invoice was paid.\n",
	}
}

// copyStore puts a copy of the gateway's store where a stopped node with the home folder dir has its own.
func (g *gateway) copyStore(t *testing.T, dir string) (path string) {
	const store = "data/caddy/webhooks/webhooks.db"
	path = filepath.Join(dir, store)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	db, err := sql.Open("sqlite", filepath.Join(g.Dir, store))
	must(t, err)
	defer db.Close()
	_, err = db.Exec("VACUUM INTO ?", path)
	must(t, err)
	return path
}

// postgresCopy returns the URL of a PostgreSQL database with the gateway's tables and data.
func (g *gateway) postgresCopy(t *testing.T) string {
	url := testrig.PostgresURL(t)
	if out, err := g.Command("webhooks", "migrate", "--from", g.copyStore(t, t.TempDir()), "--to", url).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return url
}

// appDatabase returns the URL of a database with the table and the role that outbox.md names.
func appDatabase(t *testing.T) string {
	url := testrig.PostgresURL(t)
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	// A role belongs to the whole server, which outlives this test.
	_, err = conn.Exec(t.Context(), `CREATE TABLE invoices (id text, paid boolean);
		DO $$ BEGIN CREATE ROLE gateway; EXCEPTION WHEN duplicate_object THEN NULL; END $$`)
	must(t, err)
	return url
}
