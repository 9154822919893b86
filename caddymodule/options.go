package caddymodule

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/dustin/go-humanize"
)

// errUsage is what an option's parse returns for arguments of the wrong shape.
var errUsage = errors.New("wrong arguments")

// An option is one subdirective of a Caddyfile block.
type option struct {
	name, usage string
	repeatable  bool
	// parse may go on to read the option's own block, with parseBlock.
	parse func(args []string) error
}

// parseBlock reads the block that follows, if there is one. It refuses an unknown subdirective, and a
// repeated one that is not repeatable. block names the block in errors.
func parseBlock(d *caddyfile.Dispenser, block string, options []option) error {
	seen := map[string]bool{}
	for nesting := d.Nesting(); d.NextBlock(nesting); {
		name := d.Val()
		i := slices.IndexFunc(options, func(o option) bool { return o.name == name })
		if i < 0 {
			return locatedError{d.Errf("%s: unknown subdirective %s; it takes %s", block, quoteName(name), optionNames(options))}
		}
		o := options[i]
		if seen[name] && !o.repeatable {
			return locatedError{d.Errf("%s: %s is given twice: keep one", block, name)}
		}
		seen[name] = true
		switch err := o.parse(d.RemainingArgs()); {
		case errors.Is(err, errUsage):
			return locatedError{d.Errf("%s: %s has the wrong arguments: write %s", block, name, strings.TrimSpace(name+" "+o.usage))}
		case errors.As(err, new(locatedError)):
			return fmt.Errorf("%s: %w", block, err)
		case err != nil:
			return locatedError{d.Errf("%s: %s: %v", block, name, err)}
		}
	}
	return nil
}

// A locatedError already names the block and the line that it is about.
type locatedError struct{ error }

// quoteName quotes an unknown subdirective for an error. If it does not look like a name, it is not shown,
// since it may be a secret that has slipped onto a line of its own.
func quoteName(name string) string {
	if len(name) > 24 || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_-{") != "" {
		return "(not shown, as it may be a secret)"
	}
	return strconv.Quote(name)
}

func optionNames(options []option) string {
	names := make([]string, len(options))
	for i, o := range options {
		names[i] = o.name
	}
	return strings.Join(names, ", ")
}

// oneArg is an option with exactly one argument.
func oneArg(name, usage string, parse func(string) error) option {
	return option{name: name, usage: usage, parse: func(args []string) error {
		if len(args) != 1 {
			return errUsage
		}
		if args[0] == "" {
			return errors.New("it is empty: give it a value")
		}
		return parse(args[0])
	}}
}

func textOption(name, usage string, to *string) option {
	return oneArg(name, usage, func(arg string) error {
		*to = arg
		return nil
	})
}

func repeatedOption(name, usage string, to *[]string) option {
	o := oneArg(name, usage, func(arg string) error {
		*to = append(*to, arg)
		return nil
	})
	o.repeatable = true
	return o
}

// listOption takes one or more arguments, and may be repeated.
func listOption(name, usage string, to *[]string) option {
	return option{name: name, usage: usage, repeatable: true, parse: func(args []string) error {
		if len(args) == 0 {
			return errUsage
		}
		*to = append(*to, args...)
		return nil
	}}
}

// blockOption takes a block and no arguments. options returns what the block may have.
func blockOption[T any](d *caddyfile.Dispenser, name string, to **T, options func(*T) []option) option {
	return option{name: name, usage: "{ … }", parse: func(args []string) error {
		if len(args) != 0 {
			return errUsage
		}
		*to = new(T)
		return parseBlock(d, name, options(*to))
	}}
}

func flagOption(name string, to *bool) option {
	return option{name: name, parse: func(args []string) error {
		if len(args) != 0 {
			return errUsage
		}
		*to = true
		return nil
	}}
}

func durationOption(name string, to *caddy.Duration) option {
	return oneArg(name, "<duration>", func(arg string) (err error) {
		*to, err = parseDuration(arg)
		return err
	})
}

func parseDuration(text string) (caddy.Duration, error) {
	d, err := caddy.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a positive duration, such as 30s, 2h or 5d", text)
	}
	return caddy.Duration(d), nil
}

func sizeOption(name string, to *int64) option {
	return oneArg(name, "<size>", func(arg string) error {
		size, err := humanize.ParseBytes(arg)
		if err != nil || size == 0 || size > math.MaxInt64 {
			return fmt.Errorf("%q is not a positive size, such as 256KiB or 5MiB", arg)
		}
		*to = int64(size)
		return nil
	})
}

func countOption(name string, to *int) option {
	return oneArg(name, "<number>", func(arg string) (err error) {
		if *to, err = strconv.Atoi(arg); err != nil || *to <= 0 {
			return fmt.Errorf("%q is not a whole number above 0", arg)
		}
		return nil
	})
}

func scheduleOption(to *[]caddy.Duration) option {
	return option{name: "retry_schedule", usage: "<duration>…", parse: func(args []string) error {
		if len(args) == 0 {
			return errUsage
		}
		for _, arg := range args {
			gap, err := parseDuration(arg)
			if err != nil {
				return err
			}
			*to = append(*to, gap)
		}
		return nil
	}}
}

type handler interface {
	caddyhttp.MiddlewareHandler
	caddyfile.Unmarshaler
}

// registerHandler adds a directive that takes a matcher and answers requests.
func registerHandler(directive string, blank func() handler) {
	httpcaddyfile.RegisterHandlerDirective(directive, func(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
		parsed := blank()
		return parsed, parsed.UnmarshalCaddyfile(h.Dispenser)
	})
	httpcaddyfile.RegisterDirectiveOrder(directive, httpcaddyfile.Before, "respond")
}
