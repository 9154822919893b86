package verifier

import (
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const (
	urlEncodedForm = "application/x-www-form-urlencoded"
	multipartForm  = "multipart/form-data"

	// maxFormParts and maxPartValue limit the work on a multipart form that has not been verified. For a
	// URL-encoded form, net/url limits the number of fields.
	maxFormParts, maxPartValue = 1000, 1 << 10
)

// requireType refuses a request unless its Content-Type is one of kinds, in UTF-8. It is for schemes that
// sign only some fields of the body. An app that parsed such a body in another format could find forged
// values for the signed fields inside the unsigned ones.
func requireType(h http.Header, kinds ...string) *Refusal {
	kind, parameters, err := mime.ParseMediaType(h.Get("Content-Type"))
	charset := parameters["charset"]
	delete(parameters, "charset")
	if err != nil || len(h["Content-Type"]) != 1 || !slices.Contains(kinds, kind) ||
		len(parameters) > 0 || charset != "" && !strings.EqualFold(charset, "utf-8") {
		return refuse(MalformedHeader, "the content-type header must be %s, in UTF-8", strings.Join(kinds, " or "))
	}
	return nil
}

// mediaType returns "" for a Content-Type that is missing or malformed.
func mediaType(contentType string) (name, boundary string) {
	name, parameters, _ := mime.ParseMediaType(contentType)
	return name, parameters["boundary"]
}

// withForm calls use with the fields of a URL-encoded body. The memory for them is reserved only until use
// returns.
func withForm(ctx context.Context, body Body, use func(url.Values)) (*Refusal, error) {
	return parseUnverified(ctx, body, "a URL-encoded form", func(r io.Reader) error {
		whole := make([]byte, body.Size())
		if _, err := io.ReadFull(r, whole); err != nil {
			return err
		}
		form, err := url.ParseQuery(string(whole))
		if err == nil {
			use(form)
		}
		return err
	})
}

// readParts reads a multipart form, and stores the first value of each field that fields names. It cuts a
// value at maxPartValue bytes.
func readParts(ctx context.Context, body Body, boundary string, fields map[string]*string) (*Refusal, error) {
	return parseUnverified(ctx, body, "a multipart form", func(r io.Reader) error {
		parts := multipart.NewReader(r, boundary)
		for range maxFormParts {
			part, err := parts.NextRawPart()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if to := fields[part.FormName()]; to != nil && *to == "" {
				value, err := io.ReadAll(io.LimitReader(part, maxPartValue))
				if *to = string(value); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
