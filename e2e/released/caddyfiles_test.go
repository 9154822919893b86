package released

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

var (
	// machineFolders replaces the system folders in which the Caddyfiles expect secrets
	// and data with a folder of the test's own.
	machineFolders  = strings.NewReplacer("/run/secrets/", ".run/", "/etc/caddy/secrets/", ".run/", "/var/lib/caddy/", ".run/")
	filePlaceholder = regexp.MustCompile(`(\w+) \{file\.([^}]+)\}`)
)

// These configs have public host names, so they are validated and never run.
// Nothing in them changes but the folders of their files.
func TestReleasedCaddyfilesLoad(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob(testdata("caddyfiles/*.Caddyfile"))
	if len(paths) == 0 {
		t.Fatal("no Caddyfile was found")
	}
	_, publicKey := verifier.NewKeyPair()
	closedPort := testrig.Addr(testrig.Port(t))
	contentAfter := map[string]string{"public_key": publicKey, "postgres": "postgres://" + closedPort + "/webhooks", "redis": "redis://" + closedPort}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			must(t, err)
			c, config := testrig.NewPlain(t), machineFolders.Replace(string(text))
			c.Env = []string{"WEBHOOKS_TOKEN=" + testrig.Token}
			must(t, os.Mkdir(filepath.Join(c.Dir, ".run"), 0o700))
			for _, found := range filePlaceholder.FindAllStringSubmatch(config, -1) {
				c.WriteFile(found[2], cmp.Or(contentAfter[found[1]], testrig.Secret))
			}
			if res := c.Run("", "validate", "--config", c.WriteFile("Caddyfile", config)); res.Code != 0 {
				t.Errorf("%s%s", config, res.Stderr)
			}
		})
	}
}
