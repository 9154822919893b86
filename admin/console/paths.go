package console

import (
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

// The paths in this file are relative to the site's root, which every page sets as its <base>.

func appPath(app outbound.ID) string { return "apps/" + outbound.ApplicationIDs.Format(app) }

func endpointPath(app, endpoint outbound.ID) string {
	return appPath(app) + "/endpoints/" + outbound.EndpointIDs.Format(endpoint)
}

func messagePath(app, message outbound.ID) string {
	return appPath(app) + "/messages/" + outbound.MessageIDs.Format(message)
}

func sourcePath(source string) string { return "sources/" + url.PathEscape(source) }

func receiptPath(source string, receipt inbound.ID) string {
	return sourcePath(source) + "/receipts/" + inbound.ReceiptIDs.Format(receipt)
}

func destinationPath(source, name string) string {
	return sourcePath(source) + "/destinations/" + url.PathEscape(name)
}

// localPath turns any text into an escaped relative path that cannot lead outside the site.
func localPath(text string) string {
	return (&url.URL{Path: path.Clean("/" + text)}).EscapedPath()[1:]
}

// localAddress is localPath for an escaped path that may have a query.
func localAddress(text string) string {
	escaped, query, _ := strings.Cut(text, "?")
	plain, _ := url.PathUnescape(escaped)
	if values, _ := url.ParseQuery(query); len(values) > 0 {
		return localPath(plain) + "?" + values.Encode()
	}
	return localPath(plain)
}

// redirect sends the browser to a path within the site. done, unless it is empty, names the entry of notices
// to show there.
func (v *visit) redirect(to, done string) error {
	if done != "" {
		to += "?done=" + done
	}
	v.w.Header().Set("Location", v.root+to) // http.Redirect would make it absolute
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

// currentURL returns this page's URL with one query parameter set, or removed if value is empty.
func (v *visit) currentURL(name, value string) string {
	query := v.r.URL.Query()
	query.Del("done")
	query.Del("secret") // so that no link on the page reveals the secret again
	if query.Del(name); value != "" {
		query.Set(name, value)
	}
	address := "./" + localPath(v.r.URL.Path)
	if len(query) > 0 {
		address += "?" + query.Encode()
	}
	return address
}
