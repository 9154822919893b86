package openapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
)

// maxDepth is how deep a schema, or a document in YAML, may nest.
const maxDepth = 128

var (
	// dataKeywords are the keywords whose values are data and not schemas. A "$ref" inside one is not a reference.
	dataKeywords = []string{"const", "default", "enum", "example", "examples"}
	// schemaMapKeywords are the keywords whose values map names of the author's choice to schemas.
	schemaMapKeywords = []string{"properties", "patternProperties", "dependentSchemas", "definitions", "$defs"}

	notInName = regexp.MustCompile(`[^A-Za-z0-9._-]`)
)

func tooLarge(most int) error {
	return fmt.Errorf("its schema, with its examples and all that it refers to, has more than %d bytes", most)
}

// A bundler makes a schema self-contained. Each schema that it refers to is copied under "definitions". They
// are not inlined, because a schema may refer to itself.
type bundler struct {
	// A reference is resolved in the document first, and then in the schema itself, where generators put "$defs".
	document, schema *document
	definitions      []member
	names            map[string]string // each definition's name, by the $ref that it was copied from
	taken            map[string]bool
	bytes, maxBytes  int
}

// bundle returns a self-contained copy of a schema. If examples is not empty, it replaces the schema's own
// examples.
func (d *document) bundle(schema json.RawMessage, examples []json.RawMessage, maxBytes int) (_ json.RawMessage, err error) {
	// A schema that consists of one $ref is replaced by its target, so that the properties and examples are at the
	// top level.
	for range maxHops {
		ref, only := "", members(schema)
		if len(only) != 1 || only[0].name != "$ref" || json.Unmarshal(only[0].value, &ref) != nil {
			break
		}
		if schema, err = d.resolve(ref); err != nil {
			return nil, err
		}
	}
	if len(schema) > maxBytes {
		return nil, tooLarge(maxBytes)
	}
	b := &bundler{document: d, schema: documentOf(schema), names: map[string]string{}, taken: map[string]bool{}, bytes: len(schema), maxBytes: maxBytes}
	root := slices.DeleteFunc(members(schema), func(m member) bool {
		return m.name == "definitions" || m.name == "$defs" || m.name == "examples" && len(examples) > 0
	})
	if err := b.rewriteKeywords(root, 0); err != nil {
		return nil, err
	}
	for i := 0; i < len(b.definitions); i++ { // rewriting a definition may append more
		rewritten, err := b.rewrite(b.definitions[i].value, 0)
		if err != nil {
			return nil, err
		}
		b.definitions[i].value = rewritten
	}
	if len(examples) > 0 {
		root = append(root, member{"examples", arrayOf(examples)})
	}
	if len(b.definitions) > 0 {
		root = append(root, member{"definitions", objectOf(b.definitions)})
	}
	if schema = objectOf(root); len(schema) > maxBytes {
		return nil, tooLarge(maxBytes)
	}
	return schema, nil
}

// rewrite returns a schema, or an array of schemas, with each $ref changed to point into "definitions".
func (b *bundler) rewrite(value json.RawMessage, depth int) (_ json.RawMessage, err error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("its schema nests more than %d deep", maxDepth)
	}
	switch value[0] {
	case '{':
		keywords := members(value)
		err = b.rewriteKeywords(keywords, depth)
		return objectOf(keywords), err
	case '[':
		all := items(value)
		for i := 0; i < len(all) && err == nil; i++ {
			all[i], err = b.rewrite(all[i], depth+1)
		}
		return arrayOf(all), err
	}
	return value, nil
}

func (b *bundler) rewriteKeywords(keywords []member, depth int) (err error) {
	for i := 0; i < len(keywords) && err == nil; i++ {
		switch k := &keywords[i]; {
		case k.name == "$ref":
			k.value, err = b.define(k.value)
		case slices.Contains(dataKeywords, k.name):
		case slices.Contains(schemaMapKeywords, k.name):
			named := members(k.value)
			for j := 0; j < len(named) && err == nil; j++ {
				named[j].value, err = b.rewrite(named[j].value, depth+2)
			}
			k.value = objectOf(named)
		default:
			k.value, err = b.rewrite(k.value, depth+1)
		}
	}
	return err
}

// define adds the target of a $ref to the definitions, and returns the $ref that leads there.
func (b *bundler) define(quoted json.RawMessage) (json.RawMessage, error) {
	var ref string
	if json.Unmarshal(quoted, &ref) != nil {
		return nil, errors.New("a $ref must be a string")
	}
	if ref == "#" {
		return quoted, nil // the schema itself
	}
	if b.names[ref] == "" {
		target, err := b.document.resolve(ref)
		if err != nil {
			if target, _ = b.schema.resolve(ref); target == nil {
				return nil, err
			}
		}
		if b.bytes += len(target); b.bytes > 2*b.maxBytes { // doubled, since a target inside the schema has been counted already
			return nil, tooLarge(b.maxBytes)
		}
		name := notInName.ReplaceAllString(path.Base(ref), "_")
		for n, base := len(b.definitions), name; b.taken[name]; n++ {
			name = base + "_" + strconv.Itoa(n)
		}
		b.names[ref], b.taken[name], b.definitions = name, true, append(b.definitions, member{name, target})
	}
	return encode("#/definitions/" + b.names[ref]), nil
}
