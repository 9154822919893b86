package docs

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// TestCommandsSucceed runs each page's commands in order, in one shell, against one gateway.
func TestCommandsSucceed(t *testing.T) {
	t.Parallel()
	g := startGateway(t)
	for _, p := range manual(t) {
		commands := slices.DeleteFunc(p.commands(t), isExempt)
		if len(commands) == 0 {
			continue
		}
		t.Run(p.path, func(t *testing.T) {
			script := scriptHeader
			for _, command := range commands {
				script += fmt.Sprintf("echo '--- %s'\n%s\n", command.place(), g.localize(t, command))
			}
			ctx, cancel := context.WithTimeout(t.Context(), testrig.Patience)
			defer cancel()
			shell := exec.CommandContext(ctx, testrig.Need(t, "bash"), "-c", script)
			shell.Dir, shell.Env = g.workspace(t, script)
			shell.WaitDelay = time.Second
			if out, err := shell.CombinedOutput(); err != nil {
				t.Errorf("%v. A command that cannot be run here belongs in the exemptions.\n%s", err, out)
			}
		})
	}
}

// scriptHeader stops a script at its first failure. Its function runs a subcommand that
// never ends by itself, until that says that it has reached the gateway.
const scriptHeader = `set -euo pipefail
until_connected() {
	local line
	read -r line < <(exec "$@" 2>&1)
	kill $!
	echo "$line"
	[[ $line == Waiting* || $line == Copying* ]]
}
`

// A command within a sentence begins with one of these. Caddy's own are in usage_test.go.
var inlineCommand = regexp.MustCompile(`^(\./xcaddy\.sh|\.ci/run)( |$)|^(curl|docker|go|jq|node|npm|openssl|pg_\w+|psql|sqlite3|sudo|systemctl) `)

// commands returns a page's shell commands one by one, and its SQL blocks whole, in the
// page's order. It fails the test if a shell command does not parse.
func (p page) commands(t *testing.T) (commands []excerpt) {
	t.Helper()
	for _, block := range p.blocks {
		switch block.language {
		case "sh":
			commands = append(commands, splitCommands(t, block)...)
		case "sql":
			commands = append(commands, block)
		}
	}
	for _, span := range p.spans {
		if inlineCommand.MatchString(span.text) {
			span.language, span.line = "sh", span.line-1 // as if it had a fence above it
			commands = append(commands, splitCommands(t, span)...)
		}
	}
	slices.SortStableFunc(commands, func(a, b excerpt) int { return a.line - b.line })
	return commands
}

// splitCommands ends a command at the first line after which "bash -n" accepts it.
func splitCommands(t *testing.T, block excerpt) (commands []excerpt) {
	t.Helper()
	bash, command := testrig.Need(t, "bash"), excerpt{}
	for i, line := range slices.Collect(strings.Lines(block.text)) {
		if command.text == "" {
			command = excerpt{page: block.page, line: block.line + 1 + i, language: "sh"}
		}
		command.text += line
		if !strings.HasSuffix(line, "\\\n") && exec.Command(bash, "-n", "-c", command.text).Run() == nil {
			commands, command = append(commands, command), excerpt{}
		}
	}
	if command.text != "" {
		t.Errorf("%s: bash cannot parse:\n%s", command.place(), command.text)
	}
	return commands
}

// addressOrAbsolutePath finds what a command could reach outside of its folder.
var addressOrAbsolutePath = regexp.MustCompile(`\w+://\S+|127\.0\.0\.1\S*|(?:^|[\s'"=<>]|\{file\.)/\w\S*`)

// localize returns a command with the test's own hosts, token and folders in place of
// the manual's. It ends the test if the command would still reach outside of those.
func (g *gateway) localize(t *testing.T, command excerpt) string {
	t.Helper()
	if command.language == "sql" {
		database := "$DATABASE_URL"
		if command.page == "docs/outbox.md" {
			database = "$APP_DATABASE_URL"
		}
		return fmt.Sprintf("psql \"%s\" <<'SQL'\n%sSQL", database, command.text)
	}
	local := strings.NewReplacer(
		"http://localhost:8071", g.URL,
		"http://127.0.0.1:8071", g.URL,
		"http://127.0.0.1:8072", g.URL,
		"https://example.com", g.URL,
		"https://hooks.internal.example.com", g.URL,
		"http://localhost:3000", g.app.URL,
		"postgres://webhooks:", "", // only written to a file, for Docker Compose
		"WEBHOOKS_TOKEN=$(openssl rand -hex 24)", "WEBHOOKS_TOKEN="+testrig.Token,

		"/run/secrets/", "secrets/",
		"/var/lib/caddy", "data/caddy",
		"/backups", "backups",
		"2026-03-02", "$(date +%F)", // the day of the backup that is restored
		"sudo -u caddy ", "",
		"sudo ", "",
		"-o caddy ", "",

		"caddy webhooks tail", "until_connected caddy webhooks tail",
		"caddy webhooks listen", "until_connected caddy webhooks listen",
	).Replace(command.text)
	withoutOurs := strings.NewReplacer(g.URL, "gateway", g.app.URL, "app").Replace(local)
	if outside := addressOrAbsolutePath.FindString(withoutOurs); outside != "" {
		t.Fatalf("%s: the test has nothing of its own in place of %s", command.place(), outside)
	}
	return local
}
