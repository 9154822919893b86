package verifier

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestValueAt(t *testing.T) {
	large := `{"pad":"` + strings.Repeat("x", 4*smallBody) + `","a":{"b":"c"}}`
	for document, expected := range map[string]jsonValue{
		`{"x":[{"b":1}],"A":{"b":2},"a":{"B":3,"b":1e3}}`: {kind: '0', scalar: "1e3"},
		`{"\u0061":{"b":"\u00e9"}}`:                       {kind: '"', scalar: "é"},
		`{"x":1,"x":2,"a":{"b":"first","b":"second"}}`:    {kind: '"', scalar: "first"},
		"{\"x\":\"\xff\",\"a\":{\"b\":\"c\"}}":            {kind: '"', scalar: "c"},
		`{"a":{"b":"c", the rest is not read`:             {kind: '"', scalar: "c"},
		large:                                             {kind: '"', scalar: "c"},
		`{"a":{"b":[ ]}}`:                                 {kind: '[', isEmptyArray: true},
		`{"a":{"b":[0]}}`:                                 {kind: '['},
		`{"a":{"b":false}}`:                               {kind: 'f'},
		`{"a":{"b":null}}`:                                {},
		`{"a":{},"b":"c"}`:                                {},
		`{"a":["b","c"]}`:                                 {},
		`{"x":tru,"a":{"b":"c"}}`:                         {},
	} {
		if got := valueAt(strings.NewReader(document), "a.b"); got != expected || len(decodeSlots) > 0 {
			t.Errorf("%.60q has %+v, want %+v; %d slots are still taken", document, got, expected, len(decodeSlots))
		}
	}
}

// Stores hold ids as encoding/json decoded them, so valueAt must decode a string in the same way.
func FuzzStringsDecodeAsInEncodingJSON(f *testing.F) {
	for _, seed := range []string{`evt_1`, `\ud83d\ude00`, `\ud83d`, `\ud83dx`, `\ude00\ud83d\u0041`, `\ud83d\ud83d\ude00`, "\xff\xfe", "\xe2\x82", "\xed\xa0\x80", `\u0000\/`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, quoted string) {
		var expected string
		if json.Unmarshal([]byte(`"`+quoted+`"`), &expected) != nil {
			return
		}
		if got := valueAt(strings.NewReader(`{"id":"`+quoted+`"}`), "id").text(); got != expected {
			t.Errorf("%q is read as %q, want %q", quoted, got, expected)
		}
	})
}
