// Package openapi reads the webhooks that an OpenAPI document describes, for the
// catalogue of event types. It never fetches anything that a document refers to.
//
// Start at Webhooks. Its errors are written for the document's author, and can be shown as they are.
package openapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Webhook is one entry of a document's "webhooks" or "x-webhooks".
type Webhook struct {
	Name, Description, Group string
	Deprecated               bool
	// Schema is the JSON Schema of the request body, including its examples and every schema that it refers to. It
	// is nil if the body has neither a schema nor an example.
	Schema json.RawMessage
}

// Limits bound what Webhooks returns. A small document can expand to large schemas by referring to the same
// parts many times.
type Limits struct {
	Webhooks int
	// SchemaBytes is for each schema, and TotalBytes for all of them together.
	SchemaBytes, TotalBytes int
}

type (
	pathItem struct{ Post, Put, Patch, Get, Delete *operation }

	operation struct {
		Summary, Description string
		Deprecated           bool
		RequestBody          json.RawMessage
		Group                string   `json:"x-svix-group-name"`
		FeatureFlag          string   `json:"x-svix-feature-flag"`
		FeatureFlags         []string `json:"x-svix-feature-flags"`
	}

	mediaType struct{ Schema, Example, Examples json.RawMessage }
)

// Webhooks returns the webhooks of a JSON or YAML document, sorted by name.
func Webhooks(text []byte, limits Limits) ([]Webhook, error) {
	d, err := parse(text)
	if err != nil {
		return nil, err
	}
	items := map[string]json.RawMessage{}
	for _, section := range []string{"x-webhooks", "webhooks"} {
		if value := d.objects["#"][section]; !isAbsent(value) && json.Unmarshal(value, &items) != nil {
			return nil, fmt.Errorf("%s must be an object", section)
		}
	}
	if len(items) == 0 || len(items) > limits.Webhooks {
		return nil, fmt.Errorf("it must have 1 to %d entries under webhooks or x-webhooks, and has %d", limits.Webhooks, len(items))
	}
	webhooks, total := make([]Webhook, len(items)), 0
	for i, name := range slices.Sorted(maps.Keys(items)) {
		if webhooks[i], err = d.webhook(name, items[name], limits.SchemaBytes); err != nil {
			return nil, fmt.Errorf("webhook %.64q: %w", name, err)
		}
		if total += len(webhooks[i].Schema); total > limits.TotalBytes {
			return nil, fmt.Errorf("its webhooks' schemas add up to more than %d bytes", limits.TotalBytes)
		}
	}
	return webhooks, nil
}

func (d *document) webhook(name string, value json.RawMessage, schemaBytes int) (w Webhook, err error) {
	var item pathItem
	if err := d.decode(value, &item); err != nil {
		return w, err
	}
	o := cmp.Or(item.Post, item.Put, item.Patch, item.Get, item.Delete)
	switch {
	case o == nil:
		return w, errors.New("it has no operation, such as post")
	case o.FeatureFlag != "" || len(o.FeatureFlags) > 0:
		return w, errors.New("feature flags are not supported, so every customer would see it: take out the webhook or its flags")
	}
	w = Webhook{Name: name, Description: strings.TrimSpace(cmp.Or(o.Description, o.Summary)), Group: o.Group, Deprecated: o.Deprecated}
	var body struct{ Content map[string]mediaType }
	if err := d.decode(o.RequestBody, &body); err != nil {
		return w, err
	}
	media := preferJSON(body.Content)
	examples, err := d.examples(media, schemaBytes)
	if err == nil && (!isAbsent(media.Schema) || len(examples) > 0) {
		w.Schema, err = d.bundle(media.Schema, examples, schemaBytes)
	}
	return w, err
}

// preferJSON returns the body's JSON media type. If it has none, it returns the first in alphabetical order.
func preferJSON(content map[string]mediaType) mediaType {
	names := slices.Sorted(maps.Keys(content))
	if len(names) == 0 {
		return mediaType{}
	}
	plain := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, "application/json") })
	if plain < 0 {
		plain = slices.IndexFunc(names, func(name string) bool { return strings.Contains(name, "json") })
	}
	return content[names[max(plain, 0)]]
}

// examples returns a body's examples, in the document's order.
func (d *document) examples(media mediaType, maxBytes int) (values []json.RawMessage, err error) {
	if !isAbsent(media.Example) {
		values = append(values, media.Example)
	}
	size := 0
	for _, m := range members(media.Examples) {
		var example struct{ Value json.RawMessage }
		if err := d.decode(m.value, &example); err != nil {
			return nil, err
		}
		if size += len(example.Value); size > maxBytes {
			return nil, tooLarge(maxBytes)
		}
		if !isAbsent(example.Value) {
			values = append(values, example.Value)
		}
	}
	return values, nil
}

func isAbsent(value json.RawMessage) bool {
	return len(value) == 0 || bytes.Equal(value, []byte("null"))
}
