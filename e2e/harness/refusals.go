package harness

import (
	"strings"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// Hidden is a secret for use in bad settings. No error or log line may repeat it.
const Hidden = "Hidden!1"

// WantRefusals checks that the config made from each key of named fails to load, with an
// error that contains the key's value, and that Hidden is in no error or log line. It
// reloads one running node, which is quicker than starting a process for each config.
func WantRefusals(t *testing.T, config func(c *testrig.Caddy, setting string) string, named map[string]string) {
	t.Helper()
	c := testrig.Start(t, "$SITE {\nrespond 200\n}")
	for setting, name := range named {
		if err := c.TryReload(config(c, setting)); err == nil {
			t.Errorf("%q loaded", setting)
		} else if !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), Hidden) {
			t.Errorf("%q: the message must name %s, and repeat no secret: %v", setting, name, err)
		}
	}
	if lines := c.LogLines(Hidden); len(lines) > 0 {
		t.Errorf("a secret is in the log: %s", lines)
	}
}
