package testrig

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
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

// Binary is the path of Caddy with the plugin. That is the file that the variable
// WEBHOOKS_CADDY names. Without the variable, ./cmd/caddy is built, once for each
// test process.
func Binary(t T) string {
	t.Helper()
	return namedOrBuilt(t, os.Getenv("WEBHOOKS_CADDY"), buildDefault)
}

// plainBinary is Binary without the race detector. If the file in WEBHOOKS_CADDY
// has the detector, WEBHOOKS_CADDY_PLAIN must name one that does not.
func plainBinary(t T) string {
	t.Helper()
	return namedOrBuilt(t, cmp.Or(os.Getenv("WEBHOOKS_CADDY_PLAIN"), os.Getenv("WEBHOOKS_CADDY")), buildPlain)
}

// namedOrBuilt returns path, or if that is empty, what build returns.
func namedOrBuilt(t T, path string, build func() (string, error)) string {
	t.Helper()
	var err error
	if path == "" {
		path, err = build()
	} else {
		_, err = os.Stat(path) // this also makes "go test" drop a cached result when the file changes
	}
	must(t, err)
	return path
}

var (
	buildDefault = sync.OnceValues(func() (string, error) { return Build("") })
	buildPlain   = sync.OnceValues(func() (string, error) {
		if !hasRaceDetector() {
			return buildDefault()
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
	if err := listSources(root); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "webhooks-caddy-")
	if err != nil {
		return "", err
	}
	atExit(func() { _ = os.RemoveAll(dir) })

	path := filepath.Join(dir, "caddy")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-tags="+tags, fmt.Sprint("-race=", race), "-o", path, "./cmd/caddy")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building Caddy: %w\n%s", err, out)
	}
	return path, nil
}

// listSources lists every source folder, so that a change to any source makes
// "go test" run the tests again. Its cache watches the folders that a test
// process lists, but not the files that a child such as "go build" reads.
func listSources(root string) error {
	return filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && path != root && (d.Name()[0] == '.' || d.Name() == "node_modules") {
			return filepath.SkipDir
		}
		return err
	})
}
