package api

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
)

type presence uint8

const (
	absent presence = iota
	null
	present
)

// An input is one field of a request's body or query. See form.go.
type input interface {
	kind() reflect.Type
	presence() presence
	// fromJSON reads a valid JSON value, and fromText the value of a query parameter.
	fromJSON(name string, value []byte) error
	fromText(name, text string) error
}

// An opt is an input that may be absent or null. T is one of the types that fromJSON and fromText switch
// on, or a struct of further opts.
type opt[T any] struct {
	value T
	state presence
}

type (
	// unsupported is an option of Svix's API that the gateway lacks. Only an empty or false value is accepted.
	unsupported struct{}
	// echoed is a read-only field of an answer. A caller may send it back in an update, and it is ignored.
	echoed struct{}
	// edits is an object of strings in which null removes an entry.
	edits map[string]*string
	// seconds is a duration, as a whole number.
	seconds time.Duration
)

func (*opt[T]) kind() reflect.Type   { return reflect.TypeFor[T]() }
func (o *opt[T]) presence() presence { return o.state }

// patch returns nil for an absent field, which an update keeps, and the zero value for null, which clears
// it.
func (o *opt[T]) patch() *T {
	if o.state == absent {
		return nil
	}
	return &o.value
}

// given returns nil for a field that is absent or null.
func (o *opt[T]) given() *T {
	if o.state != present {
		return nil
	}
	return &o.value
}

func (o *opt[T]) fromJSON(name string, value []byte) error {
	if isNull(value) {
		o.state = null
		return nil
	}
	o.state = present
	switch to := any(&o.value).(type) {
	case *echoed:
	case *json.RawMessage:
		*to = value
	case *unsupported:
		if !isEmpty(value) {
			return unknown(name)
		}
	case *bool, *int, *seconds:
		return o.fromText(name, string(value))
	case *string, *time.Time:
		text, ok := unquote(value)
		if !ok {
			return manage.Invalid(name, "must be a string")
		}
		return o.fromText(name, text)
	case *[]string:
		if json.Unmarshal(value, to) != nil {
			return manage.Invalid(name, "must be an array of strings")
		}
	case *edits:
		if json.Unmarshal(value, to) != nil {
			return manage.Invalid(name, "must be an object whose values are strings, or null")
		}
	case *map[string]string:
		return decodeStrings(name, value, to)
	default:
		if value[0] != '{' {
			return manage.Invalid(name, "must be an object")
		}
		return manage.Within(name, formOf(o.kind()).decodeObject(value, to))
	}
	return nil
}

func decodeStrings(name string, object []byte, to *map[string]string) error {
	wrong := manage.Invalid(name, "must be an object whose values are strings")
	if object[0] != '{' {
		return wrong
	}
	*to = map[string]string{}
	for quoted, value := range members(object) {
		key, _ := unquote(quoted)
		text, ok := unquote(value)
		if !ok {
			return wrong
		}
		(*to)[key] = text
	}
	return nil
}

func (o *opt[T]) fromText(name, text string) (err error) {
	o.state = present
	var want string
	switch to := any(&o.value).(type) {
	case *string:
		*to = text
	case *[]string:
		*to = strings.Split(text, ",")
	case *unsupported:
		if text != "false" {
			return unknown(name)
		}
	case *bool:
		want = "true or false"
		*to, err = parseBool(text)
	case *int:
		want = "a whole number within its limit"
		*to, err = strconv.Atoi(text)
	case *seconds:
		var n int64
		want = "a whole number of seconds, up to 7 days"
		n, err = strconv.ParseInt(text, 10, 32)
		*to = seconds(time.Duration(n) * time.Second)
	case *time.Time:
		want = "an RFC 3339 time, such as 2026-01-31T09:00:00Z"
		*to, err = parseTime(text)
	}
	if err != nil {
		return manage.Invalid(name, "must be %s", want)
	}
	return nil
}

// parseBool is strconv.ParseBool without its one-character forms, such as "1". Python's "True" is accepted.
func parseBool(text string) (bool, error) {
	if len(text) == 1 {
		return false, strconv.ErrSyntax
	}
	return strconv.ParseBool(text)
}
