package console

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"sync"
)

// assetVersion is a hash of the embedded assets. It is in their URLs, so browsers may cache them forever.
var assetVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	names, _ := fs.Glob(files, "assets/*")
	for _, name := range names {
		content, _ := files.ReadFile(name)
		sum.Write(content)
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil))
})

// assetTypes replaces mime.TypeByExtension, which reads a table from the operating system that may be wrong.
var assetTypes = map[string]string{".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml"}

// logoPolicy is the Content-Security-Policy of the brand's logo. It lets an SVG use inline styles. If the SVG
// is opened as a page, it can run no script and is sandboxed away from the site's origin.
const logoPolicy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; sandbox"

func (v *visit) asset() (err error) {
	name, header := v.r.PathValue("name"), v.w.Header()
	var content []byte
	contentType := assetTypes[path.Ext(name)]
	switch {
	case name == "brand.css":
		content = v.brand.styles()
	case name == "brand-logo" && v.brand.Logo != nil:
		content, contentType = v.brand.Logo, v.brand.LogoType
		header.Set("Content-Security-Policy", logoPolicy)
	default:
		if content, err = files.ReadFile("assets/" + name); err != nil {
			return errNoPage
		}
	}
	header.Set("Content-Type", contentType)
	if v.r.FormValue("v") == v.version { // during a rolling upgrade, a page may ask for another node's version
		header.Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	_, _ = v.w.Write(content)
	return nil
}
