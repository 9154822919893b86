package api

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/internal/jsonscan"
)

var byteOrderMark = []byte("\xef\xbb\xbf")

// checkJSON refuses what is not one JSON value in UTF-8, or nests deeper than
// depth, and says where.
func checkJSON(field string, text []byte, depth int) error {
	if at := jsonscan.TooDeep(text, depth); at >= 0 {
		line, column := position(text, at)
		return manage.Invalid(field, "nests too deep at line %d, column %d: a payload may have %d levels", line, column, jsonscan.MaxDepth)
	}
	at, fault := firstFault(text)
	if fault == "" {
		return nil
	}
	line, column := position(text, at)
	return manage.Invalid(field, "is not JSON at line %d, column %d (byte %d): %s", line, column, at+1, fault)
}

// firstFault says where and why a text is not JSON. It returns "" for one that is.
func firstFault(text []byte) (at int, fault string) {
	if !utf8.Valid(text) {
		return firstNotUTF8(text), "this is not UTF-8"
	}
	decoder := jsonscan.NewDecoder(text)
	_, err := decoder.ReadValue()
	rest := bytes.TrimLeft(text[decoder.InputOffset():], " \t\r\n")
	switch syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err); {
	case err == nil && len(rest) == 0:
		return 0, ""
	case err == nil:
		return len(text) - len(rest), "there is more after the end of the value"
	case isSyntax && !errors.Is(err, io.ErrUnexpectedEOF):
		return int(syntax.ByteOffset), syntax.Err.Error()
	}
	return max(len(text)-1, 0), "unexpected end of JSON input"
}

func position(text []byte, at int) (line, column int) {
	before := text[:at]
	return bytes.Count(before, []byte("\n")) + 1, utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1
}

func firstNotUTF8(text []byte) (at int) {
	for {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size <= 1 {
			return at
		}
		at += size
	}
}

// elements yields the values in a JSON array, or in turn the names and values in an
// object. Each is a part of text, as it is written. It stops at the first that is not valid.
func elements(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		decoder := jsonscan.NewDecoder(text)
		if _, err := decoder.ReadToken(); err != nil {
			return
		}
		for kind := decoder.PeekKind(); kind != ']' && kind != '}'; kind = decoder.PeekKind() {
			value, err := decoder.ReadValue()
			if end := int(decoder.InputOffset()); err != nil || !yield(text[end-len(value):end]) {
				return
			}
		}
	}
}

// members yields the names and values of a valid JSON object, as they are written.
// Unlike json.Unmarshal it copies no payload, and yields a name again that is repeated.
func members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		var name []byte
		for element := range elements(object) {
			if name == nil {
				name = element
			} else if yield(name, element) {
				name = nil
			} else {
				return
			}
		}
	}
}

// unquote reads a valid JSON value, and reports whether it is a string.
func unquote(value []byte) (text string, ok bool) {
	var short [64]byte
	unquoted, _ := jsontext.AppendUnquote(short[:0], value) // half of a surrogate pair becomes U+FFFD
	return string(unquoted), value[0] == '"'
}
