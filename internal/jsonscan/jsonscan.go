// Package jsonscan has what the API and the outbox agree on about JSON payloads:
// which syntax is taken, and how deep a payload may nest.
package jsonscan

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is how deep a payload's arrays and objects may nest.
const MaxDepth = 512

// NewDecoder returns a decoder that takes what encoding/json takes. It neither copies nor changes text.
func NewDecoder(text []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// TooDeep returns the offset of the first bracket past a depth, or -1. It looks no further than the first syntax error.
func TooDeep(text []byte, most int) int {
	if bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) <= most {
		return -1
	}
	for decoder := NewDecoder(text); ; {
		if _, err := decoder.ReadToken(); err != nil {
			return -1
		}
		if decoder.StackDepth() > most {
			return int(decoder.InputOffset()) - 1
		}
	}
}
