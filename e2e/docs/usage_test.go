package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// A mention of Caddy is a call of it up to the end of its line, or to the next command there.
var caddyMention = regexp.MustCompile(`(?m)(?:^|\./|exec \w+ |=/usr/local/bin/)caddy( [a-z][^|#\n]*)`)

// A sentence such as "run `caddy reload --force`" has no whole command that could be run.
// Its subcommand and flags are checked against the binary's manual pages, and so are
// those of the exempt commands and of the systemd unit.
func TestMentionedSubcommandsAndFlagsExist(t *testing.T) {
	t.Parallel()
	c := testrig.New(t)
	if res := c.Run("", "manpage", "--directory", c.Dir); res.Code != 0 {
		t.Fatal(res.Stderr)
	}
	manpage := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(c.Dir, name+".8"))
		return string(text)
	}
	mentions := 0
	for _, p := range manual(t) {
		for _, code := range append(p.spans, p.blocks...) {
			for _, match := range caddyMention.FindAllStringSubmatch(code.text, -1) {
				mentions++
				name := "caddy"
				for _, word := range strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(match[1])) {
					flag, _, _ := strings.Cut(word, "=")
					switch hasSubcommands := strings.Contains(manpage(name), `\fB`+name+"-"); {
					case strings.HasPrefix(word, "--") && !strings.Contains(manpage(name), `\fB`+flag+`\fP`):
						t.Errorf("%s: %s has no flag %s", code.place(), name, flag)
					case manpage(name+"-"+word) != "":
						name += "-" + word
					case hasSubcommands && word != "…" && word[0] != '-':
						t.Errorf("%s: %s has no subcommand %s", code.place(), name, word)
					}
				}
			}
		}
	}
	if mentions == 0 {
		t.Error("the manual never mentions a subcommand")
	}
}
