package cli

import (
	"net/http"
	"net/url"

	"github.com/spf13/cobra"
)

func init() { subcommands = append(subcommands, sendCommand) }

func sendCommand() *cobra.Command {
	var key string
	cmd := &cobra.Command{
		Use:   "send <app> <event type> [<file>]",
		Short: "Publishes a message",
		Long:  "Publishes the JSON in a file, or on standard input, and prints the message's id.",
		Example: `  caddy webhooks send acme invoice.paid invoice.json
  echo '{"type":"invoice.paid","data":{"id":42}}' | caddy webhooks send acme invoice.paid`,
		Args: cobra.RangeArgs(2, 3),
	}
	cmd.Flags().StringVar(&key, "idempotency-key", "", "makes repeating the command harmless for 24 hours")
	return withGateway(cmd, func(g *gatewayClient, args []string) error {
		payload, err := readFileOrStdin(cmd, args[2:])
		if err != nil {
			return err
		}
		answer, err := g.call(http.MethodPost, "/send/"+url.PathEscape(args[0])+"/"+url.PathEscape(args[1]), payload, "Idempotency-Key", key)
		if err != nil {
			return err
		}
		return show(g, answer, func(m struct{ ID string }) [][]string { return [][]string{{m.ID}} })
	})
}
