package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/outbound"
)

func init() { subcommands = append(subcommands, listenCommand) }

func listenCommand() *cobra.Command {
	var to string
	var eventTypes []string
	cmd := &cobra.Command{
		Use:   "listen <source> --to <url>",
		Short: "Copies a source's new queued webhooks to a URL",
		Long: `Sends a copy of each webhook that is queued from now on to an app on this machine,
until it is interrupted. The gateway's own deliveries go on as before.

A copy has the body byte for byte, and the headers without credentials and
signatures. If the URL has no path, each copy keeps its own. A copy is sent once,
whatever the answer.`,
		Example: "  caddy webhooks listen stripe --to http://localhost:3000",
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&to, "to", "", "the URL of the app; required")
	cmd.Flags().StringSliceVar(&eventTypes, "type", nil, "only these event types, or families such as invoice.*")
	return withGateway(cmd, func(g *gatewayClient, args []string) error {
		app, err := outbound.ParseURL(to)
		if err != nil {
			return fmt.Errorf("--to: %w", err)
		}
		path := apiPath("/source/%s/receipt", args...)
		queued := &follower{g: g, path: path, windowed: true,
			query: url.Values{"with_content": {"false"}, "outcome": {"queued", "unmatched"}, "event_types": eventTypes}}
		return follow(cmd, "Copying the queued webhooks of "+args[0]+" to "+app.Redacted()+".", func(it item) error {
			row, _ := json.Marshal(g.copyWebhook(path, it, app)) // it has only strings and a time
			return show(g, row, func(c copyRow) [][]string {
				return [][]string{{timeCell(c.Timestamp), c.WebhookID, c.EventType, c.Result}}
			})
		}, queued)
	})
}

// A copyRow is the result of sending one copy.
type copyRow struct {
	ID        string    `json:"id"`
	Timestamp time.Time `json:"timestamp"`
	WebhookID string    `json:"webhookId"`
	EventType string    `json:"eventType"`
	Result    string    `json:"result"`
}

// A storedRequest is a queued request as the API returns it.
type storedRequest struct {
	Stored         bool
	Method, Target string
	Headers        map[string]string
	Payload        []byte
}

func (g *gatewayClient) copyWebhook(receipts string, it item, app *url.URL) (row copyRow) {
	var stored storedRequest
	answer, err := g.call(http.MethodGet, receipts+"/"+url.PathEscape(it.ID)+"?payload_encoding=base64", nil)
	if err = cmp.Or(json.Unmarshal(it.json, &row), err); err == nil {
		err = json.Unmarshal(answer, &stored)
	}
	if err == nil {
		row.Result, err = g.sendCopy(stored, app)
	}
	if err != nil {
		row.Result = "not copied: " + err.Error()
	}
	return row
}

// hiddenPair matches a parameter of a query whose value the API has hidden.
var hiddenPair = regexp.MustCompile(`[^&;]*` + regexp.QuoteMeta(inbound.Hidden) + `[&;]?`)

func (g *gatewayClient) sendCopy(stored storedRequest, app *url.URL) (status string, err error) {
	original, err := url.ParseRequestURI(stored.Target)
	if !stored.Stored || err != nil {
		return "", errors.New("its request is no longer stored")
	}
	// Only the path and the query come from the stored request. Its sender must not be able to choose the
	// host.
	to := *app
	if app.RequestURI() == "/" {
		to.Path, to.RawPath, to.RawQuery = original.Path, original.RawPath, strings.TrimRight(hiddenPair.ReplaceAllString(original.RawQuery, ""), "&;")
	}
	req, err := http.NewRequestWithContext(g.ctx, stored.Method, to.String(), bytes.NewReader(stored.Payload))
	if err != nil {
		return "", err
	}
	for name, value := range stored.Headers {
		if !strings.Contains(value, inbound.Hidden) && name != "host" && name != "x-forwarded-host" && name != "x-forwarded-proto" {
			req.Header.Set(name, value)
		}
	}
	res, err := g.httpClient.Do(req)
	if err != nil {
		return "", err
	}
	return res.Status, res.Body.Close()
}
