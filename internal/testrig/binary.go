package testrig

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// hasRaceDetector reports whether this program was built with the race detector.
func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Root is the top folder of the module.
func Root(t T) string {
	t.Helper()
	root, err := moduleRoot()
	must(t, err)
	return root
}

var moduleRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(out))), nil
})

// Binary is the path of Caddy with the plugin: the one that WEBHOOKS_CADDY
// names, or else ./cmd/caddy, built once.
func Binary(t T) string {
	t.Helper()
	return namedOr(t, defaultBinary)
}

// namedOr returns the binary that WEBHOOKS_CADDY names, or else a built one.
func namedOr(t T, built func() (string, error)) string {
	t.Helper()
	if path := os.Getenv("WEBHOOKS_CADDY"); path != "" {
		_, err := os.Stat(path) // also ties a cached test result to this file
		must(t, err)
		return path
	}
	path, err := built()
	must(t, err)
	return path
}

var (
	defaultBinary = sync.OnceValues(func() (string, error) { return Build("") })
	// plainBinary never has the race detector.
	plainBinary = sync.OnceValues(func() (string, error) {
		if !hasRaceDetector() {
			return defaultBinary()
		}
		return build("", false)
	})
)

// Build builds ./cmd/caddy with the given build tags, and with the race
// detector if this program has it. Main removes the result.
func Build(tags string) (string, error) { return build(tags, hasRaceDetector()) }

func build(tags string, race bool) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	if err := noteSources(root); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "webhooks-caddy-")
	if err != nil {
		return "", err
	}
	atExit(func() { _ = os.RemoveAll(dir) })

	path := filepath.Join(dir, "caddy")
	args := []string{"build", "-ldflags=-s -w", "-tags=" + tags, "-o", path}
	if race {
		args = append(args, "-race")
	}
	cmd := exec.Command("go", append(args, "./cmd/caddy")...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building Caddy: %w\n%s", err, out)
	}
	return path, nil
}

// noteSources lists every source folder. "go test" reuses a result while the
// folders that a test listed are unchanged, and cannot see what a child reads.
func noteSources(root string) error {
	return filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && path != root && (d.Name()[0] == '.' || d.Name() == "node_modules") {
			return filepath.SkipDir
		}
		return err
	})
}
