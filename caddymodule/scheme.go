package caddymodule

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// SchemeConfig says how requests are signed.
type SchemeConfig struct {
	// A preset such as github or stripe, or hmac, token or basic. Default: standard.
	Scheme string `json:"scheme,omitempty"`

	// The settings of scheme hmac. Required for that scheme.
	HMAC *verifier.HMAC `json:"hmac,omitempty"`

	// The settings of scheme token. Required for that scheme.
	Token *verifier.Token `json:"token,omitempty"`
}

// VerifierScheme returns a verifier's Config with the scheme, and nothing else.
func (c SchemeConfig) VerifierScheme() verifier.Config {
	return verifier.Config{Scheme: c.Scheme, HMAC: c.HMAC, Token: c.Token}
}

// ParseScheme reads text that holds one scheme option, as it stands in a Caddyfile.
func ParseScheme(file string, text []byte) (c SchemeConfig, err error) {
	tokens, err := caddyfile.Tokenize(fmt.Appendf(nil, "scheme {\n%s\n}", bytes.TrimPrefix(text, []byte("\ufeff"))), file)
	if err != nil {
		return c, err
	}
	for i := range tokens {
		tokens[i].Line-- // for the line that was put in front
	}
	d := caddyfile.NewDispenser(tokens)
	d.Next()
	if err = parseBlock(d, "the scheme's file", []option{c.schemeOption(d)}); err == nil && c.Scheme == "" {
		err = fmt.Errorf("%s has no scheme: write one as in a Caddyfile, such as scheme hmac { … }", file)
	}
	return c, err
}

// schemeOption reads one of these:
//
//	scheme <preset> | basic
//	scheme hmac {
//		header <name> [<prefix>]
//		fields <separator> <signature key>
//		hash sha1 | sha256 | sha512
//		encoding hex | base64
//		key text | hex | base64
//		signs <template>
//		timestamp header <name> | field <key> | body <path> [seconds | milliseconds | rfc3339]
//		id header <name> | field <key> | body <path>
//		type header <name> | body <path>
//	}
//	scheme token {
//		header <name> [<prefix>]
//		query <name>
//		id header <name> | body <path>
//		type header <name> | body <path>
//	}
func (c *SchemeConfig) schemeOption(d *caddyfile.Dispenser) option {
	return oneArg("scheme", "<preset> | hmac { … } | token { … } | basic", func(name string) error {
		switch c.Scheme = name; name {
		case "hmac":
			c.HMAC = new(verifier.HMAC)
			return parseBlock(d, "scheme hmac", hmacOptions(c.HMAC))
		case "token":
			t := new(verifier.Token)
			c.Token = t
			return parseBlock(d, "scheme token", []option{
				headerOption(&t.Header, &t.Prefix), textOption("query", "<name>", &t.Query), locationOption("id", &t.ID), locationOption("type", &t.Type),
			})
		}
		if d.NextBlock(d.Nesting()) {
			return fmt.Errorf("only hmac and token take a block: write the settings of %s beside scheme, not inside it", name)
		}
		return nil
	})
}

func hmacOptions(h *verifier.HMAC) []option {
	return []option{
		headerOption(&h.Header, &h.Prefix),
		{name: "fields", usage: "<separator> <signature key>", parse: func(args []string) error {
			if len(args) != 2 {
				return errUsage
			}
			h.Separator, h.SignatureKey = args[0], args[1]
			return nil
		}},
		textOption("hash", "sha1 | sha256 | sha512", &h.Hash),
		textOption("encoding", "hex | base64", &h.Encoding),
		textOption("key", "text | hex | base64", &h.Key),
		oneArg("signs", `"{timestamp}.{body}"`, func(template string) error {
			// The Caddyfile adapter has expanded {method}, which is also the shorthand for one of Caddy's
			// placeholders. Undo that.
			h.Signs = strings.ReplaceAll(template, "{http.request.method}", "{method}")
			return nil
		}),
		{name: "timestamp", usage: "header <name> | field <key> | body <path> [seconds | milliseconds | rfc3339]", parse: func(args []string) error {
			if len(args) == 3 {
				h.TimeFormat, args = verifier.TimeFormat(args[2]), args[:2]
			}
			return parseLocation(args, &h.Timestamp)
		}},
		locationOption("id", &h.ID),
		locationOption("type", &h.Type),
	}
}

func headerOption(name, prefix *string) option {
	return option{name: "header", usage: "<name> [<prefix>]", parse: func(args []string) error {
		if len(args) != 1 && len(args) != 2 {
			return errUsage
		}
		if *name = args[0]; len(args) == 2 {
			*prefix = args[1]
		}
		return nil
	}}
}

func locationOption(name string, to *verifier.Location) option {
	return option{name: name, usage: "header <name> | body <path>", parse: func(args []string) error { return parseLocation(args, to) }}
}

func parseLocation(args []string, to *verifier.Location) error {
	if len(args) != 2 || args[1] == "" {
		return errUsage
	}
	place := map[string]*string{"header": &to.Header, "field": &to.Field, "body": &to.Body}[args[0]]
	if place == nil {
		return errUsage
	}
	*place = args[1]
	return nil
}
