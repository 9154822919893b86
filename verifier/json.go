package verifier

import (
	"encoding/json"
	"errors"
	"io"
	"runtime"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A jsonValue is what valueAt has found. The zero value stands for null, and for no value.
type jsonValue struct {
	kind jsontext.Kind
	// scalar is a string without its quotes and escapes, or a number as it was sent.
	scalar string
	// isEmptyArray is true for [].
	isEmptyArray bool
}

func (v jsonValue) exists() bool { return v.kind != 0 }

// text returns "" unless the value is a string.
func (v jsonValue) text() string { return v.scalarIf('"') }

// number returns the digits as they were sent, or "" unless the value is a number.
func (v jsonValue) number() string { return v.scalarIf('0') }

func (v jsonValue) scalarIf(kind jsontext.Kind) string {
	if v.kind != kind {
		return ""
	}
	return v.scalar
}

// valueAt finds the value at a path such as data.id, in a body that has been verified. It
// stops reading at that value. Names must match exactly, so "ID" is not "id". If an
// object has a name twice, the first counts.
func valueAt(body io.Reader, path string) jsonValue {
	d := pathDecoders.Get().(*pathDecoder)
	d.body = slotReader{Reader: body}
	defer d.release()
	d.Reset(&d.body, lenientJSON...)
	for name := range strings.SplitSeq(path, ".") {
		if !d.enterMember(name) {
			return jsonValue{}
		}
	}
	token, err := d.ReadToken()
	switch kind := token.Kind(); {
	case err != nil, kind == 'n':
		return jsonValue{}
	case kind == '"', kind == '0':
		return jsonValue{kind: kind, scalar: token.String()}
	default:
		return jsonValue{kind: kind, isEmptyArray: kind == '[' && d.PeekKind() == ']'}
	}
}

// lenientJSON accepts what encoding/json accepts. A signed webhook must not lose its
// id or its type because some other member is repeated, or is not UTF-8.
var lenientJSON = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// A pathDecoder is the state of one call of valueAt. It is pooled, to reuse its buffer.
type pathDecoder struct {
	jsontext.Decoder
	body slotReader
}

var pathDecoders = sync.Pool{New: func() any { return new(pathDecoder) }}

// enterMember reads an object up to the value of the named member, and reports whether it has one.
func (d *pathDecoder) enterMember(name string) bool {
	if open, err := d.ReadToken(); err != nil || open.Kind() != '{' {
		return false
	}
	for {
		token, err := d.ReadToken()
		if err != nil || token.Kind() != '"' {
			return false
		}
		if token.String() == name {
			return true
		}
		if _, err := d.ReadValue(); err != nil {
			return false
		}
	}
}

func (d *pathDecoder) release() {
	if d.body.hasSlot {
		<-decodeSlots
	}
	if d.body.read <= smallBody { // otherwise the buffer may have grown too large to keep
		d.body = slotReader{}
		pathDecoders.Put(d)
	}
}

// decodeSlots is a semaphore for the decoders that have read more than smallBody of a verified
// body, since each holds in memory the value that it is skipping. Bodies that have
// not been verified wait for bodyMemory instead.
var decodeSlots = make(chan struct{}, runtime.GOMAXPROCS(0))

// A slotReader waits for one of decodeSlots before it reads on past smallBody.
type slotReader struct {
	io.Reader
	read    int
	hasSlot bool
}

func (r *slotReader) Read(p []byte) (int, error) {
	if r.read > smallBody && !r.hasSlot {
		decodeSlots <- struct{}{}
		r.hasSlot = true
	}
	n, err := r.Reader.Read(p)
	r.read += n
	return n, err
}

// withField returns a JSON object with one field set. The others keep their values, but not their order.
func withField[T any](object []byte, name string, value T) (changed []byte, err error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) != nil || fields == nil {
		return nil, errors.New("the body must be a JSON object, as the scheme puts " + name + " in it")
	}
	if fields[name], err = json.Marshal(value); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}
