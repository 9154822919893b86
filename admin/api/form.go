package api

import (
	"bytes"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/internal/jsonscan"
)

// A form is the fields of a query or of a JSON object, read from the tags of a
// struct whose fields are inputs:
//
//	in:"name"           its name, which must match exactly
//	in:"name,required"  it must be given, and not null
//	in:"name,nonempty"  if given, it must not be "" or []
//	limit:"label"       its entry in limits, for the OpenAPI document
type form struct{ fields []*formField }

type formField struct {
	name, limit        string
	required, nonempty bool
	index              []int
	kind               reflect.Type
}

var forms sync.Map // reflect.Type to *form

func formOf(t reflect.Type) *form {
	if known, ok := forms.Load(t); ok {
		return known.(*form)
	}
	f := &form{}
	for _, field := range reflect.VisibleFields(t) {
		if tag, ok := field.Tag.Lookup("in"); ok {
			name, option, _ := strings.Cut(tag, ",")
			kind := reflect.New(field.Type).Interface().(input).kind()
			f.fields = append(f.fields, &formField{name, field.Tag.Get("limit"), option == "required", option == "nonempty", field.Index, kind})
		}
	}
	forms.Store(t, f)
	return f
}

func (f *form) field(name string) *formField {
	if i := slices.IndexFunc(f.fields, func(field *formField) bool { return field.name == name }); i >= 0 {
		return f.fields[i]
	}
	return nil
}

func (f *formField) in(target any) input {
	return reflect.ValueOf(target).Elem().FieldByIndex(f.index).Addr().Interface().(input)
}

func unknown(name string) error {
	if len(name) > 64 {
		name = strings.ToValidUTF8(name[:64], "") + "…"
	}
	return manage.Invalid(name, "is not supported here, and is refused so that it is not silently ignored")
}

// decodeBody decodes a JSON object into target. An empty body counts as an empty object.
func (f *form) decodeBody(body []byte, target any) error {
	if body = bytes.TrimPrefix(body, byteOrderMark); len(body) == 0 {
		body = []byte("{}")
	}
	if err := checkJSON("body", body, jsonscan.MaxDepth+1); err != nil {
		return err
	}
	if body = bytes.TrimSpace(body); body[0] != '{' {
		return manage.Invalid("body", "must be a JSON object")
	}
	return f.decodeObject(body, target)
}

func (f *form) decodeObject(object []byte, target any) error {
	for quoted, value := range members(object) {
		name, _ := unquote(quoted)
		field := f.field(name)
		if field == nil && isNull(value) {
			continue // some SDKs write out every option that they know
		} else if field == nil {
			return unknown(name)
		}
		in := field.in(target)
		if in.presence() != absent {
			return manage.Invalid(name, "is given twice")
		}
		if field.nonempty && isEmpty(value) {
			return manage.Invalid(name, "must not be empty: leave it out, or give null")
		}
		if err := in.fromJSON(name, value); err != nil {
			return err
		}
	}
	for _, field := range f.fields {
		if field.required && field.in(target).presence() != present {
			return manage.Invalid(field.name, "is required")
		}
	}
	return nil
}

func isNull(value []byte) bool { return value[0] == 'n' }

// isEmpty reports whether a JSON value is "", [] or {}.
func isEmpty(value []byte) bool {
	return string(value) == `""` || (value[0] == '[' || value[0] == '{') && len(bytes.TrimSpace(value[1:])) == 1
}

func parseQuery(raw string) (url.Values, error) {
	if raw == "" {
		return nil, nil
	}
	return url.ParseQuery(raw)
}

func (f *form) decodeQuery(raw string, target any) error {
	query, err := parseQuery(raw)
	if err != nil {
		return manage.Invalid("query", "cannot be read: check its percent-encoding")
	}
	for name, values := range query {
		field := f.field(name)
		text := strings.Join(values, ",")
		switch {
		case text == "":
		case field == nil:
			return unknown(name)
		case len(values) > 1 && field.kind.Kind() != reflect.Slice:
			return manage.Invalid(name, "is given twice")
		default:
			if err := field.in(target).fromText(name, text); err != nil {
				return err
			}
		}
	}
	return nil
}
