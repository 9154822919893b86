package docs

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/caddywebhooks/caddy-webhooks/internal/testrig"
)

// A page is one Markdown file of the manual.
type page struct {
	path     string // from the top of the repository
	source   string
	blocks   []excerpt // code blocks
	spans    []excerpt // code within a line
	links    []excerpt // the targets of links and images
	headings []string
}

// An excerpt is a piece of a page.
type excerpt struct {
	page     string
	line     int
	language string // of a fenced block
	text     string
}

func (e excerpt) place() string { return fmt.Sprintf("%s:%d", e.page, e.line) }

// manual returns README.md, CHANGELOG.md and every page in docs/.
func manual(t *testing.T) []page {
	t.Helper()
	pages := []page{readPage(t, "README.md"), readPage(t, "CHANGELOG.md")}
	for _, path := range repositoryFiles(t, "docs", ".md") {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	source, err := os.ReadFile(filepath.Join(testrig.Root(t), path))
	must(t, err)
	p := page{path: path, source: string(source)}
	at := func(offset int, content []byte) excerpt {
		return excerpt{page: path, line: 1 + bytes.Count(source[:max(0, offset)], []byte("\n")), text: string(content)}
	}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	must(t, ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := node.(type) {
		case *ast.FencedCodeBlock:
			block := at(n.Pos(), n.Lines().Value(source))
			block.language = string(n.Language(source))
			p.blocks = append(p.blocks, block)
		case *ast.CodeBlock, *ast.HTMLBlock:
			p.blocks = append(p.blocks, at(n.Pos(), n.Lines().Value(source)))
		case *ast.CodeSpan:
			p.spans = append(p.spans, at(n.Pos(), plainText(n, source)))
		case *ast.Link:
			p.links = append(p.links, at(n.Pos(), n.Destination))
		case *ast.Image:
			p.links = append(p.links, at(n.Pos(), n.Destination))
		case *ast.Heading:
			p.headings = append(p.headings, string(plainText(n, source)))
		}
		return ast.WalkContinue, nil
	}))
	return p
}

// plainText returns the text inside a node, without its markup.
func plainText(node ast.Node, source []byte) (content []byte) {
	if leaf, ok := node.(*ast.Text); ok {
		return leaf.Value(source)
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		content = append(content, plainText(child, source)...)
	}
	return content
}

// blocksIn returns the manual's code blocks in some languages. The test fails if there are none.
func blocksIn(t *testing.T, languages ...string) (blocks []excerpt) {
	t.Helper()
	for _, p := range manual(t) {
		for _, block := range p.blocks {
			if slices.Contains(languages, block.language) {
				blocks = append(blocks, block)
			}
		}
	}
	if len(blocks) == 0 {
		t.Fatalf("the manual has no block in %v", languages)
	}
	return blocks
}
