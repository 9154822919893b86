package docs

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// coveredLanguages are the languages of which a test takes every block.
var coveredLanguages = []string{
	"caddyfile", // TestCaddyfilesAreValid
	"sh", "sql", // TestCommandsSucceed
	"json",    // TestJSONAndYAMLParse
	"redis",   // TestTheRedisUserCanDoAllThatIsNeeded
	"systemd", // TestTheSystemdUnitIsValid
}

// An exemption is a command or a block that no test of this package runs.
type exemption struct {
	// command is a regular expression for a whole shell command. Such a command must still parse.
	command string
	// A block is named by its page, and by some text that it contains.
	page, block string
	reason      string
}

// exemptions is the one list of what is not run here.
var exemptions = []exemption{
	{command: `\./xcaddy\.sh( run)?`, reason: "builds Caddy, which takes minutes; .ci/smoke runs it"},
	{command: `\.ci/run|go test( \./[\w/.]+)+( -update| -run \w+)?`, reason: "runs the tests, of which this is one"},
	{command: `CRASH_ROUNDS=\d+ CRASH_SEED=\d+ go test \./e2e/faults -run \w+`, reason: "runs a long test"},
	{command: `go run \./bench( .*)?`, reason: "takes minutes; .ci/run runs it at a small size"},
	{command: `npm ci|npm install svix|\(cd e2e/providers && npm ci --ignore-scripts\) && go test \./e2e/providers`,
		reason: "downloads packages; .ci/run installs the same ones"},
	{command: `\./caddy start|node first\.mjs`,
		reason: "TestAPIGuideToAFirstCustomerWorksAsWritten starts that Caddyfile on a port of its own, and runs the program"},
	{command: `sudo install caddy /usr/local/bin/caddy|sudo useradd .* caddy|sudo systemctl (enable --now|stop|start) caddy`,
		reason: "changes the machine's programs, users or services"},
	{command: `docker (build|run|exec webhooks|compose up) .*`, reason: "needs a Docker daemon, pulls images and opens public ports"},

	{page: "docs/first-customer.md", block: "application.getOrCreate", reason: "TestAPIGuideToAFirstCustomerWorksAsWritten runs it"},
	{page: "docs/first-customer.md", block: "endpoint.upsert", reason: "TestAPIGuideToAFirstCustomerWorksAsWritten runs it"},
	{page: "docs/first-customer.md", block: "message.create", reason: "TestAPIGuideToAFirstCustomerWorksAsWritten runs it"},
	{page: "docs/moving-in.md", block: "SVIX_URL", reason: "TestTheGuideFromSvixWorksAsWritten runs it"},
	{page: "docs/cluster.md", block: "services:", reason: "needs a Docker daemon; TestJSONAndYAMLParse parses it"},
	{page: "docs/portal.md", block: "<iframe", reason: "TestPortalWorksInTheFrameOfANamedSiteWithoutThirdPartyCookies has such a frame"},
	{page: "docs/receiving.md", block: "[<path>]", reason: "a summary of the syntax"},
	{page: "docs/queue.md", block: "[<matcher>]", reason: "a summary of the syntax"},
	{page: "docs/receipts.md", block: "WEBHOOK ID", reason: "a command's output"},
	{page: "docs/architecture.md", block: "─▶", reason: "a diagram"},
	{page: "docs/queue.md", block: "─▶", reason: "a diagram"},
	{page: "docs/sending.md", block: "─▶", reason: "a diagram"},
}

var trailingComment = regexp.MustCompile(`\s+# .*$`)

func (e exemption) coversCommand(command excerpt) bool {
	bare := trailingComment.ReplaceAllString(strings.Join(strings.Fields(command.text), " "), "")
	return e.command != "" && command.language == "sh" && regexp.MustCompile(`^(`+e.command+`)$`).MatchString(bare)
}

func (e exemption) coversBlock(block excerpt) bool {
	return e.page == block.page && !slices.Contains(coveredLanguages, block.language) && strings.Contains(block.text, e.block)
}

func isExempt(command excerpt) bool {
	return slices.ContainsFunc(exemptions, func(e exemption) bool { return e.coversCommand(command) })
}

func TestEveryBlockIsCovered(t *testing.T) {
	t.Parallel()
	var blocks, commands []excerpt
	for _, p := range manual(t) {
		blocks, commands = append(blocks, p.blocks...), append(commands, p.commands(t)...)
	}
	for _, block := range blocks {
		if !slices.Contains(coveredLanguages, block.language) && !slices.ContainsFunc(exemptions, func(e exemption) bool { return e.coversBlock(block) }) {
			t.Errorf("%s: nothing covers this block. Mark it as one of %v, or add it to the exemptions with a reason", block.place(), coveredLanguages)
		}
	}
	for _, e := range exemptions {
		if !slices.ContainsFunc(blocks, e.coversBlock) && !slices.ContainsFunc(commands, e.coversCommand) {
			t.Errorf("the manual no longer has the exemption %+v", e)
		}
	}
}

// A command that is not run must at least name folders of the repository that exist.
func TestExemptCommandsNameFilesThatExist(t *testing.T) {
	t.Parallel()
	for _, p := range manual(t) {
		for _, command := range p.commands(t) {
			for _, word := range strings.Fields(trailingComment.ReplaceAllString(strings.TrimSpace(command.text), "")) {
				if strings.HasPrefix(word, "./") && word != "./caddy" && isExempt(command) {
					if _, err := os.Stat(filepath.Join(testrig.Root(t), strings.TrimSuffix(word, "..."))); err != nil {
						t.Errorf("%s: %v", command.place(), err)
					}
				}
			}
		}
	}
}

func TestJSONAndYAMLParse(t *testing.T) {
	t.Parallel()
	parsers := map[string]func([]byte, any) error{"json": json.Unmarshal, "yaml": yaml.Unmarshal}
	for _, block := range blocksIn(t, "json", "yaml") {
		if err := parsers[block.language]([]byte(block.text), new(any)); err != nil {
			t.Errorf("%s: %v", block.place(), err)
		}
	}
}

// "systemd-analyze verify" only reads the file: it starts nothing, and needs no running systemd.
func TestTheSystemdUnitIsValid(t *testing.T) {
	t.Parallel()
	analyze := testrig.Need(t, "systemd-analyze")
	for _, block := range blocksIn(t, "systemd") {
		unit := filepath.Join(t.TempDir(), "caddy.service")
		must(t, os.WriteFile(unit, []byte(strings.ReplaceAll(block.text, "/usr/local/bin/caddy", testrig.Binary(t))), 0o644))
		// An unknown setting gets a warning that names the file, and exit code 0.
		if out, err := exec.Command(analyze, "verify", "--man=no", unit).CombinedOutput(); err != nil || strings.Contains(string(out), "caddy.service") {
			t.Errorf("%s: %v\n%s", block.place(), err, out)
		}
	}
}
