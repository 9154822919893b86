package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// caddyCall finds the arguments of a call of Caddy, up to the end of its line or to the next command there.
var caddyCall = regexp.MustCompile(`(?m)(?:^|\./|exec \w+ |=/usr/local/bin/)caddy( [a-z][^|#\n]*)`)

// A sentence such as "run `caddy reload --force`" has no whole command that could be run.
// Its subcommand and flags are checked against the binary's manual pages. So are those of
// the exempt commands, of the systemd unit, and of the tables in commands.md.
func TestMentionedSubcommandsAndFlagsExist(t *testing.T) {
	t.Parallel()
	man := readManpages(t)
	for _, p := range manual(t) {
		for _, code := range append(p.spans, p.blocks...) {
			for _, match := range caddyCall.FindAllStringSubmatch(code.text, -1) {
				man.check(t, code.place(), match[1])
			}
		}
	}

	reference, listed := readPage(t, "docs/commands.md"), map[string]bool{}
	for i, row := range strings.Split(reference.source, "\n") {
		if cells := strings.Split(row, "|"); len(cells) == 5 && strings.HasPrefix(row, "| `") && !strings.Contains(cells[1], "caddy") {
			for call := range strings.SplitSeq(cells[1], ",") {
				listed[man.check(t, excerpt{page: reference.path, line: i + 1}.place(), "webhooks "+call+cells[3])] = true
			}
		}
	}
	for command := range man {
		if strings.HasPrefix(command, "caddy-webhooks-") && !man.hasSubcommands(command) && !listed[command] {
			t.Errorf("%s has no row for %s", reference.path, command)
		}
	}
}

// manpages has the text of the binary's manual pages, by names such as "caddy-webhooks-sign".
type manpages map[string]string

func readManpages(t *testing.T) manpages {
	c, man := testrig.New(t), manpages{}
	if res := c.Run("", "manpage", "--directory", c.Dir); res.Code != 0 {
		t.Fatal(res.Stderr)
	}
	paths, err := filepath.Glob(filepath.Join(c.Dir, "*.8"))
	must(t, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		man[strings.TrimSuffix(filepath.Base(path), ".8")] = string(text)
	}
	return man
}

func (man manpages) hasSubcommands(command string) bool {
	return strings.Contains(man[command], `\fB`+command+"-")
}

// check fails the test if Caddy's arguments have an unknown subcommand or flag. It returns the name of the subcommand's page.
func (man manpages) check(t *testing.T, place, arguments string) (command string) {
	t.Helper()
	command = "caddy"
	for word := range strings.FieldsSeq(strings.NewReplacer("`", "", ",", "", "[", "", "]", "").Replace(arguments)) {
		flag, _, _ := strings.Cut(word, "=")
		switch {
		case strings.HasPrefix(word, "--") && !strings.Contains(man[command], `\fB`+flag+`\fP`):
			t.Errorf("%s: %s has no flag %s", place, command, flag)
		case man[command+"-"+word] != "":
			command += "-" + word
		case man.hasSubcommands(command) && word != "…" && word[0] != '-':
			t.Errorf("%s: %s has no subcommand %s", place, command, word)
		}
	}
	return command
}
