package caddymodule

import (
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"

	"github.com/caddywebhooks/caddy-webhooks/inbound/widepath"
)

func init() {
	// RegisterHandlerDirective would turn the path into one of Caddy's matchers, which misses spellings that
	// apps accept.
	httpcaddyfile.RegisterDirective("webhook_verify", func(h httpcaddyfile.Helper) ([]httpcaddyfile.ConfigValue, error) {
		var v Verify
		if err := v.UnmarshalCaddyfile(h.Dispenser); err != nil {
			return nil, err
		}
		return h.NewRoute(nil, &v), nil
	})
	httpcaddyfile.RegisterDirectiveOrder("webhook_verify", httpcaddyfile.Before, "redir")
}

// UnmarshalCaddyfile reads the directive:
//
//	webhook_verify [<path>] <source> {
//		secret <whsec_…>
//		raw_secret <text>
//		public_key <key>
//		tenants
//		query <name> [<value>]
//		endpoint_id <id>
//		scheme <preset> | hmac { … } | token { … } | basic
//		public_url <url>
//		verify_token <text>
//		audience <text>…
//		tolerance <duration>
//		max_body <size>
//		dedupe <duration> | off
//		allow_unguarded
//	}
func (v *Verify) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	switch args := d.RemainingArgs(); {
	case len(args) > 0 && strings.HasPrefix(args[0], "@"):
		return d.Errf("webhook_verify takes a path and no named matcher, as requests could go round %s: "+
			"write webhook_verify <path> <source>", args[0])
	case len(args) == 1 && validSourceName(args[0]):
		v.Source = args[0]
	case len(args) == 2:
		path, err := widepath.Parse(args[0])
		if err != nil {
			return d.Errf("webhook_verify: path %q: %v", args[0], err)
		}
		if path.String() != "" {
			v.Path = strings.TrimRight(args[0], "/*")
		}
		v.Source = args[1]
	default:
		return d.Err("webhook_verify needs a source, which is a name for the sender: " +
			"write webhook_verify [<path>] <source>, as in webhook_verify /hooks/billing billing")
	}
	return parseBlock(d, "webhook_verify", []option{
		v.keyOption("secret", "<whsec_…>", func(text string) VerifyKey { return VerifyKey{Secret: text} }),
		v.keyOption("raw_secret", "<text>", func(text string) VerifyKey { return VerifyKey{RawSecret: text} }),
		v.keyOption("public_key", "<key>", func(text string) VerifyKey { return VerifyKey{PublicKey: text} }),
		flagOption("tenants", &v.Tenants),
		{name: "query", usage: "<name> [<value>]", parse: func(args []string) error {
			if len(args) != 1 && len(args) != 2 {
				return errUsage
			}
			v.Query = &VerifyQuery{Name: args[0], Value: strings.Join(args[1:], "")}
			return nil
		}},
		textOption("endpoint_id", "<id>", &v.EndpointID),
		v.schemeOption(d),
		textOption("public_url", "<url>", &v.PublicURL),
		textOption("verify_token", "<text>", &v.VerifyToken),
		listOption("audience", "<text>…", &v.Audience),
		durationOption("tolerance", &v.Tolerance),
		sizeOption("max_body", &v.MaxBody),
		oneArg("dedupe", "<duration> | off", func(arg string) (err error) {
			if v.DedupeOff = arg == "off"; !v.DedupeOff {
				v.Dedupe, err = parseDuration(arg)
			}
			return err
		}),
		flagOption("allow_unguarded", &v.AllowUnguarded),
	})
}

func (v *Verify) keyOption(name, usage string, key func(string) VerifyKey) option {
	o := oneArg(name, usage, func(arg string) error {
		v.Keys = append(v.Keys, key(arg))
		return nil
	})
	o.repeatable = true
	return o
}

var _ caddyfile.Unmarshaler = (*Verify)(nil)
