// Package setting expands the {env.*} and {file.*} placeholders in a setting's value when the config
// loads. It is stricter than Caddy's replacer, because the values are often secrets. Start reading at
// [Resolve].
package setting

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/caddyserver/caddy/v2"
)

var (
	// braces matches an escaped brace, a placeholder, or the start of an {env.*}
	// or {file.*} that is never closed.
	braces = regexp.MustCompile(`\\[{}]|\{[^{}]*\}|\{(env|file)\.`)
	// plainName matches a placeholder that is clearly a name. Anything else in
	// braces may be part of a secret, and is never quoted in an error.
	plainName = regexp.MustCompile(`^\{[a-z]+([._-][A-Za-z]+)*\}$`)
)

// fileShorthand is what the Caddyfile adapter turns "{file." into when the name that follows has no dot or
// slash.
const fileShorthand = "{http.request.uri.path.file."

// Resolve expands the {env.*} and {file.*} placeholders in a setting, and trims the result. Any other
// placeholder is an error: if it were left as it is, its text could become a key that anyone can guess. An
// empty result is an error too. The content of a variable or a file is not expanded further, and \{ and \}
// are literal braces. name is the setting's name, for errors. No error quotes a secret.
func Resolve(name, value string) (string, error) {
	var err error
	resolved := trim(braces.ReplaceAllStringFunc(value, func(match string) string {
		text, failure := expand(match, match == value)
		err = cmp.Or(err, failure)
		return text
	}))
	switch {
	case err != nil:
		return "", fmt.Errorf("%s: %w", name, err)
	case resolved == "":
		return "", fmt.Errorf("%s is empty: give it a value", name)
	}
	return resolved, nil
}

// expand returns the text for one match of braces. alone is whether the match is
// the whole setting.
func expand(match string, alone bool) (string, error) {
	switch {
	case match[0] == '\\':
		return match[1:], nil
	case !strings.HasSuffix(match, "}"):
		return "", fmt.Errorf("%s…} has no closing brace, or has another placeholder inside it", match)
	case strings.HasPrefix(match, "{env."), strings.HasPrefix(match, "{file."):
		if text := trim(caddy.NewReplacer().ReplaceAll(match, "")); text != "" {
			return text, nil
		}
		return "", fmt.Errorf("%s is empty: set the variable, or check that the file exists and Caddy's user can read it", match)
	case strings.HasPrefix(match, fileShorthand):
		name := strings.TrimPrefix(match, fileShorthand)
		return "", fmt.Errorf("a Caddyfile takes {file.%s for a part of the request's path: write {file../%[1]s, or the file's full path", name)
	}
	what := "a placeholder in it"
	if alone && plainName.MatchString(match) {
		what = "the placeholder " + match
	}
	return "", errors.New(what + ` cannot be resolved when the config loads: use {env.<NAME>} or {file.<path>}, or write \{ for a literal brace`)
}

// ResolveAll is Resolve for each value.
func ResolveAll(name string, values []string) (resolved []string, err error) {
	resolved = make([]string, len(values))
	for i, value := range values {
		if resolved[i], err = Resolve(name, value); err != nil {
			return nil, err
		}
	}
	return resolved, nil
}

// trim drops what editors put around a value: white space and a byte-order mark.
func trim(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) }
