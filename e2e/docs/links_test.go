package docs

import (
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// repositoryFiles returns the files under a folder whose names end in suffix, as paths from the top of the repository.
func repositoryFiles(t *testing.T, folder, suffix string) (paths []string) {
	t.Helper()
	must(t, fs.WalkDir(os.DirFS(testrig.Root(t)), folder, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "node_modules" || name != folder && entry.Name()[0] == '.'):
			return fs.SkipDir
		case strings.HasSuffix(name, suffix):
			paths = append(paths, name)
		}
		return nil
	}))
	return paths
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)

// anchors returns the anchors that GitHub gives a page's headings.
func (p page) anchors() (anchors []string) {
	seen := map[string]int{}
	for _, heading := range p.headings {
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor += "-" + strconv.Itoa(seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

func TestRelativeLinksResolve(t *testing.T) {
	t.Parallel()
	pages, anchors := manual(t), map[string][]string{}
	for _, p := range pages {
		anchors[p.path] = p.anchors()
	}
	for _, p := range pages {
		for _, link := range p.links {
			target, err := url.Parse(link.text)
			must(t, err)
			if target.IsAbs() {
				continue
			}
			file := p.path
			if target.Path != "" {
				file = path.Join(path.Dir(p.path), target.Path)
			}
			if _, err := fs.Stat(os.DirFS(testrig.Root(t)), file); err != nil {
				t.Errorf("%s: there is no file %s", link.place(), file)
			} else if target.Fragment != "" && !slices.Contains(anchors[file], target.Fragment) {
				t.Errorf("%s: %s has no heading #%s", link.place(), file, target.Fragment)
			}
		}
	}
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	t.Parallel()
	links := readPage(t, "README.md").links
	for _, name := range repositoryFiles(t, "docs", ".md") {
		if !slices.ContainsFunc(links, func(link excerpt) bool { return link.text == name }) {
			t.Errorf("README.md has no link to %s", name)
		}
	}
}

func TestEveryTestThatIsNamedExists(t *testing.T) {
	t.Parallel()
	exists, declaration := map[string]bool{}, regexp.MustCompile(`\nfunc (Test\w+)\(`)
	for _, name := range repositoryFiles(t, ".", "_test.go") {
		source, err := os.ReadFile(filepath.Join(testrig.Root(t), name))
		must(t, err)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			exists[string(match[1])] = true
		}
	}
	texts := map[string]string{}
	for _, p := range manual(t) {
		texts[p.path] = p.source
	}
	for _, e := range exemptions {
		texts["the list of exemptions"] += e.reason + "\n"
	}
	testName := regexp.MustCompile(`\bTest[A-Z]\w+`)
	if !testName.MatchString(texts["docs/guarantees.md"]) {
		t.Error("docs/guarantees.md names no tests")
	}
	for place, text := range texts {
		for _, name := range testName.FindAllString(text, -1) {
			if !exists[name] {
				t.Errorf("%s names %s, which does not exist", place, name)
			}
		}
	}
}
