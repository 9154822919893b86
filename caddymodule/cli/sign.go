package cli

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/caddywebhooks/caddy-webhooks/caddymodule"
	"github.com/caddywebhooks/caddy-webhooks/caddymodule/setting"
	"github.com/caddywebhooks/caddy-webhooks/verifier"
)

func init() { subcommands = append(subcommands, signCommand) }

type signFlags struct {
	key                    caddymodule.VerifyKey
	signingKey, endpointID string
	scheme                 schemeFlags
	id, at                 string
	url, contentType       string
	bodyOut                string
	asJSON, dryRun         bool
}

func signCommand() *cobra.Command {
	var f signFlags
	cmd := &cobra.Command{
		Use:   "sign [<body file>]",
		Short: "Prints the signature headers for a body, or sends it signed",
		Long: `Signs the exact bytes of a file, or of standard input, as a provider would. It
prints the headers, or with --url posts the webhook and prints the answer.

It can sign in every scheme that has a shared secret. One that signs the URL needs
--url; add --dry-run to print and not post. One that puts its proof in the body, as
Adyen, Mailgun and Microsoft Graph do, needs --url or --body-out.

Keys take {file.<path>} and {env.<name>}, which keep them out of the process list.`,
		Example: `  caddy webhooks sign --secret '{file./run/secrets/billing}' event.json
  echo '{"id":"evt_1"}' | caddy webhooks sign --scheme stripe --secret '{env.SECRET}' --url http://localhost:8080/hook`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.key.Secret, "secret", "", "the secret, as the provider shows it")
	flags.StringVar(&f.key.RawSecret, "raw-secret", "", "text whose own bytes are the key")
	flags.StringVar(&f.signingKey, "signing-key", "", "a whsk_ key: signs v2a with --endpoint-id, and v1a without")
	flags.StringVar(&f.endpointID, "endpoint-id", "", "the endpoint that a v2a signature is for")
	f.scheme.addTo(cmd, verifier.Standard)
	flags.StringVar(&f.id, "id", "", "the webhook's id, for schemes that send it in a header (default random)")
	flags.StringVar(&f.at, "timestamp", "", "seconds since 1970, or an RFC 3339 time (default now)")
	flags.StringVar(&f.url, "url", "", "post the webhook here")
	flags.StringVar(&f.contentType, "content-type", "application/json", "the Content-Type to post with")
	flags.BoolVar(&f.asJSON, "json", false, "print the headers as JSON")
	flags.BoolVar(&f.dryRun, "dry-run", false, "sign for --url, and print the headers in place of posting")
	flags.StringVar(&f.bodyOut, "body-out", "", "write the body, as it must be sent, to this file")
	cmd.MarkFlagsOneRequired("secret", "raw-secret", "signing-key")
	cmd.MarkFlagsMutuallyExclusive("secret", "raw-secret", "signing-key")
	return cmd
}

func (f *signFlags) run(cmd *cobra.Command, args []string) (err error) {
	if strings.ContainsFunc(f.id, func(r rune) bool { return r <= ' ' }) {
		return errors.New("--id cannot contain spaces or control characters")
	}
	posts := f.url != "" && !f.dryRun
	if posts && f.asJSON {
		return errors.New("--json prints the headers, and --url posts them: keep one, or add --dry-run")
	}
	m := verifier.Message{ID: cmp.Or(f.id, "msg_"+rand.Text())}
	if m.Time, err = parseMoment("--timestamp", f.at); err != nil {
		return err
	}
	if m.Body, err = readFileOrStdin(cmd, args); err != nil {
		return err
	}
	signed, err := f.sign(m)
	if errors.Is(err, verifier.ErrNeedsURL) {
		return fmt.Errorf("%w: give --url, with --dry-run to only print the headers", err)
	} else if err != nil {
		return err
	}
	if f.bodyOut != "" {
		if err := os.WriteFile(f.bodyOut, signed.Body, 0o600); err != nil {
			return err
		}
	}
	switch {
	case posts:
		return f.post(cmd, signed)
	case f.bodyOut == "" && !bytes.Equal(signed.Body, m.Body):
		return errors.New("this scheme changes the body when it signs: give --url to post it, or --body-out to save it")
	case signed.URL != f.url:
		cmd.PrintErrln("send it to", signed.URL)
	}
	return f.print(cmd, signed.Headers)
}

func (f *signFlags) print(cmd *cobra.Command, headers []verifier.Header) error {
	if f.asJSON {
		byName := map[string]string{}
		for _, h := range headers {
			byName[h.Name] = h.Value
		}
		return json.NewEncoder(cmd.OutOrStdout()).Encode(byName)
	}
	for _, h := range headers {
		if _, err := fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", h.Name, h.Value); err != nil {
			return err
		}
	}
	return nil
}

func (f *signFlags) sign(m verifier.Message) (signed verifier.Signed, err error) {
	config, err := f.scheme.config()
	if err != nil {
		return signed, err
	}
	if f.signingKey != "" {
		if cmp.Or(config.Scheme, verifier.Standard) != verifier.Standard {
			return signed, errors.New("--signing-key is for the standard scheme: use --secret")
		}
		headers, err := f.signEd25519(m)
		return verifier.Signed{Headers: headers, URL: f.url, Body: m.Body}, err
	}
	if f.endpointID != "" {
		return signed, errors.New("--endpoint-id goes with --signing-key")
	}
	key, err := f.key.Resolve()
	if err != nil {
		return signed, err
	}
	return verifier.SignDraft(config, key, verifier.Draft{Message: m, URL: f.url, ContentType: f.contentType})
}

func (f *signFlags) signEd25519(m verifier.Message) ([]verifier.Header, error) {
	text, err := setting.Resolve("--signing-key", f.signingKey)
	if err != nil {
		return nil, err
	}
	key, err := verifier.ParseSigningKey(text)
	if err != nil {
		return nil, err
	}
	return verifier.SignEd25519(key, f.endpointID, m)
}

// post sends the signed webhook and prints the answer. Like real senders, it follows no redirect.
func (f *signFlags) post(cmd *cobra.Command, signed verifier.Signed) error {
	req, err := http.NewRequestWithContext(cmd.Context(), http.MethodPost, signed.URL, bytes.NewReader(signed.Body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", f.contentType)
	for _, h := range signed.Headers {
		req.Header.Set(h.Name, h.Value)
	}
	client := http.Client{Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	res, err := client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		failure.URL = f.url // the signed one may hold the secret
	}
	if err != nil {
		return err
	}
	defer res.Body.Close()
	status := res.Status
	if res.Header.Get("Webhook-Duplicate") != "" {
		status += " (a duplicate: the app did not get it again)"
	}
	if _, err := io.Copy(cmd.OutOrStdout(), io.MultiReader(strings.NewReader(status+"\n"), res.Body)); err != nil {
		return err
	}
	if res.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook was answered %s", res.Status)
	}
	return nil
}
