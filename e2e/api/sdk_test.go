package api

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// apiNodeJS runs Node in the folder that has the SDK, against a gateway.
func apiNodeJS(t *testing.T, url string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 3*testrig.Patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, testrig.Need(t, "node"), args...)
	cmd.Dir = filepath.Join(testrig.Root(t), "e2e", "sdk")
	if _, err := os.Stat(filepath.Join(cmd.Dir, "node_modules", "svix")); err != nil {
		testrig.Missing(t, `the svix SDK (run "npm ci" in e2e/sdk)`)
	}
	cmd.Env = append(os.Environ(), "WEBHOOKS_URL="+url, "WEBHOOKS_TOKEN="+testrig.Token)
	return cmd
}

func TestAPIOfficialSDKDrivesEveryOperation(t *testing.T) {
	harness.OnEachStore(t, func(t *testing.T, store string) {
		n := apiStart(t, store, "retry_schedule 1ms", "portal_url https://hooks.example.com")
		if out, err := apiNodeJS(t, n.URL, "operations.test.mjs").CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		n.wantLen("/app/acme/endpoint", 1) // so the script did run
	})
}

func TestAPIOlderJavaScriptSDKWorks(t *testing.T) {
	t.Parallel()
	// WEBHOOKS_OLDER_SDKS may list the folders of more versions to try.
	for _, module := range append([]string{"svix-oldest"}, strings.Fields(os.Getenv("WEBHOOKS_OLDER_SDKS"))...) {
		t.Run(filepath.Base(module), func(t *testing.T) {
			n := apiStart(t, harness.SQLite)
			cmd := apiNodeJS(t, n.URL, "older.test.mjs")
			cmd.Env = append(cmd.Env, "WEBHOOKS_OLDER_SDK="+module)
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			n.wantLen("/app/acme/endpoint", 1) // so the script did run
		})
	}
}

func TestAPIOfficialGoSDKWorks(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(testrig.Root(t), "e2e", "sdk", "go")
	run := func(t *testing.T, store, modfile string, env ...string) {
		n := apiStart(t, store)
		// GOFLAGS may ask for the race detector, but this program has none of the gateway's code.
		cmd := exec.CommandContext(t.Context(), testrig.Need(t, "go"), "test", "-race=false", "-count=1", "-modfile", modfile, ".")
		cmd.Dir, cmd.Env = dir, append(os.Environ(), append(env, "WEBHOOKS_URL="+n.URL, "WEBHOOKS_TOKEN="+testrig.Token)...)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		n.wantLen("/app/acme/endpoint", 1) // so the tests did run
	}
	t.Run("sqlite", func(t *testing.T) { run(t, harness.SQLite, "go.mod") })
	t.Run("postgres", func(t *testing.T) { run(t, harness.Postgres(testrig.PostgresURL(t)), "go.mod") })
	older, _ := filepath.Glob(filepath.Join(dir, "older", "*.mod"))
	for _, modfile := range older {
		t.Run(filepath.Base(modfile), func(t *testing.T) { run(t, harness.SQLite, modfile, "WEBHOOKS_OLDER_SDK=true") })
	}
	if len(older) == 0 {
		t.Error("no older version was tried")
	}
}

func TestAPIGuideToAFirstCustomerWorksAsWritten(t *testing.T) {
	t.Parallel()
	guide, err := os.ReadFile(filepath.Join(testrig.Root(t), "docs", "first-customer.md"))
	if err != nil {
		t.Fatal(err)
	}
	blocks := map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(guide), -1) {
		blocks[block[1]] += block[2]
	}
	n := &apiNode{testrig.Start(t, strings.Replace(blocks["caddyfile"], "http://127.0.0.1:8071", "$SITE", 1), "WEBHOOKS_TOKEN="+testrig.Token), t}
	for runs := 1; runs <= 2; runs++ {
		program := apiNodeJS(t, n.URL, "--import", "./gateway.mjs", "--input-type=module", "--eval", blocks["js"])
		if out, err := program.CombinedOutput(); err != nil || !regexp.MustCompile(`verified dlv_\w+ .*inv_42`).Match(out) {
			t.Fatalf("%v\n%s", err, out)
		}
		harness.Await(t, n.Caddy, "acme/main", harness.Stats{Delivered: runs})
	}
	n.Env = append(n.Env, "WEBHOOKS_URL="+n.URL)
	commands := regexp.MustCompile(`caddy webhooks (.*)`).FindAllStringSubmatch(blocks["sh"], -1)
	n.command("", commands[0][1], "invoice.paid .* delivered")
	n.command("", commands[1][1], " 204 ")
}
