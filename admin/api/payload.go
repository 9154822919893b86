package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// shownDepth is how deep a payload may nest and be shown as JSON. The C# SDK's
// parser stops at 64 levels, and a list has three around each payload.
const shownDepth = 60

// asJSON wraps a payload that is not JSON, or that the caller's SDK may fail to
// decode. One such payload would fail its whole list.
func (s sdk) asJSON(payload []byte) json.RawMessage {
	var wrapped struct {
		Raw       *string `json:"raw,omitempty"`
		RawBase64 []byte  `json:"rawBase64,omitempty"`
	}
	switch {
	case !utf8.Valid(payload):
		wrapped.RawBase64 = payload
	case !json.Valid(payload), s.needsPlainObjects() && !isPlainObject(payload):
		wrapped.Raw = new(string(payload))
	default:
		return payload
	}
	text, _ := marshal(wrapped) // it has only strings
	return text
}

// isPlainObject reports whether valid JSON is an object that every SDK can decode. Go refuses a
// number that no float64 holds, Rust half of a surrogate pair, and C# nesting past shownDepth.
func isPlainObject(text []byte) bool {
	// With these options the decoder refuses half of a surrogate pair.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
	if decoder.PeekKind() != '{' {
		return false
	}
	for {
		token, err := decoder.ReadToken()
		if err != nil || decoder.StackDepth() > shownDepth {
			return errors.Is(err, io.EOF)
		}
		if token.Kind() == '0' {
			if _, err := strconv.ParseFloat(token.String(), 64); err != nil {
				return false
			}
		}
	}
}
