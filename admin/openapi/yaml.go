package openapi

import (
	"bytes"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// maxExpanded limits the size of a YAML document after its aliases are expanded.
const maxExpanded = 32 << 20

// A yamlWriter writes YAML as JSON. Decoding into maps would lose the order of
// properties, turn dates into times, and put no bound on the bytes that aliases repeat.
type yamlWriter struct {
	out *bytes.Buffer
	// merged counts the keys that the merge key "<<" has visited. They count towards maxExpanded, because a
	// duplicate key takes time even though it writes nothing.
	merged int
}

func yamlToJSON(out *bytes.Buffer, text []byte) error {
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil || len(root.Content) == 0 {
		return err
	}
	return (&yamlWriter{out: out}).write(root.Content[0], 0)
}

func (w *yamlWriter) checkBounds(n *yaml.Node, depth int) error {
	switch {
	case depth > maxDepth:
		return fmt.Errorf("line %d nests more than %d deep", n.Line, maxDepth)
	case w.out.Len()+16*w.merged > maxExpanded:
		return fmt.Errorf("its aliases make it larger than %d bytes", maxExpanded)
	}
	return nil
}

func (w *yamlWriter) write(n *yaml.Node, depth int) error {
	if err := w.checkBounds(n, depth); err != nil {
		return err
	}
	switch n.Kind {
	case yaml.AliasNode:
		return w.write(n.Alias, depth+1)
	case yaml.SequenceNode:
		w.out.WriteByte('[')
		for i, item := range n.Content {
			if i > 0 {
				w.out.WriteByte(',')
			}
			if err := w.write(item, depth+1); err != nil {
				return err
			}
		}
		return w.out.WriteByte(']')
	case yaml.MappingNode:
		w.out.WriteByte('{')
		if err := w.writeMembers(n, map[string]bool{}, depth); err != nil {
			return err
		}
		return w.out.WriteByte('}')
	}
	_, err := w.out.Write(scalar(n))
	return err
}

// writeMembers writes a mapping's own members and then those that it merges in, skipping any key that is
// already written.
func (w *yamlWriter) writeMembers(n *yaml.Node, written map[string]bool, depth int) error {
	var merges []*yaml.Node
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		switch {
		case key.ShortTag() == "!!merge":
			merges = append(merges, value)
		case !written[key.Value]:
			if len(written) > 0 {
				w.out.WriteByte(',')
			}
			written[key.Value] = true
			w.out.Write(append(encode(key.Value), ':'))
			if err := w.write(value, depth+1); err != nil {
				return err
			}
		}
	}
	for _, from := range merges {
		if err := w.merge(from, written, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (w *yamlWriter) merge(from *yaml.Node, written map[string]bool, depth int) (err error) {
	w.merged += 1 + len(from.Content)
	if err := w.checkBounds(from, depth); err != nil {
		return err
	}
	switch from.Kind {
	case yaml.AliasNode:
		return w.merge(from.Alias, written, depth+1)
	case yaml.MappingNode:
		return w.writeMembers(from, written, depth)
	case yaml.SequenceNode:
		for i := 0; i < len(from.Content) && err == nil; i++ {
			err = w.merge(from.Content[i], written, depth+1)
		}
		return err
	}
	return fmt.Errorf("line %d merges what is not a mapping", from.Line)
}

// scalar converts a YAML scalar to JSON. A value that JSON has no type for, such as a date or .inf, becomes a
// string.
func scalar(n *yaml.Node) json.RawMessage {
	switch n.ShortTag() {
	case "!!null":
		return json.RawMessage("null")
	case "!!bool", "!!int", "!!float":
		if json.Valid([]byte(n.Value)) {
			return json.RawMessage(n.Value) // as written, so that a large number keeps all its digits
		}
		var value any
		if n.Decode(&value) == nil {
			if text, err := json.Marshal(value); err == nil {
				return text
			}
		}
	}
	return encode(n.Value)
}
