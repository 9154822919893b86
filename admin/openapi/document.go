package openapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// maxHops is the longest chain of references that is followed.
const maxHops = 16

// A document is an OpenAPI document as compact JSON. It is decoded lazily: only the objects on the path to a
// requested value are.
type document struct {
	// objects caches the members of each decoded object, keyed by its reference, such as "#/components".
	objects map[string]map[string]json.RawMessage
}

func parse(text []byte) (*document, error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	var compact bytes.Buffer
	if json.Compact(&compact, text) != nil {
		compact.Reset()
		if err := yamlToJSON(&compact, text); err != nil {
			return nil, fmt.Errorf("it is neither JSON nor YAML: %w", err)
		}
	}
	if !bytes.HasPrefix(compact.Bytes(), []byte("{")) {
		return nil, errors.New("it must be an object")
	}
	return documentOf(compact.Bytes()), nil
}

func documentOf(root json.RawMessage) *document {
	return &document{map[string]map[string]json.RawMessage{"#": children(root)}}
}

// children returns the members of an object by name, or the items of an array by index.
func children(value json.RawMessage) map[string]json.RawMessage {
	found := map[string]json.RawMessage{}
	for _, m := range members(value) {
		found[m.name] = m.value
	}
	for i, item := range items(value) {
		found[strconv.Itoa(i)] = item
	}
	return found
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

// resolve returns the value that a $ref points to.
func (d *document) resolve(ref string) (value json.RawMessage, err error) {
	pointer, local := strings.CutPrefix(ref, "#/")
	if !local {
		return nil, fmt.Errorf("$ref %.200q does not begin with #/, and nothing is fetched: bundle the document into one file", ref)
	}
	parent := "#"
	for segment := range strings.SplitSeq(pointer, "/") {
		if d.objects[parent] == nil {
			d.objects[parent] = children(value)
		}
		name, err := url.PathUnescape(segment)
		if value = d.objects[parent][unescapePointer.Replace(name)]; err != nil || value == nil {
			return nil, fmt.Errorf("$ref %.200q leads to nothing", ref)
		}
		parent += "/" + segment
	}
	return value, nil
}

// decode unmarshals value into to, following any $ref first. If the value is absent or null, to is unchanged.
func (d *document) decode(value json.RawMessage, to any) (err error) {
	for range maxHops {
		if isAbsent(value) {
			return nil
		}
		var reference struct {
			Ref string `json:"$ref"`
		}
		if json.Unmarshal(value, &reference) != nil || reference.Ref == "" {
			return withoutGoTypes(json.Unmarshal(value, to))
		}
		if value, err = d.resolve(reference.Ref); err != nil {
			return err
		}
	}
	return errors.New("its references go round in a circle")
}

// withoutGoTypes rewords a type error from encoding/json, whose text names Go types that the document's author
// does not know.
func withoutGoTypes(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return err
	case wrong.Field == "":
		return fmt.Errorf("it has a JSON %s in place of an object", wrong.Value)
	}
	return fmt.Errorf("%s cannot be a JSON %s", strings.ToLower(wrong.Field), wrong.Value)
}

// A member is one name and value of a JSON object. Objects are kept as lists of members, because a map would
// lose the order of a schema's properties.
type member struct {
	name  string
	value json.RawMessage
}

// members returns the members of a valid JSON object in order, or nil if value is not an object.
func members(value json.RawMessage) (all []member) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil
	}
	for decoder.More() {
		token, _ := decoder.Token()
		name, _ := token.(string)
		m := member{name: name}
		if decoder.Decode(&m.value) != nil {
			break
		}
		all = append(all, m)
	}
	return all
}

// items returns the items of a valid JSON array, or nil if value is not an array.
func items(value json.RawMessage) (all []json.RawMessage) {
	if bytes.HasPrefix(value, []byte("[")) {
		_ = json.Unmarshal(value, &all)
	}
	return all
}

// encode is json.Marshal without HTML escaping, for values that cannot fail to encode.
func encode[T string | []json.RawMessage](value T) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes())
}

func objectOf(all []member) json.RawMessage {
	pairs := make([][]byte, len(all))
	for i, m := range all {
		pairs[i] = fmt.Appendf(nil, "%s:%s", encode(m.name), m.value)
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(pairs, []byte(",")))
}

func arrayOf(values []json.RawMessage) json.RawMessage {
	return encode(append([]json.RawMessage{}, values...))
}
