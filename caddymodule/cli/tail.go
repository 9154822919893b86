package cli

import (
	"fmt"
	"net/url"

	"github.com/spf13/cobra"
)

func init() { subcommands = append(subcommands, tailCommand) }

func tailCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tail <source>",
		Short: "Prints a line for each of a source's requests as it comes",
		Long: `Prints a line for each new request of a source, refused ones too, until it is
interrupted. Refusals are those of the node that answers.`,
		Example: "  caddy webhooks tail stripe",
		Args:    cobra.ExactArgs(1),
	}
	return withGateway(cmd, func(g *gatewayClient, args []string) error {
		receipts := &follower{g: g, path: apiPath("/source/%s/receipt", args...), query: url.Values{"with_content": {"false"}}, windowed: true}
		refusals := &follower{g: g, path: apiPath("/source/%s/refusal", args...), query: url.Values{}}
		return follow(cmd, "Waiting for requests from "+args[0]+".", func(it item) error { return show(g, it.json, tailLine) }, receipts, refusals)
	})
}

// A tailRow is a receipt, or a refusal.
type tailRow struct {
	receiptRow
	Reason, Detail, ClientIP, UserAgent string
}

func tailLine(r tailRow) [][]string {
	if r.Reason != "" {
		return [][]string{{timeCell(r.Timestamp), fmt.Sprintf("%-9s", "refused"), fmt.Sprint(r.ResponseStatusCode, " ", r.Reason), r.Detail, r.ClientIP, r.UserAgent}}
	}
	return [][]string{{timeCell(r.Timestamp), fmt.Sprintf("%-9s", r.Outcome), r.WebhookID, r.EventType, r.result()}}
}
