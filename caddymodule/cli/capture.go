package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"regexp"
	"strconv"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// requestLine matches the start of a capture: an optional request line, and the pseudo-headers that tools
// print for HTTP/2.
var requestLine = regexp.MustCompile(`^\s*(?:([A-Z]+) (\S+)(?: HTTP/[\d.]+)?\r?\n)?(?::[a-z]+:.*\n)*`)

// requestOf builds a Request from requestLine's submatches and the headers. It assumes POST and https if
// the capture does not say.
func requestOf(start [][]byte, header http.Header) verifier.Request {
	pseudo := func(name string) string {
		_, rest, _ := strings.Cut(string(start[0]), ":"+name+":")
		value, _, _ := strings.Cut(rest, "\n")
		return strings.TrimSpace(value)
	}
	target := cmp.Or(string(start[2]), pseudo("path"))
	if strings.HasPrefix(target, "/") {
		target = cmp.Or(header.Get("X-Forwarded-Proto"), pseudo("scheme"), "https") + "://" +
			cmp.Or(header.Get("X-Forwarded-Host"), header.Get("Host"), pseudo("authority")) + target
	}
	return verifier.Request{Method: cmp.Or(string(start[1]), pseudo("method"), http.MethodPost), URL: target, Header: header}
}

// parseCapture reads a request as a proxy logs it or a person pastes it: with
// or without its first line, and with either kind of line end.
func parseCapture(capture []byte) (verifier.Request, []byte, error) {
	capture = bytes.TrimPrefix(capture, []byte("\ufeff"))
	start := requestLine.FindSubmatch(capture)
	r := bufio.NewReader(bytes.NewReader(capture[len(start[0]):]))
	fields, err := textproto.NewReader(r).ReadMIMEHeader()
	if err != nil && !errors.Is(err, io.EOF) {
		return verifier.Request{}, nil, errors.New(`the request must be "Name: value" headers, then an empty line, then the body`)
	}
	header := http.Header(fields)
	body, _ := io.ReadAll(r) // from memory
	if strings.EqualFold(header.Get("Transfer-Encoding"), "chunked") {
		// Most tools keep this header but show the body already decoded, so a body that does not decode is used as
		// it is.
		if joined, err := io.ReadAll(httputil.NewChunkedReader(bytes.NewReader(body))); err == nil {
			body = joined
		}
	}
	// Drop white space beyond Content-Length, which an editor has probably added to the file.
	if n, err := strconv.Atoi(header.Get("Content-Length")); err == nil && n >= 0 && n < len(body) && len(bytes.TrimSpace(body[n:])) == 0 {
		body = body[:n]
	}
	return requestOf(start, header), body, nil
}
