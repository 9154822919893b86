package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/caddywebhooks/caddy-webhooks/caddymodule"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

func init() { subcommands = append(subcommands, verifyCommand) }

type verifyFlags struct {
	config                   verifier.Config
	key                      caddymodule.VerifyKey
	scheme                   schemeFlags
	bodyFile, arrivedAt, url string
	// fitting has the presets in which the key fits the request, if no scheme was given.
	fitting []string
	asJSON  bool
}

func verifyCommand() *cobra.Command {
	var f verifyFlags
	cmd := &cobra.Command{
		Use:   "verify [<request file>]",
		Short: "Says why a captured webhook fails verification",
		Long: `Checks a captured request from a file or standard input: its headers, an empty
line and its body. If the signature does not match, it tries the usual mistakes:
a body changed after signing, and other readings of the secret. It also checks
the timestamp. It exits with 1 if the request would be refused. Without --scheme it
names the preset that fits.

Keys take {file.<path>} and {env.<name>}, which keep them out of the process list.`,
		Example: `  caddy webhooks verify --secret '{file./run/secrets/billing}' request.txt
  caddy webhooks verify --secret '{env.SECRET}' --body event.json --at 2030-01-31T12:00:00Z headers.txt`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.key.Secret, "secret", "", "the secret, as the provider shows it")
	flags.StringVar(&f.key.RawSecret, "raw-secret", "", "text whose own bytes are the key")
	flags.StringVar(&f.key.PublicKey, "public-key", "", "Discord's or SendGrid's, or a whpk_ key: checks v2a with --endpoint-id, and v1a without")
	flags.StringVar(&f.config.EndpointID, "endpoint-id", "", "the endpoint that a v2a signature is for")
	f.scheme.addTo(cmd, "the one that fits")
	flags.StringVar(&f.url, "url", "", "the URL that the sender used, with its query (default: https, the Host header and the first line)")
	flags.DurationVar(&f.config.Tolerance, "tolerance", 0, "how far the timestamp may be from --at (default: the scheme's)")
	flags.StringVar(&f.arrivedAt, "at", "", "when the request arrived: seconds since 1970, or an RFC 3339 time (default now)")
	flags.StringVar(&f.bodyFile, "body", "", "read the body from this file, and only headers from the request")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	cmd.MarkFlagsOneRequired("secret", "raw-secret", "public-key")
	cmd.MarkFlagsMutuallyExclusive("secret", "raw-secret", "public-key")
	return cmd
}

func (f *verifyFlags) run(cmd *cobra.Command, args []string) error {
	key, err := f.key.Resolve()
	if err != nil {
		return err
	}
	arrived, err := parseMoment("--at", f.arrivedAt)
	if err != nil {
		return err
	}
	capture, err := readFileOrStdin(cmd, args)
	if err != nil {
		return err
	}
	request, body, err := parseCapture(capture)
	if err == nil && f.bodyFile != "" {
		body, err = os.ReadFile(f.bodyFile)
	}
	if err != nil {
		return err
	}
	request.URL = cmp.Or(f.url, request.URL)
	if err := f.chooseScheme(key, request, body); err != nil {
		return err
	}
	d, err := verifier.DiagnoseRequest(f.config, request, body, arrived)
	if err != nil {
		return err
	}
	if err := f.print(cmd.OutOrStdout(), d); err != nil {
		return err
	}
	if len(d.Faults) > 0 {
		return errors.New("the request would be refused")
	}
	return nil
}

// chooseScheme sets the config's key and scheme. If the flags give no scheme, it picks a preset in which
// the key verifies the request, or else the one that the headers look like.
func (f *verifyFlags) chooseScheme(key verifier.Key, request verifier.Request, body []byte) error {
	given, err := f.scheme.config()
	f.config.Keys, f.config.Scheme, f.config.HMAC, f.config.Token = []verifier.Key{key}, given.Scheme, given.HMAC, given.Token
	if err == nil && given.Scheme == "" {
		f.fitting = verifier.FittingSchemes(key, request, body)
		f.config.Scheme = cmp.Or(slices.Concat(f.fitting, verifier.LikelySchemes(request), []string{verifier.DetectScheme(request.Header), verifier.Standard})...)
	}
	return err
}

func (f *verifyFlags) print(out io.Writer, d verifier.Diagnosis) error {
	if f.asJSON {
		return json.NewEncoder(out).Encode(struct {
			Valid   bool               `json:"valid"`
			Scheme  string             `json:"scheme"`
			Fitting []string           `json:"fittingSchemes,omitempty"`
			ID      string             `json:"id,omitempty"`
			Faults  []verifier.Refusal `json:"faults,omitempty"`
		}{len(d.Faults) == 0, f.config.Scheme, f.fitting, d.ID, d.Faults})
	}
	var report strings.Builder
	switch {
	case d.ID != "":
		fmt.Fprintf(&report, "the signature matches: scheme %s, id %q\n", f.config.Scheme, d.ID)
	case d.Matches:
		fmt.Fprintf(&report, "the signature matches: scheme %s, no id\n", f.config.Scheme)
	default:
		fmt.Fprintf(&report, "checked as scheme %s\n", f.config.Scheme)
	}
	if len(f.fitting) > 1 {
		fmt.Fprintf(&report, "  it also fits %s: choose by who sent it\n", strings.Join(f.fitting[1:], ", "))
	}
	for _, fault := range d.Faults {
		fmt.Fprintln(&report, fault.String())
		if fault.Reason == verifier.TimestampTooOld && f.arrivedAt == "" {
			fmt.Fprintln(&report, "  if it was captured a while ago, give the time of its arrival with --at")
		}
	}
	_, err := io.WriteString(out, report.String())
	return err
}
