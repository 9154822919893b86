package released

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
)

// A store runs each migration once, so an edit would reach new stores only.
func TestMigrationsAreNeverEdited(t *testing.T) {
	t.Parallel()
	const list = "testdata/migrations.sha256"
	text, err := os.ReadFile(list)
	must(t, err)
	pinned := map[string]string{}
	for line := range strings.Lines(string(text)) {
		sum, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		pinned[name] = sum
	}

	migrations := os.DirFS("../../internal/database/migrations")
	must(t, fs.WalkDir(migrations, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		script, err := fs.ReadFile(migrations, name)
		switch sum := fmt.Sprintf("%x", sha256.Sum256(script)); pinned[name] {
		case sum:
		case "":
			t.Errorf("%s is new. Add this line to e2e/released/%s:\n%s  %s", name, list, sum, name)
		default:
			t.Errorf("%s was edited. Undo that, and put the change in a new migration.", name)
		}
		delete(pinned, name)
		return err
	}))
	for name := range pinned {
		t.Errorf("%s was removed. Put it back, and undo its effect in a new migration.", name)
	}
}
