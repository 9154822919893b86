package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
)

func init() { subcommands = append(subcommands, receiptsCommand) }

type receiptRow struct {
	ID, WebhookID, Tenant, EventType, Outcome string
	Timestamp                                 time.Time
	ResponseStatusCode, ResponseDurationMs    int
	Deliveries                                []struct {
		Destination, Status string
		Attempts            []attemptRow
	}
}

// result returns the RESULT column: the tenant, and the state of each delivery or the app's answer.
func (r receiptRow) result() string {
	var parts []string
	if r.Tenant != "" {
		parts = append(parts, "tenant "+r.Tenant)
	}
	for _, d := range r.Deliveries {
		parts = append(parts, d.Destination+": "+d.Status)
	}
	if r.Outcome == "delivered" || r.Outcome == "failed" {
		parts = append(parts, fmt.Sprintf("%d in %dms", r.ResponseStatusCode, r.ResponseDurationMs))
	}
	return strings.Join(parts, ", ")
}

func receiptRows(receipts []receiptRow) [][]string {
	rows := [][]string{{"RECEIPT", "RECEIVED", "WEBHOOK ID", "EVENT TYPE", "OUTCOME", "RESULT"}}
	for _, r := range receipts {
		rows = append(rows, []string{r.ID, timeCell(r.Timestamp), r.WebhookID, r.EventType, r.Outcome, r.result()})
	}
	return rows
}

func queuedAttemptRows(r receiptRow) [][]string {
	rows := [][]string{{"TIME", "DESTINATION", "RESULT", "TOOK", "RESPONSE"}}
	for _, d := range r.Deliveries {
		for _, a := range d.Attempts {
			rows = append(rows, append([]string{timeCell(a.Timestamp), d.Destination}, a.resultCells()...))
		}
	}
	return rows
}

func receiptsCommand() *cobra.Command {
	var flags historyFlags
	var outcomes []string
	var tenant string
	cmd := &cobra.Command{
		Use:   "receipts <source> [<id>]",
		Short: "Lists what a source has sent, and what became of it",
		Long: `Lists a source's verified requests, newest first. Given the sender's id or a
receipt's, it shows that one with its attempts.`,
		Example: `  caddy webhooks receipts stripe evt_123
  caddy webhooks receipts stripe --outcome failed --since 2h`,
		Args: cobra.RangeArgs(1, 2),
	}
	flags.addListFlags(cmd)
	cmd.Flags().StringSliceVar(&outcomes, "outcome", nil, "only these of: "+strings.Join(inbound.Outcomes, ", "))
	cmd.Flags().StringVar(&tenant, "tenant", "", "only this tenant's")
	return withGateway(cmd, func(g *gatewayClient, args []string) error {
		if len(args) == 2 {
			return g.showReceipt(args, tenant)
		}
		query, err := flags.query()
		if err != nil {
			return err
		}
		query["outcome"], query["with_content"] = outcomes, []string{strconv.FormatBool(g.asJSON)}
		if tenant != "" {
			query.Set("tenant", tenant)
		}
		answer, err := g.list(apiPath("/source/%s/receipt", args...), query, flags.limit)
		if err != nil {
			return err
		}
		return show(g, answer, receiptRows)
	})
}

func (g *gatewayClient) showReceipt(sourceAndID []string, tenant string) error {
	query := url.Values{"with_content": {strconv.FormatBool(g.asJSON)}}
	if tenant != "" {
		query.Set("tenant", tenant)
	}
	answer, err := g.call(http.MethodGet, apiPath("/source/%s/receipt/%s", sourceAndID...)+"?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	var queued bool
	err = show(g, answer, func(r receiptRow) [][]string {
		queued = len(r.Deliveries) > 0
		return receiptRows([]receiptRow{r})
	})
	if err != nil || !queued {
		return err
	}
	fmt.Fprintln(g.out)
	return show(g, answer, queuedAttemptRows)
}
