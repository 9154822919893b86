// Package docs holds README.md, CHANGELOG.md and the pages in docs/ to the built binary.
//
// Start at TestEveryBlockIsCovered in coverage_test.go. It says which test takes
// each kind of code block, and the list beside it names all that no test here runs.
package docs

import (
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
