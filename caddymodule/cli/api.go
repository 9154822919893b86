package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/caddywebhooks/caddy-webhooks/admin/manage"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

const (
	urlVariable   = "WEBHOOKS_URL"
	tokenVariable = "WEBHOOKS_TOKEN"
)

// A gatewayClient calls a running gateway's API for one command.
type gatewayClient struct {
	ctx        context.Context
	out        io.Writer
	base       string
	token      string
	asJSON     bool
	httpClient http.Client
}

// withGateway adds the flags --url, --token-file and --json to a command, and makes it call run with a
// client for that gateway.
func withGateway(cmd *cobra.Command, run func(g *gatewayClient, args []string) error) *cobra.Command {
	g := &gatewayClient{httpClient: http.Client{
		Timeout:       time.Minute,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	var tokenFile string
	cmd.Flags().StringVar(&g.base, "url", "", "where webhook_admin or webhook_dispatch is served (default $"+urlVariable+")")
	cmd.Flags().StringVar(&tokenFile, "token-file", "", "a file with the token (default: the token in $"+tokenVariable+")")
	cmd.Flags().BoolVar(&g.asJSON, "json", false, "print the API's JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		g.ctx, g.out = cmd.Context(), cmd.OutOrStdout()
		if err := g.configure(tokenFile); err != nil {
			return err
		}
		return run(g, args)
	}
	return cmd
}

// configure sets the gateway's URL and token from the flags or the environment.
func (g *gatewayClient) configure(tokenFile string) error {
	base, err := outbound.ParseURL(cmp.Or(g.base, os.Getenv(urlVariable)))
	if err != nil {
		return fmt.Errorf("give the URL of webhook_admin or webhook_dispatch in --url or %s: %w", urlVariable, err)
	}
	g.base, g.token = strings.TrimSuffix(strings.TrimRight(base.String(), "/"), "/api/v1"), os.Getenv(tokenVariable)
	if tokenFile != "" {
		text, err := os.ReadFile(tokenFile)
		if err != nil {
			return err
		}
		g.token = string(text)
	}
	g.token = strings.TrimSpace(strings.TrimPrefix(g.token, "\ufeff"))
	if g.token == "" || strings.ContainsFunc(g.token, unicode.IsControl) {
		return fmt.Errorf("give the token, as one line of UTF-8, in %s or in the file that --token-file names", tokenVariable)
	}
	return nil
}

// apiPath fills each %s of a path under /api/v1 with one segment.
func apiPath(format string, segments ...string) string {
	escaped := make([]any, len(segments))
	for i, segment := range segments {
		escaped[i] = url.PathEscape(segment)
	}
	return "/api/v1" + fmt.Sprintf(format, escaped[:strings.Count(format, "%s")]...)
}

// call makes one request, and returns the body of a 2xx answer. Any other answer is an error. header has
// alternating names and values.
func (g *gatewayClient) call(method, path string, body []byte, header ...string) (json.RawMessage, error) {
	req, err := http.NewRequestWithContext(g.ctx, method, g.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+g.token)
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	res, err := g.httpClient.Do(req)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the gateway: %w", err)
	}
	defer res.Body.Close()
	answer, err := io.ReadAll(res.Body)
	if err != nil || res.StatusCode == http.StatusNoContent || res.StatusCode/100 == 2 && json.Valid(answer) {
		return answer, err
	}
	return nil, errors.New(printable(res.Status + ": " + errorDetail(answer)))
}

// errorDetail returns the explanation in one of the API's error answers.
func errorDetail(answer []byte) string {
	var plain struct{ Detail string }
	if json.Unmarshal(answer, &plain) == nil && plain.Detail != "" {
		return plain.Detail
	}
	var invalid struct{ Detail []struct{ Msg string } }
	if json.Unmarshal(answer, &invalid) == nil && len(invalid.Detail) > 0 {
		return invalid.Detail[0].Msg
	}
	return "this is not the API's answer: check that the URL leads to webhook_admin or webhook_dispatch"
}

// list follows a list's pages until it has limit items, or all of them if limit is 0. It returns them as
// one JSON array.
func (g *gatewayClient) list(path string, query url.Values, limit int) (json.RawMessage, error) {
	if limit < 0 {
		return nil, errors.New("--limit must be 0, for all, or more")
	}
	items := []json.RawMessage{}
	for done := false; !done && (limit == 0 || len(items) < limit); {
		size := manage.MaxLimit
		if limit > 0 {
			size = min(size, limit-len(items))
		}
		query.Set("limit", strconv.Itoa(size))
		answer, err := g.call(http.MethodGet, path+"?"+query.Encode(), nil)
		if err != nil {
			return nil, err
		}
		var page struct {
			Data     []json.RawMessage
			Iterator string
			Done     bool
		}
		if err := json.Unmarshal(answer, &page); err != nil {
			return nil, err
		}
		items, done = append(items, page.Data...), page.Done || page.Iterator == ""
		query.Set("iterator", page.Iterator)
	}
	return json.Marshal(items)
}

// listOf returns all the items of a list, decoded.
func listOf[T any](g *gatewayClient, path string, query url.Values) (items []T, err error) {
	answer, err := g.list(path, query, 0)
	if err == nil {
		err = json.Unmarshal(answer, &items)
	}
	return items, err
}
