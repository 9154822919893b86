package verifier

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
)

// maxJSONMembers bounds the fields and items that a strictJSON looks at one by one.
// What it skips costs only a scan, and encoding/json bounds the depth of that.
const maxJSONMembers = 100_000

var errJSONShape = errors.New("the JSON does not have the expected shape")

// A strictJSON reads a stranger's JSON in one pass, for a scheme whose proof is in
// the body. The app will parse the same bytes with another parser, and must find the
// values that were verified. So a field that is read may be given only once, and in no other case.
type strictJSON struct {
	decoder *json.Decoder
	members int
}

// A jsonRule reads the next value.
type jsonRule func(*strictJSON) error

// parseStrictJSON reads a whole body by a rule. form says in words what the rule takes.
func parseStrictJSON(ctx context.Context, body Body, form string, rule jsonRule) (*Refusal, error) {
	return parseUnverified(ctx, body, form, func(r io.Reader) error {
		j := &strictJSON{decoder: json.NewDecoder(r)}
		j.decoder.UseNumber()
		if err := rule(j); err != nil {
			return err
		}
		if _, err := j.decoder.Token(); !errors.Is(err, io.EOF) {
			return errJSONShape
		}
		return nil
	})
}

// each calls member for each member of the object or array that open begins.
func (j *strictJSON) each(open json.Delim, member func() error) error {
	if token, err := j.decoder.Token(); err != nil || token != open {
		return errJSONShape
	}
	for j.decoder.More() {
		if j.members++; j.members > maxJSONMembers {
			return errJSONShape
		}
		if err := member(); err != nil {
			return err
		}
	}
	_, err := j.decoder.Token()
	return err
}

// jsonFields has the rule for each field that is read. Any may be absent.
type jsonFields map[string]jsonRule

func jsonObject(fields jsonFields) jsonRule {
	return func(j *strictJSON) error {
		seen := map[string]bool{}
		return j.each('{', func() error {
			token, err := j.decoder.Token()
			if err != nil {
				return err
			}
			name, _ := token.(string)
			for wanted, rule := range fields {
				if !strings.EqualFold(name, wanted) {
					continue
				}
				if name != wanted || seen[name] {
					return errJSONShape
				}
				seen[name] = true
				return rule(j)
			}
			return j.decoder.Decode(new(skipped))
		})
	}
}

func jsonArray(item jsonRule) jsonRule {
	return func(j *strictJSON) error { return j.each('[', func() error { return item(j) }) }
}

// jsonScalar reads a string, or a number or boolean as it was written. For null it leaves *to unchanged.
func jsonScalar(to *string) jsonRule {
	return func(j *strictJSON) error {
		token, err := j.decoder.Token()
		switch value := token.(type) {
		case string:
			*to = value
		case json.Number:
			*to = string(value)
		case bool:
			*to = strconv.FormatBool(value)
		case json.Delim:
			return errJSONShape
		}
		return err
	}
}

// skipped is a JSON value that is not kept.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }
