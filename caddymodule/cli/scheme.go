package cli

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/caddywebhooks/caddy-webhooks/caddymodule"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

// schemeFlags name a preset, or a file that describes a scheme.
type schemeFlags struct{ name, file string }

func (f *schemeFlags) addTo(cmd *cobra.Command, byDefault string) {
	cmd.Flags().StringVar(&f.name, "scheme", "", "one of "+strings.Join(verifier.Schemes(), ", ")+" (default: "+byDefault+")")
	cmd.Flags().StringVar(&f.file, "scheme-file", "", `a file with "scheme hmac { … }" or "scheme token { … }", as in a Caddyfile`)
	cmd.MarkFlagsMutuallyExclusive("scheme", "scheme-file")
}

// config returns the scheme that the flags give. Its Scheme is empty if neither flag was given.
func (f *schemeFlags) config() (c verifier.Config, err error) {
	if f.name == "hmac" || f.name == "token" {
		return c, errors.New("scheme " + f.name + " needs its block: put that in a file, and give --scheme-file in place of --scheme")
	}
	if f.file == "" {
		return verifier.Config{Scheme: f.name}, nil
	}
	text, err := os.ReadFile(f.file)
	if err != nil {
		return c, err
	}
	scheme, err := caddymodule.ParseScheme(f.file, text)
	return scheme.VerifierScheme(), err
}
